package runview

import (
	"iter"
	"strings"
)

// DiffRole says what a line of a unified diff is.
type DiffRole string

// The roles of a line. An unchanged line has the empty role.
const (
	DiffHeading DiffRole = "heading"
	DiffAdded   DiffRole = "added"
	DiffRemoved DiffRole = "removed"
)

// IsDiff reports whether the detail of a request is a unified diff.
func IsDiff(detail string) bool { return strings.HasPrefix(detail, "--- ") }

// DiffRoles returns each line of a unified diff with its role.
func DiffRoles(lines iter.Seq[string]) iter.Seq2[string, DiffRole] {
	return func(yield func(string, DiffRole) bool) {
		inHunk := false
		for line := range lines {
			inHunk = strings.HasPrefix(line, "@@") || inHunk && !strings.HasPrefix(line, "diff ")
			var role DiffRole
			switch {
			case !inHunk, strings.HasPrefix(line, "@@"):
				role = DiffHeading
			case strings.HasPrefix(line, "+"):
				role = DiffAdded
			case strings.HasPrefix(line, "-"):
				role = DiffRemoved
			}
			if !yield(line, role) {
				return
			}
		}
	}
}
