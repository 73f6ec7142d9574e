package modelcall

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers/meter"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// call is one attempt at one call to a model.
type call struct {
	env     *runenv.Env
	attempt *step.Attempt
	// part tells several calls of one step apart. It is empty for the step's own call.
	part   string
	record store.Record[callState]
	state  callState

	role    string
	purpose model.Purpose
	// choice applies to the agent's own calls, and prompt to those outside the conversation.
	choice harness.Choice
	prompt Prompt

	// run sets the remaining fields as it goes.

	model resolvedModel
	// hasFallback reports whether the role has another model to try after this one.
	hasFallback bool
	event       harness.ModelCall
	request     model.Request
	// length is the number of entries that the conversation had when the request was built.
	length int
	// suspects lists what could be left out if the provider refuses the request.
	suspects    [][]store.Omission
	inputTokens int
	// reserved is set once the budget is reserved, and budgetLimited if the budget
	// granted less output than the request asked for.
	reserved, budgetLimited bool
	// quotaLimited is set if that was because of a quota which will have more room later.
	quotaLimited bool
	// meter measures the reply as it streams. estimated is set if the usage that send
	// returned is not the provider's own count.
	meter     *meter.Meter
	estimated bool
	// workersDiffer is set if the provider does not know the model, and another worker may have
	// other providers.
	workersDiffer bool
}

// firstFailure is the failure that made a call turn to its fallbacks.
type firstFailure struct {
	PauseReason string        `json:"pause_reason"`
	Message     string        `json:"message"`
	RetryAfter  time.Duration `json:"retry_after,omitempty"`
}

// callState is what a call keeps in the store from one attempt to the next.
type callState struct {
	// Epoch counts the attempts that have claimed the call. Only the last may write.
	Epoch int `json:"epoch"`
	// Streaming is set from the start of an attempt to its end, so the next attempt
	// finds it set after a crash.
	Streaming bool `json:"streaming,omitempty"`
	// Outage is set once any model has failed in a way that time may mend.
	Outage bool `json:"outage,omitempty"`
	// First is how the role's first model failed, if that would have paused the run.
	First *firstFailure `json:"first,omitempty"`
	Quota quotaState    `json:"quota,omitzero"`

	// Candidate is an index into the role's model and its fallbacks. The fields that
	// follow it concern that model.
	Candidate int `json:"candidate,omitempty"`
	Failures  int `json:"failures,omitempty"`
	// Overflowed records that the request has exceeded the model's window once.
	Overflowed bool `json:"overflowed,omitempty"`
	// OutputTokens is the larger room for a reply that was cut off while thinking.
	OutputTokens int `json:"output_tokens,omitempty"`
	// Rejections counts how often the provider has refused the request's content, and
	// Rejection is what it said the first time.
	Rejections int    `json:"rejections,omitempty"`
	Rejection  string `json:"rejection,omitempty"`

	// Done is set with Result for a call in the conversation, and otherwise with Reply
	// and Stop.
	Done   bool             `json:"done,omitempty"`
	Result wire.Reply       `json:"result,omitzero"`
	Reply  model.Message    `json:"reply,omitzero"`
	Stop   model.StopReason `json:"stop,omitempty"`
	// OutOfBudget is set if the budget ran out before Reply had any text.
	OutOfBudget bool `json:"out_of_budget,omitempty"`
}

func stateRecord(a *step.Attempt, part string) store.Record[callState] {
	return step.Record[callState](a, "model/"+part)
}

func loadCall(ctx context.Context, env *runenv.Env, a *step.Attempt, part string) (c *call, err error) {
	c = &call{env: env, attempt: a, part: part, record: stateRecord(a, part)}
	c.state, err = store.OrZero(c.record.Get(ctx, a.Store.Reader, a.Run.Key))
	return c, err
}

// inConversation reports whether the request is built from the run's conversation.
func (c *call) inConversation() bool {
	return c.purpose == model.ForAgent || c.purpose == model.ForFinishing
}

// run prepares the request, sends it, and stores the reply.
func (c *call) run(ctx context.Context) error {
	candidates, err := c.env.Candidates(c.role)
	if err != nil {
		return err
	}
	// For a retry, a controller may choose another role, which has fewer fallbacks.
	c.state.Candidate = min(c.state.Candidate, len(candidates)-1)
	chosen := candidates[c.state.Candidate]
	c.hasFallback = c.state.Candidate < len(candidates)-1
	c.event = harness.ModelCall{CallID: c.attempt.StableID("model/" + c.part), Model: chosen.Name, Role: c.role, Purpose: c.purpose}
	if c.model, err = resolveModel(ctx, c.env, c.role, chosen); err != nil {
		return c.handleProviderError(ctx, err, nil)
	}
	c.event.ContextWindow = c.model.window
	if err := c.prepareRequest(ctx); err != nil {
		return err
	}

	if err := c.waitForRateLimit(ctx); err != nil {
		return err
	}
	release, err := step.AcquireSlot(ctx, c.attempt, cmp.Or(c.env.Spec.AdmissionLimit, c.prompt.AdmissionLimit))
	if err != nil {
		return err
	}
	defer release()
	if err := c.reserve(ctx); err != nil {
		return err
	}

	deltas := step.NewStream(ctx, harness.TextDelta, c.event.CallID, math.MaxInt, c.writeWhileStreaming)
	defer deltas.Close() // This stops the stream if the provider panics.
	reply, err := c.send(ctx, deltas)
	deltas.Close()
	if err != nil {
		return c.handleProviderError(ctx, err, reply.Usage)
	}
	if c.blockedAgain(reply) {
		return c.handleProviderError(ctx, errBlocked, reply.Usage)
	}
	if reply.Stop == model.Length && c.quotaLimited {
		return c.retryWithQuota(ctx, reply.Usage)
	}
	if room := c.moreRoom(reply); room > 0 {
		return c.retryWithRoom(ctx, reply.Usage, room)
	}
	return c.storeReply(ctx, reply, deltas)
}

// waitForRateLimit takes the call's turn under the worker's limit on requests to its
// provider. If the turn is still to come it returns a [*wire.Wait], so that waiting holds
// neither a worker nor budget.
func (c *call) waitForRateLimit(ctx context.Context) error {
	a, s := c.attempt, c.state
	perMinute := c.env.Worker.RequestsPerMinute[c.model.providerName]
	if perMinute == 0 {
		return nil
	}
	// Each new request to the provider needs a turn of its own.
	name := fmt.Sprint("rate/", c.part, "/", s.Candidate, "/", s.Failures, "/", s.Overflowed, "/", s.Rejections, "/", s.OutputTokens,
		"/", s.Quota.LeastOutput, "/", s.Quota.Waiting)
	record := step.Record[store.RateTurn](a, name)
	var wait time.Duration
	err := a.Update(ctx, func(tx *store.RunTx) error {
		turn, err := store.OrZero(record.Get(ctx, tx.Reader, a.Run.Key))
		if err != nil || turn.Granted {
			return err
		}
		now := store.Now()
		turn.ID = cmp.Or(turn.ID, fmt.Sprint(now.UnixMicro(), "-", a.StableID(name)))
		if wait, err = tx.TakeRateTurn(ctx, c.model.providerName, a.Run.Identity.Tenant, &turn, now, time.Minute/time.Duration(perMinute)); err != nil {
			return err
		}
		return record.Put(ctx, tx.Tx, a.Run.Key, turn)
	})
	if err == nil && wait > 0 {
		return &wire.Wait{Provider: c.model.providerName, Timeout: wait}
	}
	return err
}
