package continuation

import (
	"bytes"
	"context"
	"errors"
	"path"

	"github.com/belay/belay/activities/internal/graphstate"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// Call is the tool call that a node made in an earlier run.
type Call struct {
	store.Call
	// Unknown is set if the call may have had an effect that its result does not report.
	Unknown bool
	// Resolution is what a person has said about such a call, or empty.
	Resolution harness.Resolution

	run store.Run
}

// Call returns the newest call of a node that may have changed something, or [store.ErrNotFound].
// Any other call can simply be made again.
func (l Lineage) Call(ctx context.Context, node string) (Call, error) {
	return newest(l, func(run store.Run) (Call, error) {
		launch, err := graphstate.LaunchRecord(node).Get(ctx, l.reader, run.Key)
		if err != nil {
			return Call{}, err
		}
		stored, err := l.reader.Call(ctx, run.Key, launch.CallID(run, node))
		if err != nil {
			return Call{}, err
		}
		effect, err := store.OrZero(l.reader.Effect(ctx, step.EffectKey(run, stored.ID)))
		if err != nil {
			return Call{}, err
		}
		hadSubagent := stored.Delegated != nil && stored.Delegated.Task != nil
		if !hadSubagent && (effect.State == "" || effect.State == store.Prepared) {
			return Call{}, store.ErrNotFound
		}

		call := Call{Call: stored, run: run}
		switch failure := stored.Output.Failure; { // A run closes all its calls when it finishes.
		case failure == nil:
		case failure.Kind == harness.FailSkipped:
			call.Unknown, call.Resolution = true, harness.Skip
		// A subagent may have done part of its task before it failed. A fatal failure may
		// be that of middleware, after the effect itself had succeeded.
		case failure.Kind == harness.FailUnknown, hadSubagent, failure.Fatal:
			decision, err := store.OrZero(resolutionRecord(stored.ID).Get(ctx, l.reader, run.Key))
			call.Unknown, call.Resolution = true, decision.As
			return call, err
		}
		return call, nil
	})
}

// RunID returns the ID of the root of the tree in which the call was made.
func (c Call) RunID() string { return c.run.Key.Root().RunID() }

// Unresolved reports whether a person must say what became of the call before its node can go on.
func (c Call) Unresolved() bool { return c.Unknown && c.Resolution == "" }

// SameAs reports whether a new call asks for what this one did. The first parts of a function's
// name come from the name of its graph, which a correction may change.
func (c Call) SameAs(call store.Call) bool {
	return path.Base(c.Name) == path.Base(call.Name) && bytes.Equal(step.Canonical(c.Arguments), step.Canonical(call.Arguments))
}

// request returns the question that a person must answer about an unresolved call.
func (c Call) request() harness.Request {
	request := transcript.EffectRequest(c.run, c.Call)
	request.Reason, request.CreatedAt = c.Output.Failure.Message, c.run.FinishedAt
	return request
}

// resolutionRecord holds a decision that was made after the call's run had finished. It is not
// an event, because a finished run's log has ended.
func resolutionRecord(callID string) store.Record[harness.Decision] {
	return store.Record[harness.Decision]("resolution/" + callID)
}

// Resolve stores a person's decision about one of the requests that [Check] has returned.
func Resolve(ctx context.Context, s *store.Store, request harness.Request, decision harness.Decision) error {
	key, record := runid.NewKey(request.Tenant, request.RunID), resolutionRecord(request.CallID)
	decision.ID, decision.Tool, decision.At = request.ID, request.Tool, store.Now()
	return s.UpdateRun(ctx, key, func(tx *store.RunTx) error {
		earlier, err := record.Get(ctx, tx.Reader, key)
		switch {
		case errors.Is(err, store.ErrNotFound):
			if err := tx.RecordDecision(ctx, request, decision); err != nil {
				return err
			}
			return record.Put(ctx, tx.Tx, key, decision)
		case err != nil:
			return err
		}
		return &harness.Rejection{Reason: harness.RejectAlreadyResolved, Message: earlier.By + " has already answered " + request.ID}
	})
}
