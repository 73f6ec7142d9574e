package activities

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/ledger"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	defaultWindow = 32_768
	// The default limits on a reply's tokens, without and with thinking.
	defaultMaxOutput  = 16_384
	thinkingMaxOutput = 32_768

	// A reply that is cut off while thinking is tried with outputGrowth times the
	// room, up to the model's limit or, if that is unknown, assumedOutputLimit.
	outputGrowth       = 4
	assumedOutputLimit = 65_536

	// storeOutageTimeout is how long an attempt tries to store a reply that it has
	// paid for, and storeRetryInterval is the pause between tries.
	storeOutageTimeout = 15 * time.Minute
	storeRetryInterval = 250 * time.Millisecond
)

// generation is one logical call to a model, of any purpose.
type generation struct {
	// part tells the calls of one step apart.
	part    string
	role    string
	purpose model.Purpose

	// build returns the request. Its MaxOutputTokens, if set, is the length that
	// the answer needs without thinking.
	build func(context.Context, target) (model.Request, error)
	// conversation is set if the request is built from the run's conversation.
	conversation *requestBuilder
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
	// OutputTokens is the larger room for a reply that was cut off while thinking.
	OutputTokens int `json:"output_tokens,omitempty"`
	// Rejections counts how often the provider has refused the request's content,
	// and Rejection is what it said the first time.
	Rejections int    `json:"rejections,omitempty"`
	Rejection  string `json:"rejection,omitempty"`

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
	// rejections is the call's [modelState.Rejections].
	rejections int
}

// outputFor returns the limit on output for an answer of a given length. Thinking
// counts as output, so a model that thinks gets all the room that it has.
func (t target) outputFor(answerTokens int) int {
	if t.can.Thinking || answerTokens == 0 {
		return t.maxOutput
	}
	return min(answerTokens, t.maxOutput)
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
	// outputTokens is the limit on output that the budget has granted.
	outputTokens int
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
	a.target.rejections = a.state.Rejections
	req, err := g.build(ctx, a.target)
	if err != nil {
		return a.state, err
	}
	req.Model, req.Purpose, req.ContextWindow = a.target.name, g.purpose, a.target.window
	req.Effort, req.Temperature = cmp.Or(req.Effort, chosen.Effort), chosen.Temperature
	req.MaxOutputTokens = cmp.Or(a.state.OutputTokens, a.target.outputFor(req.MaxOutputTokens))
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
	if room := a.moreRoom(reply); room > 0 {
		return a.state, a.retryWithRoom(ctx, reply.Usage, room)
	}
	err = a.finish(ctx, reply, deltas)
	return a.state, err
}

// moreRoom returns a larger limit on output for a reply that was cut off because
// thinking took most of its room. It returns zero for any other reply, and if the
// budget, the user's own limit or the model allows no more.
func (a *attempt) moreRoom(reply model.Reply) int {
	t := a.target
	if reply.Stop != model.Length || t.clamped || t.MaxOutputTokens > 0 && a.outputTokens >= t.maxOutput {
		return 0
	}
	said := reply.Message
	said.Continuation = nil
	silent := strings.TrimSpace(said.Text()) == "" && len(said.Calls) == 0
	// The arguments of a call that was cut off are gone, so their length is unknown.
	mostlyThought := t.can.Thinking && a.bound.estimate(model.Request{Messages: []model.Message{said}}) < a.outputTokens/2
	if !silent && !mostlyThought {
		return 0
	}
	limit := cmp.Or(t.can.MaxOutputTokens, assumedOutputLimit)
	room := min(a.outputTokens*outputGrowth, limit, cmp.Or(t.MaxOutputTokens, limit), t.window-a.inputTokens)
	if room <= a.outputTokens {
		return 0
	}
	return room
}

// retryWithRoom pays for a reply that was cut off, and has the step run again.
func (a *attempt) retryWithRoom(ctx context.Context, usage *model.Usage, room int) error {
	usage = cmp.Or(usage, &model.Usage{InputTokens: a.inputTokens, OutputTokens: a.outputTokens})
	if err := a.conclude(ctx, usage, func(ctx context.Context, tx *store.RunTx) error {
		tx.Ledger.Release(a.reservation())
		a.charge(tx, usage)
		a.state.OutputTokens = room
		return tx.Emit(ctx, harness.ModelRetrying, harness.ModelRetry{ModelCall: a.call, Error: fmt.Sprintf(
			"the reply was cut off at %d output tokens, and the next try may use %d", a.outputTokens, room)})
	}); err != nil {
		return err
	}
	return &wire.Wait{}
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
	usual := defaultMaxOutput
	if capabilities.Thinking {
		usual = thinkingMaxOutput
	}
	if t.MaxOutputTokens >= t.window {
		t.MaxOutputTokens = 0 // It would leave no room for input, so the default applies.
	}
	t.maxOutput = cmp.Or(t.MaxOutputTokens, max(min(t.window/4, usual), 1))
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
		a.target.clamped = granted < req.MaxOutputTokens
		a.outputTokens, req.MaxOutputTokens = granted, granted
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

// conclude ends the attempt in one transaction. The tokens are spent by now, so
// it goes on trying while the store is away, and for one heartbeat timeout after
// the activity has ended. An attempt that was superseded still pays for them.
func (a *attempt) conclude(activityCtx context.Context, usage *model.Usage, f func(context.Context, *store.RunTx) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(activityCtx), storeOutageTimeout)
	defer cancel()
	defer context.AfterFunc(activityCtx, func() { time.AfterFunc(a.config.HeartbeatTimeout, cancel) })()

	before := a.state
	for {
		late, err := a.tryToConclude(ctx, usage, f)
		_, ends := errors.AsType[*ending](err)
		switch {
		case err == nil && late:
			return errSuperseded
		case err == nil, late, ends, errors.Is(err, errFinished), errors.Is(err, errForfeited), errors.Is(err, store.ErrNotFound):
			return err
		case !waited(ctx, nil, storeRetryInterval):
			return err
		}
		a.state = before
	}
}

// tryToConclude reports whether the attempt turned out to be superseded.
func (a *attempt) tryToConclude(ctx context.Context, usage *model.Usage, f func(context.Context, *store.RunTx) error) (late bool, err error) {
	err = a.amend(ctx, func(tx *store.RunTx) error {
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
	return late, err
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
		warnings := slices.Concat(reply.Warnings, a.cachePriceWarning(tx.Run.Usage, reply.Usage), a.keepOmissions(tx))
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
		return tx.Warn(ctx, warnings...)
	})
}

// cachePriceWarning tells the user, at a run's first cached read, if the price
// that they set makes it cost as much as fresh input.
func (a *attempt) cachePriceWarning(before model.Usage, usage *model.Usage) []string {
	price := a.target.price()
	if usage == nil || usage.CacheReadTokens == 0 || before.CacheReadTokens > 0 || price.CacheRead != nil || price.Input == 0 {
		return nil
	}
	return []string{"the price of " + a.target.Name + " has no cache_read, so cached input is charged in full and the cost shown may be too high"}
}

// keepOmissions records what had to be left out before the provider took the
// request, so that the rest of the session leaves it out too. It returns a warning.
func (a *attempt) keepOmissions(tx *store.RunTx) []string {
	if a.conversation == nil || a.conversation.leftOut(a.target) == nil {
		return nil
	}
	omissions, what := a.conversation.leftOut(a.target), "some images or files"
	if omissions[0].Whole {
		what = "the messages that the model had not yet answered"
	}
	tx.Run.Omitted = append(tx.Run.Omitted, omissions...)
	return []string{fmt.Sprintf("the conversation goes on without %s, which the provider refused: %s", what, a.state.Rejection)}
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
			if tokens := o.bound.estimate(req); tokens > t.window-t.outputFor(req.MaxOutputTokens) {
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
