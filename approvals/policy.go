// Package approvals decides whether a tool call may run, must wait for a person's
// approval, or is denied.
//
// Start at [Decide], which combines the answers of several [Policy] values and
// falls back on a default. [Rules] is the policy that harness files use. A run's
// [Mode] then says who answers when the decision is to ask.
package approvals

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
)

// Class says what a tool can do, as declared by the code that provides the tool. A
// tool with no class is treated as having side effects.
type Class string

// The classes of tool.
const (
	ReadOnly       Class = "read_only"
	WorkspaceWrite Class = "workspace_write"
	Process        Class = "process"
	Network        Class = "network"
	Destructive    Class = "destructive"
	Privileged     Class = "privileged"
)

var classes = []Class{ReadOnly, WorkspaceWrite, Process, Network, Destructive, Privileged}

// Validate reports an unknown class. The empty class is valid.
func (c Class) Validate() error {
	if c != "" && !slices.Contains(classes, c) {
		return fmt.Errorf("%q is not a class: use one of %v", c, classes)
	}
	return nil
}

// Call is what a [Policy] knows about a tool call. The arguments have already been
// validated against the tool's schema.
type Call struct {
	Tenant, User, RunID string

	Tool      string
	Class     Class
	Arguments json.RawMessage
	Reach
}

// Reach lists what a call would touch. The tool derives it from the call's
// arguments.
type Reach struct {
	// Paths are relative to the workspace, use forward slashes, and have their
	// symbolic links resolved.
	Paths []string
	// Command is the shell command that the call would run.
	Command string
	// Hosts are the hosts that the call would connect to. "*" means any host.
	Hosts []string

	// Contained says that the call can change only files in the workspace, apart from what
	// the user has granted to the whole run. [Auto] allows only such calls. Belay clears it if a
	// checkpoint could not undo the call.
	Contained bool
	// Risk says why a call of a kind that is usually contained is not.
	Risk string
	// OutsideSandbox marks a command that has asked not to be confined. No policy and no mode
	// can allow such a call: only a person can.
	OutsideSandbox bool
}

// Action is a policy's answer.
type Action string

// The answers that a policy can give. Any other value, including the empty string,
// denies the call.
const (
	Abstain Action = "abstain" // leave it to the other policies, or to the default
	Allow   Action = "allow"
	Ask     Action = "ask"
	Deny    Action = "deny"
)

var strictness = map[Action]int{Abstain: 0, Allow: 1, Ask: 2, Deny: 3}

// Decision is an [Action] and the reason for it. The reason is shown to the person
// who is asked, or to the model if the call is denied.
type Decision struct {
	Action Action
	Reason string
	// Final makes a denial stop the run.
	Final bool
	// Approvers, unless it is empty, lists the only users who may approve a call that is asked about.
	Approvers Users
	// NoSelfApproval keeps the run's own user from approving such a call.
	NoSelfApproval bool
}

func (d Decision) stricterThan(other Decision) bool {
	if d.Action == other.Action {
		return d.Final && !other.Final
	}
	return strictness[d.Action] > strictness[other.Action]
}

// Policy judges tool calls. It may be asked about one call more than once.
type Policy interface {
	Decide(ctx context.Context, call Call) (Decision, error)
}

// PolicyFunc adapts an ordinary function to a [Policy].
type PolicyFunc func(ctx context.Context, call Call) (Decision, error)

// Decide calls f.
func (f PolicyFunc) Decide(ctx context.Context, call Call) (Decision, error) { return f(ctx, call) }

// Decide returns the strictest answer that any of the policies gives. A policy
// that returns an error or an invalid action denies the call.
//
// If every policy abstains, the default applies. It allows read-only tools and
// harmless shell commands, unless they name a secret file, a host or a path
// outside the workspace. For everything else it asks.
func Decide(ctx context.Context, call Call, policies ...Policy) Decision {
	verdict := Decision{Action: Abstain}
	for _, policy := range joinRules(policies) {
		decision, err := policy.Decide(ctx, call)
		if err != nil {
			decision = Decision{Action: Deny, Reason: "a policy failed: " + err.Error()}
		} else if _, valid := strictness[decision.Action]; !valid {
			decision = Decision{Action: Deny, Reason: fmt.Sprintf("a policy gave the invalid answer %q", decision.Action)}
		}
		verdict = verdict.Stricter(decision)
	}
	if verdict.Action == Abstain {
		return defaultDecision(call)
	}
	return verdict
}
