package activities

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
)

const reachChanged = "what the call would touch has changed since it was approved"

// approvalState identifies a call's latest request for approval.
//
// A call's arguments never change, but what they lead to can: while a request
// waits, a path may become a link to another file. So an approval covers only the
// reach that was asked about, and a call can have several requests in turn.
type approvalState struct {
	// Repeats counts the call's requests before the latest.
	Repeats int `json:"repeats,omitempty"`
	// ReachHash is empty if an earlier release of Belay opened the request.
	ReachHash string `json:"reach_hash"`
}

func approvalRecord(callID string) store.Record[approvalState] {
	return store.Record[approvalState]("approval/" + callID)
}

func (s approvalState) requestID(callID string) string {
	if s.Repeats == 0 {
		return "req-" + callID
	}
	return fmt.Sprintf("req-%s-%d", callID, s.Repeats+1)
}

// latestApproval returns a call's latest request for approval, or the zero value if
// nobody has been asked.
func latestApproval(ctx context.Context, r store.Reader, run store.Run, callID string) (store.Request, approvalState, error) {
	var state approvalState
	first, err := store.OrZero(r.Request(ctx, run.Key, state.requestID(callID)))
	if err != nil || first.ID == "" {
		return first, state, err
	}
	state, err = store.OrZero(approvalRecord(callID).Get(ctx, r, run.Key))
	if err != nil || state.Repeats == 0 {
		return first, state, err
	}
	latest, err := r.Request(ctx, run.Key, state.requestID(callID))
	return latest, state, err
}

func reachHash(reach approvals.Reach) string {
	paths, hosts := slices.Sorted(slices.Values(reach.Paths)), slices.Sorted(slices.Values(reach.Hosts))
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", paths, reach.Command, hosts)))
}

// obtainApproval returns nil if the call may run as it has just been inspected, and
// a [*wire.Wait] while a person has yet to say so. The decision is that of the
// policies, to allow or to ask.
func (d *dispatcher) obtainApproval(ctx context.Context, decision approvals.Decision, scope string) error {
	asked, state, err := latestApproval(ctx, d.store.Reader, d.run, d.call.ID)
	if err != nil {
		return err
	}
	next := approvalState{ReachHash: reachHash(d.intent.Reach)}
	reason := decision.Reason

	// A request that was made must be answered, whatever the policies say now.
	if asked.ID != "" {
		answer, err := d.await(ctx, asked.Request)
		switch {
		case err != nil:
			return err
		case !answer.Approved:
			return deny(cmp.Or(answer.Reason, "the user said no"), answer.Final)
		case state.ReachHash == next.ReachHash, state.ReachHash == "" && d.looksAsAsked(asked.Request, scope):
			d.start.Permission, d.start.Reason = approvals.Ask, "approved by "+answer.By
			return nil
		}
		// The approval was for something else, so the call is judged like a new one.
		next.Repeats = state.Repeats + 1
		reason = reachChanged + ": " + reason
	}

	if decision.Action == approvals.Allow {
		return nil
	}
	allowed, err := d.store.Allowed(ctx, d.run.Identity, scope)
	if err != nil || allowed {
		d.start.Permission, d.start.Reason = approvals.Allow, "allowed for the session"
		return err
	}

	request := d.newRequest(next.requestID(d.call.ID), harness.ApprovalRequest, d.call)
	request.Summary, request.Detail = d.intent.Summary, clip.Middle(d.intent.Detail, maxDetailBytes)
	request.Reason, request.Scope = reason, scope
	request.ExpiresAt = request.CreatedAt.Add(cmp.Or(d.bound.spec.ApprovalTimeout, defaultApprovalTimeout))
	if err := d.openApproval(ctx, request, next, asked); err != nil {
		return err
	}
	return d.obtainApproval(ctx, decision, scope)
}

// looksAsAsked stands in for the reach of a request that was stored without one. It
// reports whether everything that the person was shown is still true.
func (d *dispatcher) looksAsAsked(asked harness.Request, scope string) bool {
	return asked.Scope == scope && asked.Summary == d.intent.Summary && asked.Detail == clip.Middle(d.intent.Detail, maxDetailBytes)
}

// openApproval opens a request, which replaces the outdated one if there is one.
func (d *dispatcher) openApproval(ctx context.Context, request harness.Request, state approvalState, outdated store.Request) error {
	return d.update(ctx, func(tx *store.RunTx) error {
		if _, err := tx.Request(ctx, d.run.Key, request.ID); !errors.Is(err, store.ErrNotFound) {
			return cmp.Or(err, errSuperseded)
		}
		// A worker of an earlier release looks only at a call's first request, and
		// must not find that approved.
		if outdated.ID != "" {
			if err := tx.Revoke(ctx, outdated.ID, reachChanged); err != nil {
				return err
			}
		}
		if err := approvalRecord(d.call.ID).Put(ctx, tx.Tx, d.run.Key, state); err != nil {
			return err
		}
		return tx.OpenRequest(ctx, request)
	})
}
