package approvals

import (
	"slices"
	"strings"
)

// safeUsage describes the ways to call a program so that it only reads the
// workspace. It lists the safe flags rather than the unsafe ones, so an unknown
// flag needs approval.
type safeUsage struct {
	// letters holds the safe short flags. They may be combined, and followed by
	// digits.
	letters string
	// flags holds the other safe flags, separated by spaces. Each may be followed by
	// =VALUE.
	flags string
	// operands is set if the program may be given arguments that are not flags.
	operands bool
	// globs is set if the arguments may contain globs. That is safe only if the
	// program prints nothing but names, and if no file named like a flag could make it
	// do harm.
	globs bool
}

const (
	diffFlags = "--stat --numstat --shortstat --name-only --name-status --no-color --color --unified --word-diff " +
		"--patch --no-patch --diff-filter --no-ext-diff "
	logFlags = diffFlags + "--oneline --graph --decorate --all --max-count --since --until --author --grep " +
		"--follow --reverse --no-merges --abbrev-commit"
)

// harmlessPrograms lists the programs that may run without approval. Some programs
// and flags are left out on purpose: sed, awk and xargs can run other programs,
// uniq writes to its second operand, printf can set a variable, and grep -r and rg
// read files that the command does not name.
var harmlessPrograms = map[string]safeUsage{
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

// harmless reports whether a command only reads the workspace. changesDir says
// whether any command in the same script changes directory. Secret files are
// checked separately, by the callers.
func harmless(c command, changesDir bool) bool {
	name, args := c[0], c[1:]
	if name.computed || name.glob || strings.Contains(name.text, " ") {
		return false
	}
	switch name.text {
	case "cd":
		// After "cd .ssh", the names of the files there would no longer look secret, so
		// changing to a hidden folder needs approval.
		return len(args) == 1 && safeUsage{operands: true}.permits(args) && !strings.HasPrefix(args[0].text, "-") &&
			!strings.Contains("/"+strings.TrimPrefix(args[0].text, "./"), "/.")
	case "git":
		// Git runs programs that are named in a repository's settings. After a cd, it
		// could be in a folder that the agent wrote to look like a repository.
		if changesDir || len(args) == 0 || args[0].computed {
			return false
		}
		name.text, args = "git "+args[0].text, args[1:]
	}
	known, ok := harmlessPrograms[name.text]
	return ok && known.permits(args)
}

// riskyCommands returns the commands that are not known to be harmless.
func (s script) riskyCommands() []command {
	changesDir := slices.ContainsFunc(s.commands, func(c command) bool { return c.find("cd", "pushd") >= 0 })
	return slices.DeleteFunc(slices.Clone(s.commands), func(c command) bool { return harmless(c, changesDir) })
}

func (u safeUsage) permits(args []word) bool {
	return !slices.ContainsFunc(args, func(arg word) bool { return !u.permitsWord(arg) })
}

func (u safeUsage) permitsWord(arg word) bool {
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
