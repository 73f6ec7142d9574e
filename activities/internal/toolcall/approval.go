package toolcall

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
)

const (
	defaultApprovalTimeout = 7 * 24 * time.Hour
	maxDetailBytes         = 256 << 10

	reachChanged      = "what the call would touch has changed since it was approved"
	approverChanged   = "a rule now limits who may approve the call"
	editLeavesSandbox = "a reviewer wrote this command, so the run's owner must approve it too"
)

// NewApprovalRequest drafts a request to approve a call, which expires after the run's
// approval timeout.
func NewApprovalRequest(env *runenv.Env, run store.Run, id string, call store.Call) harness.Request {
	request := step.NewRequest(run, id, harness.ApprovalRequest, call)
	request.ExpiresAt = request.CreatedAt.Add(cmp.Or(env.Spec.ApprovalTimeout, defaultApprovalTimeout))
	return request
}

// obtainApproval returns nil if the call may run as it has just been inspected, and a
// [*wire.Wait] while a person has yet to say so. The decision is that of the policies,
// to allow or to ask.
func (c *call) obtainApproval(ctx context.Context, decision approvals.Decision, scope string) error {
	a := c.attempt
	asked, state, err := transcript.LatestApproval(ctx, a.Store.Reader, a.Run.Key, c.ID)
	if err != nil {
		return err
	}
	next := transcript.ApprovalState{ReachHash: reachHash(c.intent.Reach)}
	reason, detail := decision.Reason, clip.Middle(c.intent.Detail, maxDetailBytes)
	limits := harness.Request{User: a.Run.Identity.User, Approvers: decision.Approvers.List(), NoSelfApproval: decision.NoSelfApproval}

	// A request that was made must be answered, whatever the policies say now.
	if asked.ID != "" {
		// A request that was stored without its reach holds if all that it showed is still true.
		looksTheSame := asked.Scope == scope && asked.Summary == c.intent.Summary && asked.Detail == detail
		answer, err := step.AwaitDecision(ctx, a, asked.Request)
		c.event.Permission, c.event.Reason = approvals.Ask, "approved by "+answer.By
		outdated := reachChanged
		switch {
		case err != nil:
			return err
		case !answer.Approved:
			return deny(cmp.Or(answer.Reason, "the user said no"), answer.Final)
		case answer.Edited && !bytes.Equal(step.Canonical(answer.Arguments), step.Canonical(c.Arguments)):
			// The edit came after this attempt had loaded the call.
			return cmp.Or(c.reload(ctx, a.Store.Reader), errUnchecked)
		case !meetsLimits(asked.Request, answer, limits):
			outdated = approverChanged
		case state.IsEdited() && c.intent.OutsideSandbox && limits.MayApprove("") && answer.By != limits.User && slices.Contains(c.env.Spec.Reviewers, answer.By):
			// Otherwise a reviewer could do anything that the run's owner can.
			outdated, limits.Approvers = editLeavesSandbox, []string{limits.User}
		case state.IsEdited():
			// The reviewer wrote these arguments, so the approval is for what they reach now.
			next.Repeats = state.Repeats
			return a.Update(ctx, func(tx *store.RunTx) error {
				return transcript.ApprovalRecord(c.ID).Put(ctx, tx.Tx, a.Run.Key, next)
			})
		case state.ReachHash == next.ReachHash, state.ReachHash == "" && looksTheSame:
			return nil
		}
		// The approval was for something else, so the call is judged like a new one.
		c.event.Permission, c.event.Reason = decision.Action, decision.Reason
		next.Repeats = state.Repeats + 1
		reason = outdated + ": " + reason
	}

	if decision.Action == approvals.Allow {
		return nil
	}
	allowed, err := a.Store.Allowed(ctx, a.Run.Identity, scope)
	if err != nil || allowed && scope != "" {
		c.event.Permission, c.event.Reason = approvals.Allow, "allowed for the session"
		return err
	}

	request := NewApprovalRequest(c.env, a.Run, next.RequestID(c.ID), c.Call)
	request.Summary, request.Detail, request.Reason, request.Scope = c.intent.Summary, detail, reason, scope
	request.Approvers, request.NoSelfApproval = limits.Approvers, limits.NoSelfApproval
	if err := openApproval(ctx, a, request, next, asked.ID); err != nil {
		return err
	}
	if _, err := step.AwaitDecision(ctx, a, request); err != nil {
		return err
	}
	return errUnchecked // The answer came at once, and the call may have changed before it did.
}

// meetsLimits reports whether the answer to a request came from someone whom the present limits let
// approve. Those may be stricter than the request's, as after an edit. The name in an answer is
// certainly a user's only if the request had limits of its own.
func meetsLimits(asked harness.Request, answer harness.Decision, limits harness.Request) bool {
	if asked.MayApprove("") {
		return limits.MayApprove("")
	}
	return limits.MayApprove(answer.By)
}

// openApproval opens a request, which replaces the outdated request if there is one.
func openApproval(ctx context.Context, a *step.Attempt, request harness.Request, state transcript.ApprovalState, outdatedID string) error {
	return a.Update(ctx, func(tx *store.RunTx) error {
		if _, err := tx.Request(ctx, a.Run.Key, request.ID); !errors.Is(err, store.ErrNotFound) {
			return cmp.Or(err, step.ErrSuperseded)
		}
		// A worker of an earlier release looks only at a call's first request, and must
		// not find it approved.
		if outdatedID != "" {
			if err := tx.Revoke(ctx, outdatedID, "a later request has replaced this one"); err != nil {
				return err
			}
		}
		if err := transcript.ApprovalRecord(request.CallID).Put(ctx, tx.Tx, a.Run.Key, state); err != nil {
			return err
		}
		return tx.OpenRequest(ctx, request)
	})
}

func reachHash(reach approvals.Reach) string {
	paths, hosts := slices.Sorted(slices.Values(reach.Paths)), slices.Sorted(slices.Values(reach.Hosts))
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", paths, reach.Command, hosts)))
}
