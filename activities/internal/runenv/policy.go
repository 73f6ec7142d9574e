package runenv

import (
	"context"

	"github.com/belay/belay/approvals"
)

// Decide returns what the run's policies say about a call, within what the operator of
// this worker allows. The operator's rules are never stored with a run, so a change to
// them applies to the next call of the runs that are already open.
func (env *Env) Decide(ctx context.Context, call approvals.Call) approvals.Decision {
	return narrow(approvals.Decide(ctx, call, env.Policies...), env.Worker.Confinement.decide(ctx, call))
}

// decide returns the operator's answer, which is to ask, deny or abstain.
func (c *Confinement) decide(ctx context.Context, call approvals.Call) approvals.Decision {
	if c == nil {
		return approvals.Decision{Action: approvals.Abstain}
	}
	decision, err := c.Policy.Decide(ctx, call)
	if err != nil {
		decision = approvals.Decision{Action: approvals.Deny, Reason: "it could not be evaluated: " + err.Error()}
	}
	// Without this, the run's own user could approve a command's request for the network.
	if decision.Action != approvals.Deny && call.Command != "" && len(call.Hosts) > 0 && !c.AllowNetwork {
		return approvals.Decision{Action: approvals.Deny, Reason: "the workers' operator gives commands no network"}
	}
	decision.Reason = "the workers' policy: " + decision.Reason
	return decision
}

// narrow returns the stricter of the run's own decision and the operator's.
//
// If both ask, the result gives both reasons. An approval for the session covers only
// later calls that are asked about for the same reason, so an answer to one of the two
// must not stand for an answer to the other.
func narrow(own, operator approvals.Decision) approvals.Decision {
	switch {
	case operator.Action == approvals.Abstain, own.Action == approvals.Deny && !operator.Final:
		return own
	case own.Action == approvals.Ask && operator.Action == approvals.Ask && own.Reason != "":
		operator.Reason = own.Reason + "; " + operator.Reason
	}
	return operator
}
