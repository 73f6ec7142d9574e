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
var undoableGitCommands = strings.Fields("add apply blame cat-file check-ignore commit describe diff diff-tree for-each-ref grep " +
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

// changesRepository reports whether a command runs git in a way that could lose something, or
// names a path in a git directory.
func changesRepository(c command) bool {
	if harmless(c, false) {
		return false
	}
	at := c.find("git")
	if at < 0 {
		return slices.ContainsFunc(c, func(w word) bool {
			return !w.glob && !strings.ContainsAny(w.text, "*=") && slices.Contains(strings.Split(strings.ToLower(w.text), "/"), ".git")
		})
	}
	args := c[at+1:]
	for len(args) > 0 && strings.HasPrefix(args[0].text, "-") {
		if takesValue := args[0].text == "-C" || args[0].text == "-c"; takesValue && len(args) > 1 {
			args = args[1:]
		}
		args = args[1:]
	}
	return len(args) > 0 && (args[0].computed || !slices.Contains(undoableGitCommands, args[0].text) || args.hasFlag("--amend"))
}
