package approvals

import (
	"slices"
	"strings"
)

// usage is the ways to call a program in which it only reads the workspace.
// Flags are listed, not excluded, so one that is unknown here asks.
type usage struct {
	// letters are the short flags, which may be joined and followed by digits.
	letters string
	// flags are the others, apart by spaces. Each may have =VALUE.
	flags string
	// operands says whether the program may have any.
	operands bool
	// globs suits a program that shows only names, and has no flag that a file
	// with a chosen name could abuse.
	globs bool
}

const (
	diffFlags = "--stat --numstat --shortstat --name-only --name-status --no-color --color --unified --word-diff " +
		"--patch --no-patch --diff-filter --no-ext-diff "
	logFlags = diffFlags + "--oneline --graph --decorate --all --max-count --since --until --author --grep " +
		"--follow --reverse --no-merges --abbrev-commit"
)

// Some uses are missing on purpose. sed, awk and xargs can run programs, uniq
// writes to its second operand, printf can set a variable, and grep -r and rg
// read files that the command does not name.
var harmlessPrograms = map[string]usage{
	"true": {}, "false": {}, "pwd": {}, "whoami": {}, "uname": {letters: "amrs"},
	"echo":     {letters: "ne", operands: true, globs: true},
	"ls":       {letters: "aAdFhilnprRsStu", flags: "--all --color", operands: true, globs: true},
	"cat":      {letters: "AbEnsTv", operands: true},
	"head":     {letters: "cnq", flags: "--lines --bytes", operands: true},
	"tail":     {letters: "cnq", flags: "--lines --bytes", operands: true},
	"wc":       {letters: "clLmw", operands: true},
	"nl":       {letters: "ba", operands: true},
	"cut":      {letters: "cdfs", operands: true},
	"tr":       {letters: "cds", operands: true},
	"sort":     {letters: "fhknruV", operands: true},
	"uniq":     {letters: "cdiu"},
	"cmp":      {letters: "ls", operands: true},
	"du":       {letters: "acdhks", operands: true},
	"stat":     {operands: true},
	"basename": {operands: true},
	"dirname":  {operands: true},
	"which":    {letters: "a", operands: true},
	"grep":     {letters: "ABCcEFhHiIlLmnoqsvwx", flags: "--color --count --ignore-case --line-number", operands: true},
	"find": {operands: true, flags: "-name -iname -path -ipath -type -maxdepth -mindepth -size -empty -newer -mtime " +
		"-not -o -a -or -and -prune -print -print0"},

	"git status":    {letters: "bsu", flags: "--short --branch --porcelain --untracked-files", operands: true},
	"git diff":      {letters: "Uw", flags: diffFlags + "--cached --staged --check", operands: true},
	"git log":       {letters: "np", flags: logFlags, operands: true},
	"git show":      {letters: "s", flags: logFlags, operands: true},
	"git blame":     {letters: "Lw", operands: true},
	"git branch":    {letters: "arv", flags: "--all --list --show-current"},
	"git ls-files":  {letters: "cdmo", flags: "--others --modified --exclude-standard", operands: true},
	"git rev-parse": {flags: "--abbrev-ref --short --show-toplevel --verify", operands: true},
}

// harmless reports whether a command only reads the workspace, in a script that
// moves to another folder or does not. Whether it reads a secret is judged apart.
func harmless(c command, moves bool) bool {
	name, args := c[0], c[1:]
	if name.computed || name.glob || strings.Contains(name.text, " ") {
		return false
	}
	switch name.text {
	case "cd":
		// A hidden folder would keep the secrets in it from being recognised.
		return len(args) == 1 && usage{operands: true}.permits(args) && !strings.HasPrefix(args[0].text, "-") &&
			!strings.Contains("/"+strings.TrimPrefix(args[0].text, "./"), "/.")
	case "git":
		// Git runs programs that a repository's settings name, and a folder that
		// the agent wrote can pass for a repository.
		if moves || len(args) == 0 || args[0].computed {
			return false
		}
		name.text, args = "git "+args[0].text, args[1:]
	}
	known, ok := harmlessPrograms[name.text]
	return ok && known.permits(args)
}

// risky returns the commands that are not known to be harmless.
func (s script) risky() []command {
	moves := slices.ContainsFunc(s.commands, func(c command) bool { return c.find("cd", "pushd") >= 0 })
	return slices.DeleteFunc(slices.Clone(s.commands), func(c command) bool { return harmless(c, moves) })
}

func (u usage) permits(args []word) bool {
	return !slices.ContainsFunc(args, func(arg word) bool { return !u.permitsWord(arg) })
}

func (u usage) permitsWord(arg word) bool {
	flag, _, _ := strings.Cut(arg.text, "=")
	switch {
	case arg.computed, arg.glob && (!u.globs || strings.Contains("/"+strings.TrimPrefix(arg.text, "./"), "/.")):
		return false
	case !strings.HasPrefix(arg.text, "-"):
		return u.operands && inWorkspace(arg.text)
	case arg.text == "--" || slices.Contains(strings.Fields(u.flags), flag):
		return u.operands || arg.text != "--"
	}
	return u.letters != "" && strings.Trim(arg.text[1:], u.letters+"0123456789") == ""
}
