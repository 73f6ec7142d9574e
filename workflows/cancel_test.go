package workflows_test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

func TestWorkThatADriverCancelsLeavesNoRequestOpen(t *testing.T) {
	each(t, map[string]func(*workflows.Run) error{
		"a call of its own": func(run *workflows.Run) error {
			_, err := run.CallTool("write", text{})
			return err
		},
		"a call of the model's": func(run *workflows.Run) error {
			reply, err := run.CallModel()
			if err == nil {
				_, err = run.Dispatch(reply.Calls...)
			}
			return err
		},
		"a child": func(run *workflows.Run) error {
			_, err := run.RunChild(workflows.Child{Prompt: []text{run.Task()}})
			return err
		},
	}, func(t *testing.T, work func(*workflows.Run) error) {
		run := runSetup{}.driven(func(run *workflows.Run) (text, error) {
			run.Go(func(run *workflows.Run) error {
				run.Go(work)
				_, err := run.Ask(literal("Give up?"))
				return errors.Join(err, errors.New("it gave up"))
			})
			_ = run.Wait()
			return run.Ask(literal("What now?"))
		}).start(t, call("write", `{}`))
		run.approvalAndQuestion()
		require.NoError(t, run.Reply(t.Context(), "", "Yes."))
		run.question("What now?")
		assert.Len(t, run.info().Pending, 1)
		assert.Equal(t, []string{harness.FailNotStarted}, run.outcomes())
		require.NoError(t, run.Reply(t.Context(), "", "Nothing."))
		run.completes()
	})
}

func TestAQuestionThatADriverCancelsMakesWayForTheNext(t *testing.T) {
	t.Parallel()
	run := runSetup{}.driven(func(run *workflows.Run) (text, error) {
		run.Go(func(run *workflows.Run) error {
			run.Go(func(run *workflows.Run) error {
				_, err := run.Ask(literal("Still there?"))
				return err
			})
			_, err := run.CallTool("write", text{})
			return errors.Join(err, errors.New("it gave up"))
		})
		_ = run.Wait()
		return run.Ask(literal("What now?"))
	}).start(t)
	run.approvalAndQuestion()
	require.NoError(t, run.Deny(t.Context(), "", ""))
	run.question("What now?")
	require.NoError(t, run.Reply(t.Context(), "", "Nothing."))
	assert.Equal(t, "Nothing.", run.completes().Text)
}

// approvalAndQuestion lets the run go on until one of each is open.
func (s *testRun) approvalAndQuestion() {
	s.Await(harness.ApprovalRequested)
	if len(s.info().Pending) < 2 {
		s.Await(harness.InputRequested)
	}
}

// question lets the run go on until it asks this.
func (s *testRun) question(text string) {
	for asked := ""; asked != text; {
		asked = s.request(harness.InputRequested).Question.Text
	}
}

func TestAQueuedQuestionHasOneInputTimeoutFromWhenItIsAsked(t *testing.T) {
	t.Parallel()
	// Both calls are under way before either asks.
	var started sync.WaitGroup
	started.Add(2)
	s := with(harness.NewTool("ask", "A tool.", harness.ReadOnly, func(context.Context, numbered) (harness.Output, error) {
		started.Done()
		started.Wait()
		return harness.Output{Question: &harness.Question{Text: "Well?"}}, nil
	}))
	s.request.InputTimeout = time.Hour
	run := s.start(t, together(call("ask", `{}`), call("ask", `{}`)))
	run.Await(harness.InputRequested)
	run.Skip(10 * time.Minute)
	require.NoError(t, run.Reply(t.Context(), "", "Yes."))
	run.Await(harness.InputRequested)
	run.Skip(55 * time.Minute)
	assert.Equal(t, harness.AwaitingInput, run.info().Status)
	run.Skip(5 * time.Minute)
	run.ends(harness.Cancelled, harness.ReasonInputTimeout)
}

func TestAChildsUnansweredQuestionCancelsTheRunWhateverItsDriverDoes(t *testing.T) {
	t.Parallel()
	s := with(agent.RequestInput{}).driven(func(run *workflows.Run) (text, error) {
		_, _ = run.RunChild(workflows.Child{Prompt: []text{literal("Small job.")}})
		return run.Ask(literal("What now?"))
	})
	s.script.Conversations = []script.Conversation{{When: "Small job.", Replies: []script.Reply{question}}}
	s.request.InputTimeout = time.Hour
	run := s.start(t)
	run.Await(harness.InputRequested)
	run.Skip(time.Hour)
	run.ends(harness.Cancelled, harness.ReasonInputTimeout)
}
