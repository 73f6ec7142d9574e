package approvals

import (
	"slices"
	"strconv"
	"strings"
)

// Scope returns a key for the calls that a person allows by answering "allow this
// for the session" to this call. Two calls have the same scope if they have the
// same tool, command and hosts, and name the same sensitive files. A file is
// sensitive if it may hold secrets or lies outside the workspace.
func Scope(call Call) string {
	scope := call.Tool
	if call.Command != "" {
		scope += ": " + quoteIfAmbiguous(call.Command, "\n")
	}
	sensitive := slices.DeleteFunc(slices.Clone(call.Paths), func(name string) bool {
		return !IsSecretPath(name) && !outsideWorkspace(name)
	})
	return scope + scopeLine("files", sensitive) + scopeLine("network", call.Hosts)
}

func scopeLine(label string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for i, name := range names {
		names[i] = quoteIfAmbiguous(name, "\n,")
	}
	return "\n" + label + ": " + strings.Join(names, ", ")
}

// quoteIfAmbiguous quotes text that contains a separator or starts with a quote,
// so that two different calls can never have the same scope.
func quoteIfAmbiguous(text, separators string) string {
	if strings.ContainsAny(text, separators) || strings.HasPrefix(text, `"`) {
		return strconv.Quote(text)
	}
	return text
}
