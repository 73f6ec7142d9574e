package approvals

import (
	"fmt"
	"slices"
	"strings"
)

// parsedCall is a Call together with its parsed shell command, if it has one.
type parsedCall struct {
	Call
	script script
	// files holds the call's paths, and the words of its command that may be paths.
	files []string
}

func parseCall(call Call) parsedCall {
	parsed := parseScript(call.Command)
	return parsedCall{Call: call, script: parsed, files: slices.Concat(call.Paths, parsed.files)}
}

// secrets returns the files of the call that are likely to hold credentials.
func (c parsedCall) secrets() []string {
	return slices.DeleteFunc(slices.Clone(c.files), func(name string) bool { return !IsSecretPath(name) })
}

// defaultDecision decides a call on which every policy has abstained.
func defaultDecision(call Call) Decision {
	c := parseCall(call)
	switch secrets := c.secrets(); {
	case len(secrets) > 0:
		return Decision{Action: Ask, Reason: fmt.Sprintf("%.200q may hold secrets", secrets[0])}
	case len(call.Hosts) > 0:
		return Decision{Action: Ask, Reason: "it uses the network: " + strings.Join(call.Hosts, ", ")}
	case slices.ContainsFunc(call.Paths, outsideWorkspace):
		return Decision{Action: Ask, Reason: "it reaches outside the workspace"}
	case c.script.unsupported || len(c.script.riskyCommands()) > 0:
		return Decision{Action: Ask, Reason: "the command is not known to be harmless"}
	case call.Class == ReadOnly, call.Class == Process && call.Command != "":
		return Decision{Action: Allow}
	}
	return Decision{Action: Ask}
}

// outsideWorkspace reports whether one of a call's Paths leaves the workspace. No
// shell expands these paths, so a leading ~ is an ordinary character.
func outsideWorkspace(name string) bool { return !inWorkspace(strings.Replace(name, "~", "_", 1)) }
