package toolcall

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"time"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// filterGrace is how long middleware may go on filtering the output of an effect after
// the worker has begun to stop. It is shorter than the worker waits for its attempts.
const filterGrace = time.Second

// filterOutput prepares a tool's output to be stored. It validates any question, passes
// the text through the middleware, and applies the limits on images.
func filterOutput(ctx context.Context, env *runenv.Env, call store.Call, out harness.Output) harness.Output {
	if out.Question != nil {
		if err := out.Question.Validate(); err != nil {
			return harness.Output{Failure: &harness.Failure{Kind: harness.FailInvalidArguments, Message: err.Error()}}
		}
	}
	var err error
	out.Text, err = env.Filter(ctx, call.Name, out.Text)
	if err == nil && out.Failure != nil {
		out.Failure = new(*out.Failure)
		out.Failure.Message, err = env.Filter(ctx, call.Name, out.Failure.Message)
	}
	if err != nil {
		return harness.Output{Failure: &harness.Failure{Kind: harness.FailTool, Message: "it ran, but its output was withheld: " + err.Error(), Fatal: true}}
	}
	return limitImages(env, call, out)
}

// filterEffectOutput filters the output of an effect that has happened. The middleware
// gets a grace period after ctx ends, so that stopping the worker does not lose the
// result. If that runs out too, the call counts as interrupted: the middleware has not
// failed, so the run must not.
func filterEffectOutput(ctx context.Context, env *runenv.Env, call store.Call, out harness.Output) (harness.Output, error) {
	graceCtx, cancel := step.WithGrace(ctx, filterGrace)
	defer cancel()
	out = filterOutput(graceCtx, env, call, out)
	if graceCtx.Err() != nil && out.Failure != nil {
		return harness.Output{}, context.Cause(ctx)
	}
	return out, nil
}

// record stores the call's output, unless another attempt has stored one. With final, the
// call stops the run.
func (c *call) record(ctx context.Context, tx *store.RunTx, out harness.Output, final bool) (err error) {
	if err := c.reload(ctx, tx.Reader); err != nil || c.Result != nil {
		return err
	}
	if out.Failure == nil && (out.Question != nil || out.Task != nil || !out.WaitUntil.IsZero()) {
		c.Delegated = &out
		return tx.PutCall(ctx, c.Call)
	}

	a := c.attempt
	result := wire.ToolResult{Fingerprint: fingerprint(c.Call, out)}
	if c.FromModel() {
		result.Text.Ref = step.EntryRef(c.Position)
	} else {
		result.Text = a.TextRef(step.CallRef(c.ID), step.ResultText(out.Failure, out.Text))
	}
	switch failure := out.Failure; {
	case final:
		result.Ending, err = a.SaveEnding(ctx, tx, step.Stop(harness.ReasonDenied, "%s", failure.Message))
	case failure != nil && failure.Fatal:
		result.Ending, err = a.SaveEnding(ctx, tx, step.Fail(harness.ReasonToolFailed, "%s: %s", c.Name, failure.Message))
	}
	if err != nil {
		return err
	}
	if c.Guidance, err = c.remember(ctx, tx, out); err != nil {
		return err
	}
	message, err := transcript.CloseCall(ctx, tx, &c.Call, out, result)
	c.message = &message
	return err
}

// recordRefusal records that the call will not run, unless another attempt has started it
// since this one looked.
func (c *call) recordRefusal(ctx context.Context, refused *refusal) error {
	return c.attempt.Update(ctx, func(tx *store.RunTx) error {
		effect, err := store.OrZero(tx.Effect(ctx, step.EffectKey(c.attempt.Run, c.ID)))
		if err != nil {
			return err
		}
		if effect.State == store.Executing || effect.State == store.Unknown {
			return step.ErrSuperseded
		}
		// A new rule may deny a call whose request for approval has expired unanswered.
		request, _, err := transcript.LatestApproval(ctx, tx.Reader, tx.Run.Key, c.ID)
		if err == nil && request.ID != "" && request.Decision == nil {
			err = tx.Decide(ctx, request, harness.Decision{By: step.ByBelay, Reason: refused.Message})
		}
		if err != nil {
			return err
		}
		return c.record(ctx, tx, harness.Output{Failure: &refused.Failure}, refused.final)
	})
}

// fingerprint is a short hash of a call and its result. A driver compares fingerprints to
// notice that a model is repeating itself.
func fingerprint(call store.Call, out harness.Output) string {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %s %s", call.Name, step.Canonical(call.Arguments), step.ResultText(out.Failure, out.Text))
	if out.Media != nil {
		for _, image := range out.Media.Images {
			hash.Write(image)
		}
	}
	return hex.EncodeToString(hash.Sum(nil)[:6])
}
