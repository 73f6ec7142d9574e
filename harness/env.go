package harness

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/belay/belay/model"
)

// Identity says whom a run works for. It always comes from the caller, and never from
// a model.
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
	SandboxBestEffort Sandbox = "best-effort" // Use whatever the system offers. This is the default.
	SandboxRequired   Sandbox = "required"    // Refuse to run commands without a sandbox.
)

// Validate reports an unknown level. The empty level is valid, and means
// [SandboxBestEffort].
func (s Sandbox) Validate() error {
	switch s {
	case "", SandboxOff, SandboxBestEffort, SandboxRequired:
		return nil
	}
	return fmt.Errorf("unknown sandbox level %q: use off, best-effort or required", s)
}

// CommandLimits bounds what one shell command may use, together with every process that it
// starts. A command that goes over a limit is killed, and its call fails with [FailCommandLimit].
// Only Linux enforces the limits.
type CommandLimits struct {
	// Memory is in bytes, and leaves out cached files. Zero means no limit.
	Memory int64
	// Processes counts each thread as a process. Zero means no limit.
	Processes int
}

// FailCommandLimit is the kind of [Failure] of a command that was killed for going over one of
// its [CommandLimits]. Like a command that timed out, it may have done part of its work.
const FailCommandLimit = "command_limit"

// Env describes the run that an [Ability] is bound to, and holds the services that
// the ability may use. Each service reaches only the data of the run's tenant and
// user. New services are added as new fields, never as methods of the existing
// interfaces, so your own implementations keep compiling.
type Env struct {
	Identity Identity
	RunID    string
	// Depth is zero for a root run, one for its subagents, and so on.
	Depth int
	// Root is the definition's [Definition.Root].
	Root string

	// Workspace is the absolute path of the run's folder, or empty if it has none. In
	// a fleet, Bind may run on a worker that does not have the folder, so use the
	// folder only in tools and sources.
	Workspace    string
	Sandbox      Sandbox
	AllowNetwork bool
	// Writable lists more folders that the user lets commands write to.
	Writable []string
	// Confined says that the worker's operator keeps commands to their workspace. None may
	// leave the sandbox, or write to a git directory outside the workspace.
	Confined bool
	// CommandLimits applies to each shell command, whether or not it runs in the sandbox.
	CommandLimits CommandLimits
	// ProtectGit makes git directories read-only for the commands that do not name git. It is set
	// for a run that approves commands because they can be undone, since no undo restores history.
	ProtectGit bool
	// NamesHost reports whether a rule of the run's policies allows a host by name, or asks
	// about it by name. It may be nil.
	NamesHost func(host string) bool
	// Hidden lists the paths that commands must not read, such as the folders of
	// other tenants. The workspace may be inside one of them.
	Hidden []string
	// Environ holds the run's environment variables, as NAME=VALUE. Read it instead of
	// the process's, because runs on one worker can differ. It is nil if the run has
	// its worker's environment. It holds secrets, so never give a program all of it.
	Environ []string
	// PassedVariables names the variables in Environ that the run's user has asked to
	// give to its programs.
	PassedVariables []string
	// SecretVariables names the worker's environment variables that hold model
	// providers' credentials, as patterns for [path.Match]. No command may get them.
	SecretVariables []string
	// StateDir is the worker's private folder, which survives a restart. It may hold
	// credentials, so no tool may show its contents to a model.
	StateDir string

	Documents Documents
	Artifacts Artifacts
	History   History
	Resources Resources
	// Memos may be nil.
	Memos Memos
}

// Memos reads what tools have noted with [Output.Memo].
type Memos interface {
	// Get returns the latest value under a key in the run's conversation, which includes that of
	// the runs that it continues. It returns "" if there is none. It returns [MemoOutdated] if
	// the run is a fork, and the value was replaced in the part that the fork left out.
	Get(ctx context.Context, key string) (string, error)
}

// MemoOutdated stands for a value of a memo that is no longer known.
const MemoOutdated = "outdated"

// Documents stores named texts durably. Documents are grouped in spaces, and a space
// is any string that an ability chooses. To keep documents within one session,
// include the session's ID in the space.
type Documents interface {
	// Get returns [io/fs.ErrNotExist] for a document that is absent.
	Get(ctx context.Context, space, name string) (string, error)
	Put(ctx context.Context, space, name, text string) error
	Delete(ctx context.Context, space, name string) error
	// List returns the names in a space, sorted.
	List(ctx context.Context, space string) ([]string, error)
}

// Artifacts reads the large values of the run's session, such as the complete output
// of a tool, archived turns and attachments.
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

// Resources lets the runs of one session share things that are costly to open.
type Resources interface {
	// Session returns the resource that this worker holds under key, and calls open
	// if there is none. The worker closes the resource once the session has been idle
	// for a while, or has been closed.
	Session(key string, open func() (io.Closer, error)) (io.Closer, error)
}
