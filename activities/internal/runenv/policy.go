package runenv

import (
	"context"
	"slices"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/toolname"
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
	// Without this, the run's own user could approve a request for the network.
	usesNetwork := len(call.Hosts) > 0 && (call.Command != "" || call.Tool == toolname.FetchURL)
	if decision.Action != approvals.Deny && usesNetwork && !c.AllowNetwork {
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
	case own.Action == approvals.Ask && operator.Action == approvals.Ask:
		both := operator.Stricter(own)
		if both.Action == approvals.Ask && own.Reason != "" {
			both.Reason = own.Reason + "; " + operator.Reason
		}
		return both
	}
	return operator
}

// allowAutomatically is the policy of a run in the mode "auto". It only ever allows, and so
// gives way to any policy that asks or denies.
func allowAutomatically(_ context.Context, call approvals.Call) (approvals.Decision, error) {
	if decision := approvals.Auto(call); decision.Action == approvals.Allow {
		return decision, nil
	}
	return approvals.Decision{Action: approvals.Abstain}, nil
}

// namesHost implements [harness.Env.NamesHost]. A child's own rules cannot open a host to it.
func namesHost(policies []approvals.Policy, host string) bool {
	return slices.ContainsFunc(policies, func(policy approvals.Policy) bool {
		switch policy := policy.(type) {
		case approvals.Rules:
			return policy.NamesHost(host)
		case childPolicy:
			return namesHost(policy.parent, host)
		}
		return false
	})
}
