package approvals

import (
	"slices"
	"strconv"
	"strings"
)

// Scope describes the calls that a person allows by answering "allow this for
// the session" to this one. Two calls are alike if their scopes are equal: they
// have the same tool, command and hosts, and name the same files among those
// that hold secrets or lie outside the workspace.
func Scope(call Call) string {
	scope := call.Tool
	if call.Command != "" {
		scope += ": " + unmistakable(call.Command, "\n")
	}
	guarded := slices.DeleteFunc(slices.Clone(call.Paths), func(name string) bool {
		return !IsSecretPath(name) && !outsideWorkspace(name)
	})
	return scope + scopeLine("files", guarded) + scopeLine("network", call.Hosts)
}

func scopeLine(label string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for i, name := range names {
		names[i] = unmistakable(name, "\n,")
	}
	return "\n" + label + ": " + strings.Join(names, ", ")
}

// unmistakable quotes text that could otherwise spell another call's scope.
func unmistakable(text, separators string) string {
	if strings.ContainsAny(text, separators) || strings.HasPrefix(text, `"`) {
		return strconv.Quote(text)
	}
	return text
}
