package harness

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/belay/belay/model"
)

// Identity is whom a run works for. It comes from the caller, never from a model.
type Identity struct {
	Tenant  string `json:"tenant"`
	User    string `json:"user"`
	Session string `json:"session"`
}

// Sandbox is how strictly commands are confined.
type Sandbox string

// The levels of confinement.
const (
	SandboxOff        Sandbox = "off"
	SandboxBestEffort Sandbox = "best-effort" // whatever the system offers; the default
	SandboxRequired   Sandbox = "required"    // refuse to run without it
)

// Validate reports an unknown level. The empty one is [SandboxBestEffort].
func (s Sandbox) Validate() error {
	switch s {
	case "", SandboxOff, SandboxBestEffort, SandboxRequired:
		return nil
	}
	return fmt.Errorf("unknown sandbox level %q: use off, best-effort or required", s)
}

// Env is the run that an [Ability] is bound to, and the services it may use.
// Each service is confined to the run's tenant and user. A new service comes as a
// new field, so a test's own implementations of these keep compiling.
type Env struct {
	Identity Identity
	RunID    string
	// Depth is zero for a root run, one for its subagents, and so on.
	Depth int
	// Root is the definition's [Definition.Root].
	Root string

	// Workspace is the absolute path of the run's folder, or empty. In a fleet
	// only one worker has it: touch it in tools and sources, not in Bind.
	Workspace    string
	Sandbox      Sandbox
	AllowNetwork bool
	// Hidden names what the operator keeps from commands, such as other tenants'
	// folders. The workspace may lie inside one.
	Hidden []string
	// SecretVariables names the worker's environment variables that hold model
	// providers' credentials, as patterns for [path.Match]. No command may get them.
	SecretVariables []string
	// StateDir is the worker's private folder, which outlasts its process. It
	// may hold credentials: no tool may show it to a model.
	StateDir string

	Documents Documents
	Artifacts Artifacts
	History   History
	Resources Resources
}

// Documents keeps named text durably. A space is any string that an ability
// chooses; include the session's ID in it to keep documents to one session.
type Documents interface {
	// Get returns [io/fs.ErrNotExist] for a document that is absent.
	Get(ctx context.Context, space, name string) (string, error)
	Put(ctx context.Context, space, name, text string) error
	Delete(ctx context.Context, space, name string) error
	// List returns the names in a space, sorted.
	List(ctx context.Context, space string) ([]string, error)
}

// Artifacts reads the large values of the run's session: whole tool output,
// archived turns and attachments.
type Artifacts interface {
	// Read returns an artifact after checking its hash, or [io/fs.ErrNotExist].
	Read(ctx context.Context, id string) ([]byte, error)
}

// History searches what the user and the agent said in the user's other sessions.
type History interface {
	// Search returns the newest messages that hold every word of the query.
	Search(ctx context.Context, query string, limit int) ([]Passage, error)
}

// Passage is a message that [History.Search] found.
type Passage struct {
	Session string
	Time    time.Time
	Role    model.Role
	Text    string
}

// Resources shares what is costly to open among the runs of one session.
type Resources interface {
	// Session returns this worker's resource under key, opening it if need be.
	// The worker closes it once the session has been idle for a while.
	Session(key string, open func() (io.Closer, error)) (io.Closer, error)
}
