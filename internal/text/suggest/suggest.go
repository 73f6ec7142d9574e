// Package suggest helps a user who has misspelt a name.
package suggest

import (
	"fmt"
	"slices"
	"strings"
)

// For returns advice for a name that is not one of the known names. If a known
// name is close in spelling it suggests that one, and otherwise it lists them.
func For(name string, known []string) string {
	if len(known) == 0 {
		return "none is allowed here"
	}
	if nearest, found := Nearest(name, known); found {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(known) > 24 {
		known = append(known[:24:24], "…")
	}
	return "use one of " + strings.Join(known, ", ")
}

// Nearest returns the known name that is closest in spelling, if any is close.
func Nearest(name string, known []string) (nearest string, found bool) {
	if len(known) == 0 || len(name) > 64 {
		return "", false
	}
	lower := strings.ToLower(name)
	distanceTo := func(candidate string) int { return distance(lower, strings.ToLower(candidate)) }
	nearest = slices.MinFunc(known, func(a, b string) int { return distanceTo(a) - distanceTo(b) })
	return nearest, distanceTo(nearest) <= max(1, min(len(name), len(nearest))/3)
}

// distance returns the edit distance from a to b: the number of bytes to insert,
// delete, replace or swap with a neighbour.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-2][j-2])
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
