package approvals

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// undoableGitCommands are the subcommands of git that only read, or change only files in the
// workspace, or only add to the repository. A checkpoint holds nothing of the repository, so it
// could not bring back a branch, a stash or an ignored file that another subcommand removed.
var undoableGitCommands = strings.Fields("add apply blame cat-file check-ignore config describe diff diff-tree for-each-ref grep " +
	"help init log ls-files ls-tree merge-base mv name-rev rev-list rev-parse rm shortlog show show-ref status version")

// Auto returns the answer of the mode [AllowAuto] to a call that no policy has decided. It
// allows a call that is [Reach.Contained], unless it names a secret file or would change the
// repository in a way that no checkpoint records. Otherwise it asks, and says why if it knows.
func Auto(call Call) Decision {
	c := parseCall(call)
	if secrets := c.secrets(); len(secrets) > 0 {
		return Decision{Action: Ask, Reason: fmt.Sprintf("%.200q may hold secrets", secrets[0])}
	}
	if !call.Contained {
		return Decision{Action: Ask, Reason: cmp.Or(call.Risk, defaultDecision(call).Reason)}
	}
	if slices.ContainsFunc(slices.Concat(c.script.commands, c.script.inner), changesRepository) {
		return Decision{Action: Ask, Reason: "it may change the git repository, which an undo does not restore"}
	}
	return Decision{Action: Allow, Reason: "approval mode " + string(AllowAuto)}
}

// changesRepository reports whether a command runs git in a way that could lose something.
func changesRepository(c command) bool {
	at := c.find("git")
	if at < 0 || harmless(c, false) || c.startsWith([]string{"command", "-v"}) {
		return false
	}
	args := c[at+1:]
	for len(args) > 0 && strings.HasPrefix(args[0].text, "-") {
		if slices.Contains([]string{"-C", "-c", "--git-dir", "--work-tree"}, args[0].text) && len(args) > 1 {
			args = args[1:]
		}
		args = args[1:]
	}
	return len(args) > 0 && !losesNothing(args[0], args[1:])
}

// losesNothing reports whether a subcommand of git is undoable with these arguments.
func losesNothing(subcommand word, args command) bool {
	// Git takes any unambiguous start of a long option.
	has := func(starts ...string) bool {
		return slices.ContainsFunc(args, func(w word) bool {
			return slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(w.text, start) })
		})
	}
	startsWithAny := func(words ...string) bool { return len(args) > 0 && slices.Contains(words, args[0].text) }
	switch subcommand.text {
	case "commit":
		return !has("--am")
	case "restore":
		return !has("--st") && !args.hasFlag("-S")
	case "checkout", "switch":
		return len(args) == 2 && startsWithAny("-b", "-c")
	case "branch", "tag":
		return !has("-") || startsWithAny("-l", "--list", "--contains", "--merged")
	case "stash", "worktree":
		return startsWithAny("list", "show")
	case "remote":
		return len(args) == 0 || len(args) == 1 && startsWithAny("-v") || startsWithAny("get-url")
	case "reflog":
		return !has("expire", "delete", "drop")
	}
	return !subcommand.computed && slices.Contains(undoableGitCommands, subcommand.text)
}

// Overwritten returns the files that a shell command plainly removes, moves or replaces. They may
// be patterns. A command can do the same to other files in ways that its text does not show.
func Overwritten(source string) (patterns []string) {
	s := parseScript(source)
	for _, c := range slices.Concat(s.commands, s.inner) {
		if at := c.find("rm", "mv", "shred", "truncate", "unlink"); at >= 0 {
			for _, operand := range c[at+1:] {
				patterns = append(patterns, operand.text)
			}
		}
	}
	return append(patterns, s.truncated...)
}
