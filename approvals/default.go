package approvals

import (
	"fmt"
	"slices"
	"strings"
)

// inspected is a call whose command has been parsed.
type inspected struct {
	Call
	script script
	// files holds the call's paths, and the words of its command that may be paths.
	files []string
}

func inspect(call Call) inspected {
	parsed := parseScript(call.Command)
	return inspected{Call: call, script: parsed, files: slices.Concat(call.Paths, parsed.files)}
}

func (c inspected) secrets() []string {
	return slices.DeleteFunc(slices.Clone(c.files), func(name string) bool { return !IsSecretPath(name) })
}

func byDefault(call Call) Decision {
	c := inspect(call)
	switch secrets := c.secrets(); {
	case len(secrets) > 0:
		return Decision{Action: Ask, Reason: fmt.Sprintf("%.200q may hold secrets", secrets[0])}
	case len(call.Hosts) > 0:
		return Decision{Action: Ask, Reason: "it uses the network: " + strings.Join(call.Hosts, ", ")}
	case slices.ContainsFunc(call.Paths, outsideWorkspace):
		return Decision{Action: Ask, Reason: "it reaches outside the workspace"}
	case c.script.opaque || len(c.script.risky()) > 0:
		return Decision{Action: Ask, Reason: "the command is not known to be harmless"}
	case call.Class == ReadOnly, call.Class == Process && call.Command != "":
		return Decision{Action: Allow}
	}
	return Decision{Action: Ask}
}

// outsideWorkspace is for a call's own paths, in which ~ is a plain character.
func outsideWorkspace(name string) bool { return !inWorkspace(strings.Replace(name, "~", "_", 1)) }
