package activities

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/ledger"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	defaultWindow    = 32_768
	defaultMaxOutput = 16_384
)

// generation is one logical call to a model, of any purpose.
type generation struct {
	// part tells the calls of one step apart.
	part    string
	role    string
	purpose model.Purpose

	build func(context.Context, target) (model.Request, error)
	// commit stores the reply, in the transaction that pays for it. Without it,
	// the reply is kept in the call's state.
	commit func(context.Context, *store.RunTx, target, model.Reply) (wire.Reply, error)
	// onText, if set, takes the text as it streams, in place of the log.
	onText func(string)
}

// modelState is what a generation keeps between attempts.
type modelState struct {
	// Epoch is that of the only attempt that may write.
	Epoch int `json:"epoch"`
	// Streaming is set from an attempt's start to its end, so it stays set after
	// a crash.
	Streaming bool `json:"streaming,omitempty"`

	// Candidate indexes the role's model and its fallbacks. Failures counts that
	// model's.
	Candidate  int  `json:"candidate,omitempty"`
	Failures   int  `json:"failures,omitempty"`
	Overflowed bool `json:"overflowed,omitempty"`

	Done   bool             `json:"done,omitempty"`
	Result wire.Reply       `json:"result,omitzero"`
	Reply  model.Message    `json:"reply,omitzero"`
	Stop   model.StopReason `json:"stop,omitempty"`
}

func (o *op) modelRecord(part string) store.Record[modelState] {
	return stepRecord[modelState](o, "model/"+part)
}

// target is the model that an attempt calls.
type target struct {
	harness.Model
	can      model.Capabilities
	provider model.Provider
	// name is the provider's own for the model, and author is Belay's for the
	// model in this role.
	name, author      string
	window, maxOutput int
	// clamped says that the budget allowed less than maxOutput.
	clamped bool
}

// attempt is one try at a generation.
type attempt struct {
	*op
	generation
	record store.Record[modelState]
	state  modelState
	call   harness.ModelCall
	target target
	// last says that the role has no further model to fall back on.
	last bool
	// started is set once the request is on its way, and inputTokens is its estimate.
	started     bool
	inputTokens int
}

var errForfeited = errors.New("the call was given up and paid for while this attempt was away")

// generate makes a call, unless its reply is stored already.
func (o *op) generate(ctx context.Context, g generation) (modelState, error) {
	a := &attempt{op: o, generation: g, record: o.modelRecord(g.part)}
	var err error
	if a.state, err = store.OrZero(a.record.Get(ctx, o.store.Reader, o.run.Key)); err != nil || a.state.Done {
		return a.state, err
	}
	candidates, err := o.bound.candidates(g.role)
	if err != nil {
		return a.state, err
	}
	// A controller may choose another role, with fewer fallbacks, for a retry.
	a.state.Candidate = min(a.state.Candidate, len(candidates)-1)
	chosen := candidates[a.state.Candidate]
	a.last = a.state.Candidate == len(candidates)-1
	a.call = harness.ModelCall{CallID: o.mint("model/" + g.part), Model: chosen.Name, Role: g.role, Purpose: g.purpose}

	if a.target, err = o.aim(ctx, g.role, chosen); err != nil {
		return a.failed(ctx, err, nil)
	}
	req, err := g.build(ctx, a.target)
	if err != nil {
		return a.state, err
	}
	req.Model, req.Purpose, req.ContextWindow = a.target.name, g.purpose, a.target.window
	req.Effort = cmp.Or(req.Effort, chosen.Effort)
	req.MaxOutputTokens = min(cmp.Or(req.MaxOutputTokens, a.target.maxOutput), a.target.maxOutput)
	if err := a.pace(ctx); err != nil {
		return a.state, err
	}
	leave, err := o.enter(ctx)
	if err != nil {
		return a.state, err
	}
	defer leave()
	if err := a.start(ctx, &req); err != nil {
		return a.state, err
	}

	deltas := newStream(ctx, harness.TextDelta, a.call.CallID, unbounded, a.fenced)
	onText := deltas.add
	if g.onText != nil {
		onText = g.onText
	} else if g.commit == nil {
		onText = func(string) {}
	}
	reply, err := a.send(ctx, req, onText)
	deltas.close()
	if c := reply.Message.Continuation; err == nil && len(c) > 0 && !json.Valid(c) {
		// It could never be stored, and each retry would pay for the call again.
		err = errors.New("the provider's continuation is not JSON")
	}
	if err != nil {
		return a.failed(ctx, err, reply.Usage)
	}
	return a.state, a.finish(ctx, reply, deltas)
}

func (a *attempt) send(ctx context.Context, req model.Request, onText func(string)) (reply model.Reply, err error) {
	ctx, step := a.config.Telemetry.Model(ctx, a.run, a.call)
	err = step.Do(func() (err error) {
		reply, err = a.target.provider.Generate(ctx, req, onText)
		step.Replied(reply)
		return err
	})
	return reply, err
}

// aim looks up a model's provider and works out its limits.
func (o *op) aim(ctx context.Context, role string, m harness.Model) (t target, err error) {
	providerName, name, _ := providers.Split(m.Name)
	t = target{Model: m, provider: o.config.Providers[providerName], name: name, author: role + " " + m.Name}
	if t.provider == nil {
		return t, errors.New("this worker has no provider for " + m.Name)
	}

	b := o.bound
	b.mu.Lock()
	capabilities, known := b.capabilities[m.Name]
	b.mu.Unlock()
	if !known {
		if capabilities, err = t.provider.Capabilities(ctx, name); err != nil {
			return t, err
		}
		b.mu.Lock()
		b.capabilities[m.Name] = capabilities
		b.mu.Unlock()
	}
	t.can = capabilities

	t.window = cmp.Or(m.ContextWindow, capabilities.ContextWindow, defaultWindow)
	t.window = min(t.window, cmp.Or(capabilities.MaxContextWindow, t.window))
	t.maxOutput = cmp.Or(m.MaxOutputTokens, max(min(t.window/4, defaultMaxOutput), 1))
	t.maxOutput = min(t.maxOutput, cmp.Or(capabilities.MaxOutputTokens, t.maxOutput))
	return t, nil
}

func (t target) price() budgets.Price { return *cmp.Or(t.Price, &budgets.Price{}) }

// claim makes this attempt the only one that may write.
func (a *attempt) claim(ctx context.Context, tx *store.RunTx) error {
	current, err := store.OrZero(a.record.Get(ctx, tx.Reader, a.run.Key))
	if err != nil {
		return err
	}
	if current.Done {
		return errSuperseded
	}
	if err := a.lead(ctx, tx); err != nil {
		return err
	}
	a.state.Epoch = current.Epoch + 1
	// The attempt that was lost may have been at another of the step's calls.
	tx.Run.Usage = tx.Run.Usage.Add(tx.Ledger.WriteOff(a.reservation()))
	if current.Streaming {
		return a.announceInterruption(ctx, tx)
	}
	return nil
}

// start reserves the budget, and clamps the request's output to it.
func (a *attempt) start(ctx context.Context, req *model.Request) error {
	a.inputTokens = a.bound.estimate(*req)
	var refusal error
	err := a.amend(ctx, func(tx *store.RunTx) error {
		if err := a.claim(ctx, tx); err != nil {
			return err
		}
		var granted int
		granted, refusal = tx.Ledger.Reserve(a.reservation(), ledger.Claim{
			InputTokens: a.inputTokens, OutputTokens: req.MaxOutputTokens, Price: a.target.price(),
			Finishing: a.purpose == model.ForFinishing, Attempt: a.ticket.rank(),
		})
		a.target.clamped, req.MaxOutputTokens = granted < req.MaxOutputTokens, granted
		if a.state.Streaming = refusal == nil; a.state.Streaming {
			if err := tx.Emit(ctx, harness.ModelStarted, a.call); err != nil {
				return err
			}
		}
		return a.record.Put(ctx, tx.Tx, a.run.Key, a.state)
	})
	switch {
	case err != nil || refusal == nil:
		a.started = err == nil
		return err
	case errors.Is(refusal, ledger.ErrBusy):
		return &wire.Wait{}
	}
	return stop(harness.ReasonBudgetExhausted, "%v", refusal)
}

// fenced runs a transaction unless another attempt has started since this one,
// or the step has gone on without it.
func (a *attempt) fenced(ctx context.Context, f func(*store.RunTx) error) error {
	return a.transact(ctx, func(tx *store.RunTx) error {
		if err := a.fence(ctx, tx); err != nil {
			return err
		}
		return f(tx)
	})
}

func (a *attempt) fence(ctx context.Context, tx *store.RunTx) error {
	current, err := a.record.Get(ctx, tx.Reader, a.run.Key)
	switch claim, reserved := tx.Ledger.Reservations[a.reservation()]; {
	case err != nil:
		return err
	case current.Epoch != a.state.Epoch:
		return errSuperseded
	case !reserved:
		return errForfeited
	case !slices.Equal(claim.Attempt, a.ticket.rank()):
		return errSuperseded // Its successor is at another of the step's calls.
	}
	return nil
}

// conclude ends the attempt in one transaction. It outlasts cancellation, since
// the tokens are spent; and if the attempt was superseded it still pays for them.
func (a *attempt) conclude(ctx context.Context, usage *model.Usage, f func(context.Context, *store.RunTx) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), a.config.HeartbeatTimeout)
	defer cancel()
	late := false
	err := a.amend(ctx, func(tx *store.RunTx) error {
		enter := a.fence
		if !a.started {
			enter = a.claim
		}
		err := enter(ctx, tx)
		if late = errors.Is(err, errSuperseded); late {
			a.chargeLate(tx, usage)
			return nil
		} else if err != nil {
			return err
		}
		a.state.Streaming = false
		if err := f(ctx, tx); err != nil {
			return err
		}
		return a.record.Put(ctx, tx.Tx, a.run.Key, a.state)
	})
	if err == nil && late {
		return errSuperseded
	}
	return err
}

func (a *attempt) finish(ctx context.Context, reply model.Reply, deltas *stream) error {
	reply.Message.Role = model.Assistant
	event := harness.ModelReply{
		ModelCall: a.call, Text: reply.Message.Text(), ToolCalls: []model.ToolCall{}, Stop: reply.Stop, Estimated: reply.Usage == nil,
	}
	a.nameCalls(reply.Message.Calls)
	for _, call := range reply.Message.Calls {
		if call.Malformed == "" {
			event.ToolCalls = append(event.ToolCalls, call)
		}
	}
	return a.conclude(ctx, reply.Usage, func(ctx context.Context, tx *store.RunTx) (err error) {
		event.Usage, event.Cost = settle(tx, a.reservation(), reply.Usage)
		if err := deltas.flush(ctx, tx); err != nil {
			return err
		}
		if err := tx.Emit(ctx, harness.ModelFinished, event); err != nil {
			return err
		}
		if a.state.Done = true; a.commit == nil {
			a.state.Reply, a.state.Stop = reply.Message, reply.Stop
		} else if a.state.Result, err = a.commit(ctx, tx, a.target, reply); err != nil {
			return err
		}
		return tx.Warn(ctx, reply.Warnings...)
	})
}

// consult makes a call that is no part of the conversation. It offers no tools,
// and passes no controller or middleware.
func (o *op) consult(ctx context.Context, part, role string, purpose model.Purpose, req model.Request) (model.Reply, error) {
	state, err := o.generate(ctx, o.consultation(part, role, purpose, req))
	return model.Reply{Message: state.Reply, Stop: state.Stop}, err
}

func (o *op) consultation(part, role string, purpose model.Purpose, req model.Request) generation {
	return generation{
		part: part, role: role, purpose: purpose,
		build: func(_ context.Context, t target) (model.Request, error) {
			if tokens := o.bound.estimate(req); tokens > t.window-min(cmp.Or(req.MaxOutputTokens, t.maxOutput), t.maxOutput) {
				return req, fail(harness.ReasonContextOverflow,
					"the %s prompt takes about %d tokens, too many for the %d-token window of %s", role, tokens, t.window, t.Name)
			}
			return req, nil
		},
	}
}

func prompt(instructions, text string) model.Request {
	return model.Request{Instructions: instructions, Messages: []model.Message{model.NewMessage(model.User, text)}}
}
