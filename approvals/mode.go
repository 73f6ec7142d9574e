package approvals

import "fmt"

// Mode says who answers when a policy's decision is to ask. No mode overrides a
// denial, or approves in place of the users that a rule names.
type Mode string

// The modes of a run.
const (
	AskAlways  Mode = "ask"   // wait for a person; the default
	AllowEdits Mode = "edits" // allow workspace writes, and wait for a person otherwise
	AllowAuto  Mode = "auto"  // allow what [Auto] allows, unless a policy asks; wait for a person otherwise
	AllowAll   Mode = "all"   // allow
	AllowNone  Mode = "none"  // deny
	PlanOnly   Mode = "plan"  // deny all but reads, even what a policy allows
)

// Validate returns an error for an unknown mode. The empty mode means [AskAlways].
func (m Mode) Validate() error {
	switch m {
	case "", AskAlways, AllowEdits, AllowAuto, AllowAll, AllowNone, PlanOnly:
		return nil
	}
	return fmt.Errorf("unknown approval mode %q: use ask, edits, auto, all, none or plan", string(m))
}

// Attended reports whether a run in this mode waits for a person to answer.
func (m Mode) Attended() bool { return m != AllowAll && m != AllowNone }

// Apply returns the decision that holds in this mode, given the policies' decision
// on the call.
func (m Mode) Apply(call Call, decision Decision) Decision {
	switch {
	case decision.Action == Deny:
		return decision
	case m == PlanOnly && call.Class != ReadOnly:
		return Decision{Action: Deny, Reason: "the run is in plan mode, which allows only reads"}
	case call.OutsideSandbox && m != AllowNone:
		decision.Action, decision.Reason = Ask, "it would run outside the sandbox, and can do all that you can"
	case decision.Restricted() && m != AllowNone:
	case decision.Action != Ask && !call.OutsideSandbox:
		return decision
	case m == AllowAll, m == AllowEdits && call.Class == WorkspaceWrite && call.Command == "" && len(call.Hosts) == 0:
		return Decision{Action: Allow, Reason: "approval mode " + string(m)}
	case m == AllowNone:
		return Decision{Action: Deny, Reason: "the call needs approval, and this run asks nobody"}
	}
	return decision
}
