package harness

import (
	"slices"
	"strings"
)

// Grants is a ceiling on what a run may use. The worker, the request, the
// definition and every parent run each set one, and a thing is granted only if
// all of them allow it.
//
// A nil list sets no ceiling, and an empty one allows nothing. An entry that
// ends in "*" allows every name that starts with the rest.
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

// intersect relies on two entries being either disjoint or one within the other.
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
