package approvals

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// Users is a set of users' names. The zero value is the empty set. In JSON and YAML it is a list.
// It is not a slice, so that rules and decisions can be compared with ==.
type Users struct{ names string }

// UsersOf returns the set of these names.
func UsersOf(names ...string) Users {
	return Users{strings.Join(slices.Compact(slices.Sorted(slices.Values(names))), "\n")}
}

// List returns the names in order.
func (u Users) List() []string {
	if u.names == "" {
		return nil
	}
	return strings.Split(u.names, "\n")
}

// MarshalJSON implements [json.Marshaler].
func (u Users) MarshalJSON() ([]byte, error) { return json.Marshal(u.List()) }

// UnmarshalJSON implements [json.Unmarshaler]. It refuses an empty list, which could mean either
// anybody or nobody.
func (u *Users) UnmarshalJSON(data []byte) error {
	var names []string
	if json.Unmarshal(data, &names) != nil || names != nil && (len(names) == 0 || slices.Contains(names, "")) {
		return errors.New("expected a list of users' names, such as [ada, bob]")
	}
	*u = UsersOf(names...)
	return nil
}

// Restricted reports whether the decision is to ask, and limits who may approve. No [Mode] can
// give such an approval.
func (d Decision) Restricted() bool {
	return d.Action == Ask && (d.Approvers != Users{} || d.NoSelfApproval)
}

// Stricter returns the stricter of two decisions, or d if they are equally strict. If both ask, the
// result has the restrictions of both. If nobody could meet those, it is a denial.
func (d Decision) Stricter(other Decision) Decision {
	if other.stricterThan(d) {
		return other
	}
	if d.Action != Ask || !other.Restricted() {
		return d
	}
	if !d.Restricted() {
		return other
	}
	d.NoSelfApproval = d.NoSelfApproval || other.NoSelfApproval
	ours, theirs := d.Approvers.List(), other.Approvers.List()
	switch common := slices.DeleteFunc(slices.Clone(ours), func(name string) bool { return !slices.Contains(theirs, name) }); {
	case ours == nil:
		d.Approvers = other.Approvers
	case theirs == nil:
	case len(common) == 0:
		return Decision{Action: Deny, Reason: "two rules ask about the call, and no user is an approver of both"}
	default:
		d.Approvers = UsersOf(common...)
	}
	return d
}
