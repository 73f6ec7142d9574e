package approvals

import "strings"

// Scope describes the calls that a person allows by answering "allow this for
// the session" to this one. Two calls are alike if their scopes are equal.
func Scope(call Call) string {
	scope := call.Tool
	if call.Command != "" {
		scope += ": " + call.Command
	}
	if len(call.Hosts) > 0 {
		scope += "\nnetwork: " + strings.Join(call.Hosts, ", ")
	}
	return scope
}
