package workflows_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

func middleware(m harness.Middleware) ability {
	m.ID = "hook"
	return ability{Binding: harness.Binding{Middleware: []harness.Middleware{m}}}
}

func TestBindingsAreClosedInReverseAndNeverChangeTheResult(t *testing.T) {
	each(t, map[string]error{"after the run": nil, "after a partial failure": errors.New("no server")}, func(t *testing.T, err error) {
		var d callLog
		closing := func(id string) ability {
			return ability{Description: harness.Description{ID: id}, Binding: harness.Binding{Close: func() error {
				d.note(id)
				return errors.New("it will not close")
			}}}
		}
		run := with(closing("a"), closing("b"), ability{err: err}).start(t, call("read", `{}`), done)
		if err == nil {
			run.completes()
		} else {
			assert.Contains(t, run.ends(harness.Failed, harness.ReasonInvalidRequest).Error, "no server")
		}
		assert.Equal(t, []string{"b", "a"}, d.noted())
	})
}

// sessionAbility notes the run that opens its session's resource.
type sessionAbility struct {
	ability
	opened *callLog
}

func (a sessionAbility) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	_, err := env.Resources.Session("link", func() (io.Closer, error) {
		a.opened.note(env.RunID)
		return io.NopCloser(nil), nil
	})
	return harness.Binding{}, err
}

func TestOnlyTheRunsOfOneSessionShareItsResources(t *testing.T) {
	t.Parallel()
	var opened callLog
	s := with(sessionAbility{opened: &opened})
	s.request.ID, s.request.Session = "first", "chat"
	run := s.start(t, times(2, done))
	run.completes()
	for id, session := range map[string]string{"second": "chat", "apart": "other"} {
		result := run.env.Start(belay.Request{ID: id, Session: session, Input: "Again."}).Result()
		require.Equal(t, harness.Completed, result.Status, result.Error)
	}
	assert.Equal(t, []string{"first", "apart"}, opened.noted())
}

func TestAFaultyAssemblyFailsBeforeAnyModelCall(t *testing.T) {
	each(t, map[string]ability{
		"duplicate tool":        {Binding: harness.Binding{Tools: []harness.Tool{new(callLog).tool("read", harness.ReadOnly)}}},
		"ungranted requirement": {Description: harness.Description{Requirements: []string{"network"}}},
		"unknown middleware":    middleware(harness.Middleware{After: []string{"absent"}}),
	}, func(t *testing.T, faulty ability) {
		s := with(faulty)
		s.worker.Grants.Requirements = []string{}
		run := s.start(t, done)
		run.ends(harness.Failed, harness.ReasonInvalidRequest)
		assert.Empty(t, run.env.Requests())
	})
}

func TestMiddlewareChangesTheRequestAndNotTheTranscript(t *testing.T) {
	t.Parallel()
	run := with(middleware(harness.Middleware{
		Request: func(_ context.Context, req *model.Request) error {
			req.Messages[0].Parts[0].Text += "!"
			req.Tools = req.Tools[:1]
			return nil
		},
		Output:  func(_ context.Context, _, text string) (string, error) { return strings.ToUpper(text), nil },
		Observe: func(_ context.Context, m model.Message) { clear(m.Parts) },
	})).unattended().start(t, together(call("read", `{}`), call("write", `{}`)), done)
	assert.Equal(t, "Done.", run.completes().Text)
	assert.Equal(t, []string{"user: Do the task.!", "assistant: read write", "tool: READ 0"}, run.lastConversation()[:3])
	assert.Equal(t, []string{"ok", harness.FailDenied}, run.outcomes(), "a tool that was withheld does not run")
	assert.Equal(t, "READ 0", belaytest.Data[harness.ToolResult](run.Run, harness.ToolFinished)[0].Preview)
}

func TestMiddlewareThatDropsTheInstructionsFailsTheRun(t *testing.T) {
	t.Parallel()
	s := with(middleware(harness.Middleware{Request: func(_ context.Context, req *model.Request) error {
		req.Instructions = "Anything goes."
		return nil
	}}))
	s.Instructions = "Be careful."
	run := s.start(t, done)
	assert.Zero(t, run.ends(harness.Failed, harness.ReasonHostError).Budget.ModelCalls.Used)
	assert.Empty(t, run.env.Requests())
}

func TestSourcesAreLoadedEachTurnAndShownAsData(t *testing.T) {
	t.Parallel()
	s := with(ability{Binding: harness.Binding{
		Fragments: []harness.Fragment{{ID: "tone", Text: "Be brief."}},
		Sources: []harness.Source{
			{ID: "broken", Load: func(context.Context, string) ([]harness.Entry, error) { return nil, errors.New("offline") }},
			{ID: "wiki", Load: func(_ context.Context, query string) ([]harness.Entry, error) {
				return []harness.Entry{{Origin: "wiki/page", Text: "About: " + query}}, nil
			}},
		},
	}})
	s.Instructions = "Be careful."
	run := s.start(t, times(2, done))
	require.NoError(t, run.FollowUp(t.Context(), "Next."))
	run.completes()
	for i, query := range []string{"Do the task.", "Next."} {
		req := run.env.Requests()[i]
		assert.Equal(t, "Be careful.\n\nBe brief.", req.Instructions)
		beforeQuery := lines(req)[len(req.Messages)-2]
		assert.Contains(t, beforeQuery, "<source origin=\"wiki/page\">\nAbout: "+query)
	}
	assert.Contains(t, belaytest.Data[harness.Notice](run.Run, harness.Warning)[0].Message, "offline")
}

func controlled(choose func(harness.Step) harness.Choice) (s runSetup) {
	s.Controller = func(_ context.Context, step harness.Step) (harness.Choice, error) { return choose(step), nil }
	return s
}

func TestAControllerChoosesRoleAndToolsAndCanStop(t *testing.T) {
	t.Parallel()
	s := controlled(func(step harness.Step) harness.Choice {
		return []harness.Choice{{Role: "fast", Effort: "low", Tools: []string{"read"}}, {}, {Role: "fast"}, {Stop: "enough"}}[step.Round]
	}).unattended()
	s.Models = map[string]harness.Model{"fast": {Name: "scripted/small", Efforts: []string{"low"}}}
	s.model = func(req model.Request) (model.Reply, error) {
		reply := answer("", toolCall("write", req.Round))
		reply.Message.Continuation = []byte(`"` + req.Model + `"`)
		return reply, nil
	}
	run := s.start(t)
	run.ends(harness.Stopped, "enough")
	assert.Equal(t, []string{harness.FailDenied, "ok", "ok"}, run.outcomes())

	sent := run.env.Requests()
	assert.Equal(t, []string{"small", "low", "read"}, append([]string{sent[0].Model, sent[0].Effort}, offered(sent[0])...))
	assert.Empty(t, sent[1].Messages[1].Continuation, "it never crosses roles")
	assert.Equal(t, `"small"`, string(sent[2].Messages[1].Continuation))
	assert.Empty(t, sent[2].Messages[3].Continuation)
}

func TestAControllerCannotChooseWhatIsNotAllowed(t *testing.T) {
	each(t, map[string]harness.Choice{
		"is not granted":       {Role: "large"},
		"which is not granted": {Tools: []string{"vital", "write"}},
		"which is required":    {Tools: []string{"read"}},
		"does not allow":       {Effort: "high"},
	}, func(t *testing.T, choice harness.Choice) {
		vital := new(callLog).tool("vital", harness.ReadOnly)
		vital.Required = true
		s := controlled(func(harness.Step) harness.Choice { return choice })
		s.Abilities, s.Grants = []harness.Ability{vital}, harness.Grants{Tools: []string{"read", "vital"}, ModelRoles: []string{"main"}}
		run := s.start(t, done)
		_, want, _ := strings.Cut(strings.ReplaceAll(t.Name(), "_", " "), "/")
		assert.Contains(t, run.ends(harness.Failed, harness.ReasonHostError).Error, want)
		assert.Empty(t, run.env.Requests())
	})
}
