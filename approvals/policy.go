// Package approvals holds the rules that say whether a tool call may run, must
// wait for a person, or is denied.
package approvals

import (
	"context"
	"encoding/json"
	"fmt"
)

// Class is the host's statement of what a tool can do. A tool with no class
// counts as an effect.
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

// Call is what a [Policy] knows about a tool call. Its arguments are valid.
type Call struct {
	Tenant, User, RunID string

	Tool      string
	Class     Class
	Arguments json.RawMessage
	Reach
}

// Reach is what a call would touch, as its tool works it out.
type Reach struct {
	// Paths are relative to the workspace, with slashes, and with symbolic
	// links resolved.
	Paths []string
	// Command is the shell command that the call would run.
	Command string
	// Hosts are those that the call would connect to; "*" stands for any.
	Hosts []string
}

// Action is a policy's answer.
type Action string

// The answers of a policy. Any other, the empty one included, denies.
const (
	Abstain Action = "abstain" // leave it to the other policies, or to the default
	Allow   Action = "allow"
	Ask     Action = "ask"
	Deny    Action = "deny"
)

var strictness = map[Action]int{Abstain: 0, Allow: 1, Ask: 2, Deny: 3}

// Decision is an [Action] and its reason, which the model or the reviewer sees.
type Decision struct {
	Action Action
	Reason string
	// Final makes a denial stop the run.
	Final bool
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

// PolicyFunc makes a function a [Policy].
type PolicyFunc func(ctx context.Context, call Call) (Decision, error)

// Decide calls f.
func (f PolicyFunc) Decide(ctx context.Context, call Call) (Decision, error) { return f(ctx, call) }

// Decide returns the strictest answer of the policies. An error or an invalid
// answer denies. If all abstain, reads and harmless commands are allowed, unless
// they name a secret-bearing file or a host, and everything else asks.
func Decide(ctx context.Context, call Call, policies ...Policy) Decision {
	verdict := Decision{Action: Abstain}
	for _, policy := range joinRules(policies) {
		decision, err := policy.Decide(ctx, call)
		if err != nil {
			decision = Decision{Action: Deny, Reason: "a policy failed: " + err.Error()}
		} else if _, valid := strictness[decision.Action]; !valid {
			decision = Decision{Action: Deny, Reason: fmt.Sprintf("a policy gave the invalid answer %q", decision.Action)}
		}
		if decision.stricterThan(verdict) {
			verdict = decision
		}
	}
	if verdict.Action == Abstain {
		return byDefault(call)
	}
	return verdict
}
