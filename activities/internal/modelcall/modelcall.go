// Package modelcall makes a run's calls to models.
//
// Every call goes through call.run in call.go, which does three things:
//
//  1. It prepares the request (request.go), compacting the conversation if it does
//     not fit the model's window (compact.go).
//  2. It reserves budget and sends the request, streaming the text to the event log.
//  3. It stores the reply in the transaction that pays for it (reply.go), or decides
//     what follows a failure (retry.go).
//
// A reply that is stored is never requested again, however often its step is retried.
package modelcall

import (
	"cmp"
	"context"
	"errors"

	"github.com/belay/belay/activities/internal/continuation"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// CallModel is the activity that makes one of a driver's model calls.
func CallModel(ctx context.Context, w *runenv.Worker, a *step.Attempt, in wire.ModelCall) (wire.Reply, error) {
	env, err := w.Bind(ctx, a)
	if err != nil {
		return wire.Reply{}, err
	}
	switch in.Purpose {
	case model.ForControl:
		return callForDriver(ctx, env, a, in)
	case model.ForSummary:
		return wire.Reply{}, compactAll(ctx, env, a)
	}
	c, err := loadCall(ctx, env, a, "")
	if err != nil {
		return wire.Reply{}, err
	}
	if c.state.Done {
		return c.state.Result, nil
	}
	if in.Purpose == model.ForFinishing {
		c.purpose, c.role = model.ForFinishing, env.RoleFor(harness.FinishingRole)
		err = a.Update(ctx, func(tx *store.RunTx) error { return transcript.CloseRound(ctx, tx) })
	} else {
		err = c.prepareAgentCall(ctx)
	}
	if err != nil {
		return wire.Reply{}, err
	}
	if err := c.run(ctx); err != nil {
		return wire.Reply{}, err
	}
	return c.state.Result, nil
}

// Prompt is a call outside the conversation, such as a summary's, a critic's or a
// planner's. It offers no tools, and passes through no controller or middleware.
type Prompt struct {
	// Part tells several calls of one step apart.
	Part    string
	Role    string
	Purpose model.Purpose

	Instructions, Text string
	// Messages, if set, are sent in place of Text.
	Messages []model.Message
	// Finishing lets the call spend the budget's finishing reserve.
	Finishing bool
	// AnswerTokens, if set, is how long the answer may be, not counting thinking.
	AnswerTokens int
	// AdmissionLimit is that of the graph, if a graph makes the call.
	AdmissionLimit int
	// OnText, if set, receives the answer as it streams.
	OnText func(string)
}

// CallOutsideConversation makes a call, or returns the reply that an earlier attempt
// at the step has stored.
func CallOutsideConversation(ctx context.Context, env *runenv.Env, a *step.Attempt, p Prompt) (model.Reply, error) {
	if err := checkMessages(p.Messages); p.Finishing && err != nil {
		return model.Reply{}, step.UserCodeError("the messages of a finishing call", err)
	}
	c, err := loadCall(ctx, env, a, p.Part)
	if err != nil {
		return model.Reply{}, err
	}
	if !c.state.Done {
		c.purpose, c.role, c.prompt = p.Purpose, p.Role, p
		err = c.run(ctx)
	}
	if err == nil && c.state.OutOfBudget {
		err = step.Stop(harness.ReasonBudgetExhausted, "budget exhausted: it ran out while the %s model was thinking", p.Role)
	}
	return model.Reply{Message: c.state.Reply, Stop: c.state.Stop}, err
}

// IsAnswered reports whether the reply to one of the step's calls is stored.
func IsAnswered(ctx context.Context, a *step.Attempt, part string) (bool, error) {
	state, err := store.OrZero(stateRecord(a, part).Get(ctx, a.Store.Reader, a.Run.Key))
	return state.Done, err
}

func callForDriver(ctx context.Context, env *runenv.Env, a *step.Attempt, in wire.ModelCall) (wire.Reply, error) {
	if env.Definition.Driver.Name == drivername.Team {
		recalled, err := continuation.RecallLeader(ctx, a, env.Spec.Continues)
		if err == nil {
			return saveDriverReply(ctx, a, recalled, false)
		} else if !errors.Is(err, store.ErrNotFound) {
			return wire.Reply{}, err
		}
	}
	prompt, err := driverPrompt(ctx, a, in)
	if err != nil {
		return wire.Reply{}, err
	}
	reply, err := CallOutsideConversation(ctx, env, a, prompt)
	if err != nil {
		return wire.Reply{}, err
	}
	return saveDriverReply(ctx, a, reply.Message.Text(), !isPlainAnswer(reply))
}

func driverPrompt(ctx context.Context, a *step.Attempt, in wire.ModelCall) (p Prompt, err error) {
	p = Prompt{Part: "control", Role: cmp.Or(in.Role, harness.MainRole), Purpose: model.ForControl, Instructions: in.Instructions, Finishing: in.Finishing}
	if in.Speakers == nil {
		p.Text, err = a.LoadText(ctx, in.Prompt...)
		return p, err
	}
	for i, speaker := range in.Speakers {
		text, err := a.LoadText(ctx, in.Prompt[i])
		if err != nil {
			return p, err
		}
		// A driver has only the text of the history, so a tool's result has no call to go with.
		if speaker != model.Assistant {
			speaker = model.User
		}
		if text != "" {
			p.Messages = append(p.Messages, model.NewMessage(speaker, text))
		}
	}
	return p, nil
}

// checkMessages reports messages from the application that no provider would take.
func checkMessages(messages []model.Message) error {
	if len(messages) == 0 {
		return errors.New("there is no message")
	}
	return model.CheckPairs(messages)
}

func saveDriverReply(ctx context.Context, a *step.Attempt, reply string, truncated bool) (wire.Reply, error) {
	return step.Once(ctx, a, func(tx *store.RunTx) (wire.Reply, error) {
		text, err := a.SaveText(ctx, tx, step.ReplyText, reply)
		return wire.Reply{Text: text, Truncated: truncated}, err
	})
}

// isPlainAnswer reports whether a reply is complete and calls no tool.
func isPlainAnswer(reply model.Reply) bool {
	return reply.Stop == model.Complete && len(reply.Message.Calls) == 0
}
