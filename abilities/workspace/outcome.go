package workspace

import (
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/process"
)

// What common programs print, in lower case, when the sandbox is in their way.
var (
	networkSigns = []string{
		"network is unreachable", "could not resolve", "couldn't resolve", "failure in name resolution", "no such host",
		"name or service not known", "getaddrinfo", "eai_again", "enetunreach", "connection refused", "econnrefused",
		"dial tcp", "dial udp", "connect: permission denied", "failed to connect", "couldn't connect",
		"failed to establish a new connection", "failed to lookup address", "urlopen error",
	}
	fileSigns = []string{"read-only file system", "permission denied", "device or resource busy"}
)

// output tells the model how a command ended.
func (s *shell) output(in shellArgs, result process.Result) harness.Output {
	if result.Ending == process.Unstarted {
		return harness.Output{Failure: fail("not_started", "Nothing ran. Try again, or tell the user.", "the command could not be started: %s", result.Error)}
	}
	out := harness.Output{Text: printable(result.Output), ExitCode: &result.ExitCode}
	if result.Error != "" {
		out.Text += "\n[" + result.Error + "]"
	}
	switch {
	case result.Ending == process.TimedOut:
		out.Failure = fail("timeout", "Check what it left half done. Give a larger timeout_seconds, or run less at once.",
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

// advice names the rule of the sandbox that a failed command seems to have met.
func (s *shell) advice(in shellArgs, output string) string {
	output = strings.ToLower(output)
	shows := func(signs []string) bool {
		return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(output, sign) })
	}
	switch {
	case !s.system.Available():
	case !in.Network && !s.network && shows(networkSigns):
		return `The sandbox has no network. If the command needs it, call again with "network": true, which asks the user. ` +
			"The user can also allow it for a whole run with --allow-network."
	case shows(fileSigns) && s.options.Access != Write:
		return "The sandbox lets commands write only to $TMPDIR and toolchain caches, and hides credentials."
	case shows(fileSigns):
		return "The sandbox lets commands write only to the workspace, $TMPDIR (use it in place of /tmp) and toolchain caches. " +
			"It hides credentials, and protects .git/hooks and .git/config."
	}
	return ""
}
