// Package toolcall runs tool calls. Every call takes the same path, [Dispatch], whether
// a model, a driver, a graph node or a completion policy has made it:
//
//  1. authorize.go checks the tool, its arguments, the run's grants and the policies,
//     and approval.go asks a person if a policy says so.
//  2. run.go charges the budget and runs the tool. A tool that is not read-only runs
//     through the effect journal, so that it never runs twice, and between two checkpoints.
//  3. result.go filters the output and stores it.
//
// An attempt takes a call as far as it can. If the call has to wait for a person, a subagent,
// a time (sleep.go) or another worker (remote.go), a later attempt finds its progress in the
// store and goes on from there.
package toolcall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/activities/internal/changes"
	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// CallTool is the activity that dispatches a call of the model's or of the driver's.
func CallTool(ctx context.Context, w *runenv.Worker, a *step.Attempt, in wire.ToolCall) (wire.ToolResult, error) {
	draft := Stored(in.ID)
	if in.ID == "" {
		args, err := a.LoadText(ctx, in.Arguments)
		if err != nil {
			return wire.ToolResult{}, err
		}
		draft = New(a, "tool", in.Tool, json.RawMessage(args))
	}
	done, err := Dispatch(ctx, w, a, draft, Node{})
	if err != nil {
		return wire.ToolResult{}, err
	}
	return *done.Result, nil
}

// New drafts a call that no model has made. The part tells the calls of one step apart.
func New(a *step.Attempt, part, tool string, args json.RawMessage) store.Call {
	if len(args) == 0 {
		args = json.RawMessage("{}")
	}
	return store.Call{ToolCall: transcript.Storable(model.ToolCall{ID: a.StableID(part), Name: tool, Arguments: args})}
}

// Stored refers to a call that is in the store already.
func Stored(id string) store.Call { return store.Call{ToolCall: model.ToolCall{ID: id}} }

// Node is what a graph's node adds to a call. It is zero for any other call.
type Node struct {
	// InGraph is always set. A graph's tools were checked before it started, so a worker that
	// lacks one must leave the call to another.
	InGraph bool
	// AdmissionLimit applies unless the run's settings have a limit of their own.
	AdmissionLimit int
	// Timeout, if set, limits the call in place of the tool's own timeout.
	Timeout time.Duration
	// Function, if set, is called in place of one of the run's tools.
	Function *harness.Tool
}

// call is one attempt at one tool call.
type call struct {
	store.Call
	env     *runenv.Env
	attempt *step.Attempt
	node    Node

	// These are set while the call is checked.
	tool   binding.Tool
	intent harness.Intent
	event  harness.ToolStart
	// checked is false if the call was found interrupted, and so was not checked.
	checked bool
	// guidance is what the run's sources have about the call's paths.
	guidance []harness.Entry
	// recorder takes the checkpoints around an effect. It is set when the first may be needed.
	recorder *changes.Recorder

	// message is the result as the model sees it, if this attempt has recorded it.
	message *model.Message
	// decision is that of the policies, once the call has been authorized.
	decision approvals.Decision
}

// Dispatch is the one path by which any tool runs. It stores the call if it is new, and
// returns it with its result.
func Dispatch(ctx context.Context, w *runenv.Worker, a *step.Attempt, draft store.Call, node Node) (store.Call, error) {
	stored, err := loadOrStore(ctx, a, draft)
	if err != nil || stored.Result != nil {
		return stored, err
	}
	env, err := w.BindAtWorkspace(ctx, a)
	if err != nil {
		return stored, err
	}
	node.AdmissionLimit = cmp.Or(env.Spec.AdmissionLimit, node.AdmissionLimit)
	c := &call{Call: stored, env: env, attempt: a, node: node}
	err = c.advance(ctx)
	if refused, ok := errors.AsType[*refusal](err); ok {
		err = c.recordRefusal(ctx, refused)
	}
	if err == nil && c.message != nil {
		env.Observe(ctx, *c.message)
	}
	return c.Call, err
}

func loadOrStore(ctx context.Context, a *step.Attempt, draft store.Call) (store.Call, error) {
	stored, err := a.Store.Call(ctx, a.Run.Key, draft.ID)
	isNew := draft.Arguments != nil
	switch {
	case errors.Is(err, store.ErrNotFound) && isNew:
		return draft, a.Update(ctx, func(tx *store.RunTx) error {
			if _, err := tx.Call(ctx, a.Run.Key, draft.ID); !errors.Is(err, store.ErrNotFound) {
				return cmp.Or(err, step.ErrSuperseded)
			}
			return tx.PutCall(ctx, draft)
		})
	case errors.Is(err, store.ErrNotFound):
		return stored, step.Fail(harness.ReasonHostError, "the driver dispatched the call %q, which the model never made", draft.ID)
	case err == nil && isNew && step.CallHash(a.Run, draft) != step.CallHash(a.Run, stored.AsMade()):
		return stored, step.Fail(harness.ReasonHostError, "the call to %s was made again with the same idempotency key and other arguments", stored.Name)
	}
	return stored, err
}

// advance runs the tool, unless it has run. If the tool has delegated its result to the
// user, a subagent or a timer, advance then waits for them.
func (c *call) advance(ctx context.Context) error {
	if c.Delegated == nil {
		if err := c.execute(ctx); err != nil {
			return err
		}
	}
	if c.Result != nil {
		return nil
	}
	if question := c.Delegated.Question; question != nil {
		answer, err := step.AskForCall(ctx, c.attempt, c.Call, *question)
		if err != nil {
			return err
		}
		return c.attempt.Update(ctx, func(tx *store.RunTx) error { return c.record(ctx, tx, harness.Output{Text: answer}, false) })
	}
	if task := c.Delegated.Task; task != nil {
		return c.awaitSubagent(ctx, *task)
	}
	return c.sleep(ctx, c.Delegated.WaitUntil)
}

// execute checks the call and runs its tool.
func (c *call) execute(ctx context.Context) error {
	a := c.attempt
	effect, err := store.OrZero(a.Store.Effect(ctx, step.EffectKey(a.Run, c.ID)))
	if err != nil {
		return err
	}
	if effect.State == store.Unknown {
		return c.resolveUnknown(ctx)
	}
	var known bool
	c.recorder = nil
	c.tool, known = c.env.Tool(c.Name)
	if c.node.Function != nil {
		c.tool, known = binding.Tool{Tool: *c.node.Function}, true
	}
	if err := c.awaitAbleWorker(ctx, known); err != nil {
		return err
	}
	// A call that may already have happened can no longer be refused, only reconciled.
	c.checked = effect.State != store.Executing
	if !c.checked {
		c.tool.Repeatable = c.tool.Repeatable && c.mayRepeat(ctx)
	} else if err = c.check(ctx, known); err != nil {
		step.LeaveQueue(ctx, a, c.node.AdmissionLimit)
	}
	if err == nil {
		err = c.runInSlot(ctx)
	}
	if errors.Is(err, errUnchecked) {
		return c.execute(ctx)
	}
	return err
}

// errUnchecked means that a call must be checked like a new one before it runs. For example,
// an interrupted call has turned out not to have happened, and the rules may have changed.
var errUnchecked = errors.New("the call has not been checked")

// runInSlot runs the tool once the admission limit lets it.
func (c *call) runInSlot(ctx context.Context) error {
	release, err := step.AcquireSlot(ctx, c.attempt, c.node.AdmissionLimit)
	if err != nil {
		return err
	}
	defer release()
	if c.tool.Class == harness.ReadOnly {
		return c.runReadOnly(ctx)
	}
	return c.runEffect(ctx)
}

// reload brings the call up to date with whatever other attempts have done.
func (c *call) reload(ctx context.Context, r store.Reader) (err error) {
	c.Call, err = r.Call(ctx, c.attempt.Run.Key, c.ID)
	return err
}

// awaitSubagent has the workflow run a subagent, and makes its answer the call's result.
func (c *call) awaitSubagent(ctx context.Context, task harness.Task) error {
	a := c.attempt
	spec, err := c.env.SubagentSpec(task)
	if err != nil {
		return refuse(harness.FailDenied, "The task was not started: "+err.Error()+".", "Do it yourself.")
	}
	spec.AdmissionLimit, spec.Timeout = c.node.AdmissionLimit, c.node.Timeout
	name := runenv.SubagentName(c.ID)
	child, launchedBy := a.Run.Key.Child(name), store.Record[step.AttemptID]("launch/"+name)

	var result harness.Result
	err = a.Update(ctx, func(tx *store.RunTx) error {
		launcher, err := launchedBy.Get(ctx, tx.Reader, a.Run.Key)
		switch {
		case errors.Is(err, store.ErrNotFound):
			if _, err := tx.CreateChild(ctx, name, spec); err != nil {
				return err
			}
			return launchedBy.Put(ctx, tx.Tx, a.Run.Key, a.ID)
		case err == nil && launcher.Resume < a.ID.Resume:
			// The step has been resumed since, so the workflow has waited for the child.
			result, err = finish.ChildResult(ctx, c.env.Worker, tx, child)
		}
		return err
	})
	switch {
	case errors.Is(err, runid.ErrTooLong):
		return refuse(harness.FailDenied, "The task was not started: subagents cannot be nested any deeper in this run.", "Do it yourself.")
	case err != nil:
		return err
	case result.Status == "":
		return &wire.Wait{Child: child}
	case result.Reason == harness.ReasonInputTimeout:
		return step.EndingOf(result) // An unanswered question ends the whole tree of runs.
	}

	out := harness.Output{Text: result.Text}
	if result.Status != harness.Completed {
		out.Failure = &harness.Failure{Kind: result.Reason, Message: fmt.Sprintf("The subagent %s: %s", result.Status, result.Error)}
	}
	if done := result.Changes; done != nil && done.Branch != "" {
		out.Text += fmt.Sprintf("\n\n[The subagent's work is not in your workspace. It is on the git branch %s, and changes %s.]",
			done.Branch, english.Plural(done.Files, "file", ""))
	}
	out = filterOutput(ctx, c.env, c.Call, out)
	return a.Update(ctx, func(tx *store.RunTx) error { return c.record(ctx, tx, out, result.Reason == harness.ReasonDenied) })
}
