// Package runid defines the IDs of runs, and the key that names a run in both the
// store and Temporal.
package runid

import (
	"errors"
	"fmt"
	"strings"
)

// MaxKeyBytes is the length of the longest workflow ID that Temporal's SQL databases
// accept.
const MaxKeyBytes = 255

// ErrTooLong is the error of [CheckWorkflowID].
var ErrTooLong = errors.New("shorten the names in it")

// CheckWorkflowID returns an error that matches [ErrTooLong] if an ID is over [MaxKeyBytes]. Temporal
// itself accepts a longer one, and then fails to store it for ever.
func CheckWorkflowID(id string) error {
	if len(id) > MaxKeyBytes {
		return fmt.Errorf("the workflow ID %s is over %d bytes: %w", id, MaxKeyBytes, ErrTooLong)
	}
	return nil
}

// Key identifies a run in the store, and is also the ID of its workflow. It has
// the form TENANT/RUN for a root run, and TENANT/RUN/CHILD for a child.
type Key string

// NewKey returns the key of a tenant's run.
func NewKey(tenant, runID string) Key { return Key(tenant + "/" + runID) }

// Tenant returns the run's tenant.
func (k Key) Tenant() string {
	tenant, _, _ := strings.Cut(string(k), "/")
	return tenant
}

// RunID returns the run's ID.
func (k Key) RunID() string {
	_, id, _ := strings.Cut(string(k), "/")
	return id
}

// Depth is zero for a root run, one for its children, and so on.
func (k Key) Depth() int { return strings.Count(k.RunID(), "/") }

// Root returns the key of the run's root, which may be the run itself.
func (k Key) Root() Key {
	id, _, _ := strings.Cut(k.RunID(), "/")
	return NewKey(k.Tenant(), id)
}

// Parent returns the key of the run's parent, or "" for a root.
func (k Key) Parent() Key {
	if k.Depth() == 0 {
		return ""
	}
	return k[:strings.LastIndexByte(string(k), '/')]
}

// Child returns the key of the child run with the given name.
func (k Key) Child(name string) Key { return k + "/" + Key(name) }
