package turn

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/belay/belay/activities/internal/continuation"
	"github.com/belay/belay/activities/internal/finish"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// The functions in this file are the activities behind the methods of workflows.Run.

// maxHistory bounds how many messages a driver lists at once.
const maxHistory = 100

// TakeInput moves the queued steering messages into the conversation.
func TakeInput(ctx context.Context, _ *runenv.Worker, a *step.Attempt, _ struct{}) ([]wire.Text, error) {
	return step.Once(ctx, a, func(tx *store.RunTx) ([]wire.Text, error) { return transcript.ApplySteering(ctx, a, tx) })
}

// Append adds a driver's message to the conversation.
func Append(ctx context.Context, _ *runenv.Worker, a *step.Attempt, in wire.AppendInput) (struct{}, error) {
	text, err := a.LoadText(ctx, in.Text...)
	if err != nil {
		return struct{}{}, err
	}
	if text == "" || in.Role != model.User && in.Role != model.Assistant {
		return struct{}{}, step.Fail(harness.ReasonHostError, "a driver can append only text, from the user or the assistant")
	}
	return step.Once(ctx, a, func(tx *store.RunTx) (struct{}, error) {
		_, err := transcript.AppendMessage(ctx, tx, model.NewMessage(in.Role, text))
		return struct{}{}, err
	})
}

// History returns references to the last n messages of the conversation.
func History(ctx context.Context, _ *runenv.Worker, a *step.Attempt, n int) (messages []wire.HistoryMessage, _ error) {
	// Entries are read one at a time, because the result of an open call leaves a gap.
	for position := max(a.Run.Length-min(n, maxHistory), 0); position < a.Run.Length; position++ {
		entries, err := a.Store.Entries(ctx, a.Run, position, position+1)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			messages = append(messages, wire.HistoryMessage{Role: entry.Role, Text: a.TextRef(step.EntryRef(position), entry.Text())})
		}
	}
	return messages, nil
}

// Budget returns what the run's tree has spent, and its limits.
func Budget(ctx context.Context, _ *runenv.Worker, a *step.Attempt, _ struct{}) (budgets.Snapshot, error) {
	account, err := a.Store.Ledger(ctx, a.Run.Key)
	return account.Snapshot(), err
}

// Read returns stored text to the workflow, which puts it in Temporal's history.
func Read(ctx context.Context, _ *runenv.Worker, a *step.Attempt, t wire.Text) (string, error) {
	// A driver's options are part of the harness, so they are not private.
	if a.Private() && !step.SavedAs(t, step.OptionsText) {
		return "", step.Fail(harness.ReasonHostError, "the driver reads a text into Temporal's history, which private mode forbids: "+
			"use another driver, or a payload codec in place of private mode")
	}
	text, err := a.LoadText(ctx, t)
	if len(text) > harness.MaxInputBytes {
		return "", step.Fail(harness.ReasonHostError, "the driver reads %d bytes; the limit is %d", len(text), harness.MaxInputBytes)
	}
	return text, err
}

// Ask puts a driver's question to the user, and returns the reply.
func Ask(ctx context.Context, _ *runenv.Worker, a *step.Attempt, in wire.Question) (wire.Asked, error) {
	text, err := a.LoadText(ctx, in.Text...)
	if err != nil {
		return wire.Asked{}, err
	}
	question := harness.Question{Text: text, Choices: in.Choices}
	if err := question.Validate(); err != nil {
		return wire.Asked{}, step.UserCodeError("the driver's question", err)
	}
	reply, err := step.Ask(ctx, a, question)
	if err != nil {
		return wire.Asked{}, err
	}
	return step.Once(ctx, a, func(tx *store.RunTx) (wire.Asked, error) {
		text, err := a.SaveText(ctx, tx, "reply", reply)
		return wire.Asked{Text: text, Choice: slices.Index(in.Choices, reply)}, err
	})
}

// StartChild stores a subagent for the driver to run as a child workflow.
func StartChild(ctx context.Context, w *runenv.Worker, a *step.Attempt, in wire.Child) (runid.Key, error) {
	env, err := w.Bind(ctx, a)
	if err != nil {
		return "", err
	}
	prompt, err := a.LoadText(ctx, in.Prompt...)
	if err != nil {
		return "", err
	}
	spec, err := env.SubagentSpec(harness.Task{Prompt: prompt, Harness: in.Harness, Instructions: in.Instructions, Grants: in.Grants})
	if err != nil {
		return "", step.UserCodeError("the driver's child", err)
	}
	name := cmp.Or(in.Name, "child-"+a.Step)
	if !runid.Valid(name) {
		return "", step.Fail(harness.ReasonHostError, "the driver named a child %q: a name is %s", name, runid.Rule)
	}
	return step.Once(ctx, a, func(tx *store.RunTx) (runid.Key, error) {
		key, err := continuation.CreateAgent(ctx, tx, name, spec)
		if errors.Is(err, store.ErrExists) {
			return "", step.Fail(harness.ReasonHostError, "the driver named two children %q", name)
		}
		return key, err
	})
}

// JoinChild returns how a child ended, once its workflow has closed.
func JoinChild(ctx context.Context, w *runenv.Worker, a *step.Attempt, key runid.Key) (wire.Outcome, error) {
	return step.Once(ctx, a, func(tx *store.RunTx) (wire.Outcome, error) {
		result, err := finish.ChildResult(ctx, w, tx, key)
		if err != nil {
			return wire.Outcome{}, err
		}
		outcome, err := a.SaveEnding(ctx, tx, step.EndingOf(result))
		if err != nil {
			return wire.Outcome{}, err
		}
		outcome.Text, err = a.SaveText(ctx, tx, "answer", result.Text)
		return *outcome, err
	})
}
