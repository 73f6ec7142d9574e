package workspace

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/process"
)

// These are the messages, in lower case, that common programs print when the sandbox
// denies them the network or a file.
var (
	networkErrors = []string{
		"network is unreachable", "could not resolve", "couldn't resolve", "failure in name resolution", "no such host",
		"name or service not known", "getaddrinfo", "eai_again", "enetunreach", "connection refused", "econnrefused",
		"dial tcp", "dial udp", "connect: permission denied", "failed to connect", "couldn't connect",
		"failed to establish a new connection", "failed to lookup address", "urlopen error",
	}
	loopbackNames = []string{"localhost", "127.0.0.1", "[::1]"}
	fileErrors    = []string{"read-only file system", "permission denied", "device or resource busy"}
)

// output turns the result of a command into the tool's output for the model.
func (s *shell) output(in shellArgs, result process.Result) harness.Output {
	if result.Ending == process.Unstarted {
		return harness.Output{Failure: fail("not_started", "Nothing ran. Try again, or tell the user.", "the command could not be started: %s", result.Error)}
	}
	out := harness.Output{Text: result.Output, ExitCode: &result.ExitCode}
	if result.Error != "" {
		out.Text += "\n[" + result.Error + "]"
	}
	switch {
	case result.Exceeded.Memory > 0:
		out.Failure = fail(harness.FailCommandLimit, "Check what it left half done. You cannot raise the limit, so run fewer jobs in parallel, or work on less data at once.",
			"the command was killed because its processes together used more than the limit of %s of memory", humanize.IBytes(uint64(result.Exceeded.Memory)))
	case result.Exceeded.Processes > 0:
		out.Failure = fail(harness.FailCommandLimit, "Check what it left half done. You cannot raise the limit, so run fewer jobs or threads in parallel.",
			"the command was killed because it had more than the limit of %d processes and threads at once", result.Exceeded.Processes)
	case result.Ending == process.TimedOut:
		out.Failure = fail(harness.FailTimeout, "Check what it left half done. Give a larger timeout_seconds, or run less at once.",
			"the command was killed after %s", count(in.timeout(), "second"))
	case result.Ending == process.Stopped:
		out.Failure = fail("cancelled", "Check what it left half done.", "the command was cancelled while it ran")
	case result.ExitCode != 0:
		out.Failure = fail("exit_status", s.advice(in, result.Output), "the command exited with status %d", result.ExitCode)
	case out.Text == "":
		out.Text = "[no output]"
	}
	return out
}

// advice explains the sandbox rule that probably made a command fail, judging by the
// command's output. It returns "" if no rule seems to be the cause.
func (s *shell) advice(in shellArgs, output string) string {
	output = strings.ToLower(output)
	shows := func(messages []string) bool {
		return slices.ContainsFunc(messages, func(message string) bool { return strings.Contains(output, message) })
	}
	switch {
	case !s.system.Available(), in.OutsideSandbox:
	case !in.Network && !s.network && s.system.Namespaces && shows(networkErrors) && shows(loopbackNames):
		return "In the sandbox, localhost has only the servers that your own commands are running now. To keep one running, set background. " +
			`To reach a server of the user's, call again with "network": true, which asks the user, who can also pass --allow-network.`
	case !in.Network && !s.network && shows(networkErrors):
		return `The sandbox has no network. If the command needs it, call again with "network": true, which asks the user. ` +
			"The user can also allow it for a whole run with --allow-network."
	case shows(fileErrors) && s.options.Access != Write:
		return "The sandbox lets commands write only to $TMPDIR and toolchain caches, and hides credentials."
	case shows(fileErrors) && s.protectGit && shows([]string{".git/"}) && !namesGit.MatchString(in.Command):
		return "In this run, only a command that itself runs git can write to the repository. Run the git commands directly."
	case shows(fileErrors):
		return "The sandbox lets commands write only to the workspace, $TMPDIR (use it in place of /tmp) and toolchain caches. " +
			"It hides credentials, and protects git's hooks and settings."
	}
	return ""
}
