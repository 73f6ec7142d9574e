package turn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/belay/belay/activities/internal/modelcall"
	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/toolcall"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// loadOrJudge returns the completion policies' verdict on an answer. It stores the verdict,
// so that a later attempt at the step does not judge the answer again.
func loadOrJudge(ctx context.Context, env *runenv.Env, a *step.Attempt, answer wire.Text) (harness.Verdict, error) {
	if len(env.Definition.Completion) == 0 {
		return harness.Verdict{Action: harness.Accept}, nil
	}
	record := step.Record[harness.Verdict](a, "verdict")
	verdict, err := record.Get(ctx, a.Store.Reader, a.Run.Key)
	if !errors.Is(err, store.ErrNotFound) {
		return verdict, err
	}
	if verdict, err = judge(ctx, env, a, answer); err != nil {
		return verdict, err
	}
	return verdict, a.Update(ctx, func(tx *store.RunTx) error {
		if _, err := record.Get(ctx, tx.Reader, a.Run.Key); !errors.Is(err, store.ErrNotFound) {
			return cmp.Or(err, step.ErrSuperseded)
		}
		if err := store.OutputRecord.Put(ctx, tx.Tx, a.Run.Key, verdict.Output); err != nil {
			return err
		}
		if err := tx.Emit(ctx, harness.CompletionDecided, verdict); err != nil {
			return err
		}
		return record.Put(ctx, tx.Tx, a.Run.Key, verdict)
	})
}

// judge asks each completion policy in order, until one does not accept the answer.
func judge(ctx context.Context, env *runenv.Env, a *step.Attempt, answer wire.Text) (verdict harness.Verdict, err error) {
	turn, err := store.TurnRecord(a.Run.Turn).Get(ctx, a.Store.Reader, a.Run.Key)
	if err != nil {
		return verdict, err
	}
	candidate := harness.Candidate{Identity: a.Run.Identity, RunID: a.Run.Key.RunID(), Request: turn.Request}
	if candidate.Answer, err = a.LoadText(ctx, answer); err != nil {
		return verdict, err
	}

	var output json.RawMessage
	for i, policy := range env.Definition.Completion {
		services := &completionServices{env: env, attempt: a, policy: i}
		candidate.CallModel, candidate.CallFinishingModel, candidate.CallTool = services.callModel, services.callFinishingModel, services.callTool
		ctx, span := env.Worker.Telemetry.UserCode(ctx, a.Run, "completion")
		err = span.Do(func() (err error) {
			verdict, err = policy.Judge(ctx, candidate)
			return err
		})
		switch {
		case services.err != nil:
			// A wait or a retry must reach the workflow, even if the policy has swallowed it.
			return verdict, services.err
		case err != nil:
			return verdict, step.UserCodeError("a completion policy", err)
		}
		if err := verdict.Validate(); err != nil {
			return verdict, step.Fail(harness.ReasonInvalidCompletion, "%v", err)
		}
		if verdict.Action != harness.Accept {
			verdict.Output = nil
			return verdict, nil
		}
		if verdict.Output != nil {
			output = verdict.Output
		}
	}
	verdict.Output = output
	return verdict, nil
}

// completionServices makes the model and tool calls of one completion policy. It numbers
// them, so that a policy that runs again gets the results that it got before.
type completionServices struct {
	env     *runenv.Env
	attempt *step.Attempt
	policy  int

	mu    sync.Mutex
	calls int
	// err is the first error. Every later call returns it too.
	err error
}

func (s *completionServices) serve(f func(part string) error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.calls++
		s.err = f(fmt.Sprintf("judge/%d/%d", s.policy, s.calls))
	}
	return s.err
}

func (s *completionServices) callModel(ctx context.Context, role, instructions, text string) (model.Reply, error) {
	return s.ask(ctx, modelcall.Prompt{Role: role, Instructions: instructions, Text: text})
}

func (s *completionServices) callFinishingModel(ctx context.Context, role, instructions string, messages []model.Message) (model.Reply, error) {
	return s.ask(ctx, modelcall.Prompt{Role: role, Instructions: instructions, Messages: messages, Finishing: true})
}

func (s *completionServices) ask(ctx context.Context, prompt modelcall.Prompt) (reply model.Reply, err error) {
	err = s.serve(func(part string) (err error) {
		prompt.Part, prompt.Purpose = part, model.ForControl
		reply, err = modelcall.CallOutsideConversation(ctx, s.env, s.attempt, prompt)
		return err
	})
	return reply, err
}

func (s *completionServices) callTool(ctx context.Context, name string, args json.RawMessage) (out harness.Output, err error) {
	err = s.serve(func(part string) error {
		draft := toolcall.New(s.attempt, part, name, args)
		draft.ByCompletionPolicy = true
		call, err := toolcall.Dispatch(ctx, s.env.Worker, s.attempt, draft, toolcall.Node{})
		if err == nil {
			out = *call.Output
		}
		return err
	})
	return out, err
}
