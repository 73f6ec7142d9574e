package harness

import (
	"slices"
	"strings"
)

// Grants limits what a run may use. The worker, the request, the definition and every
// parent run each have grants, and something is granted only if all of them allow it.
//
// A nil list allows everything, and an empty list allows nothing. An entry that ends
// in "*" allows every name that starts with the text before the "*".
type Grants struct {
	Tools      []string `json:"tools,omitzero"`
	ModelRoles []string `json:"model_roles,omitzero"`
	// Requirements are what abilities say they need, such as "workspace:write".
	Requirements []string `json:"requirements,omitzero"`
}

// AllowsTool reports whether a tool is granted.
func (g Grants) AllowsTool(name string) bool { return allows(g.Tools, name) }

// AllowsRole reports whether a model role is granted.
func (g Grants) AllowsRole(role string) bool { return allows(g.ModelRoles, role) }

// AllowsRequirement reports whether an ability's requirement is granted.
func (g Grants) AllowsRequirement(name string) bool { return allows(g.Requirements, name) }

// Intersect returns what both g and other allow.
func (g Grants) Intersect(other Grants) Grants {
	return Grants{
		Tools:        intersect(g.Tools, other.Tools),
		ModelRoles:   intersect(g.ModelRoles, other.ModelRoles),
		Requirements: intersect(g.Requirements, other.Requirements),
	}
}

func allows(list []string, name string) bool {
	return list == nil || slices.ContainsFunc(list, func(entry string) bool {
		prefix := strings.TrimRight(entry, "*")
		return entry == name || prefix != entry && strings.HasPrefix(name, prefix)
	})
}

// intersect returns the entries that both lists allow. That is their exact
// intersection, because any two entries either match no name in common, or one
// matches every name that the other does.
func intersect(a, b []string) []string {
	if a == nil && b == nil {
		return nil
	}
	both := []string{}
	for _, entry := range slices.Concat(a, b) {
		if allows(a, entry) && allows(b, entry) && !slices.Contains(both, entry) {
			both = append(both, entry)
		}
	}
	return both
}
