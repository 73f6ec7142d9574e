package graphs

import (
	"context"
	"encoding/json"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

func planning(t *testing.T, planner graph.Planner) belay.WorkerOptions {
	planner.Catalog = []graph.Entry{
		{Tool: "say"}, {Tool: "hold"}, {Tool: "double", Version: 2},
		{Tool: "measure", Output: json.RawMessage(`{"properties": {"letters": {"type": "integer"}}}`)},
	}
	driver, err := planner.Driver()
	require.NoError(t, err)
	return belay.WorkerOptions{Harnesses: []harness.Definition{{ID: "planner", Driver: driver}}}
}

var planRequest = belay.Request{Harness: "planner"}

func TestAFaultyPlanGoesBackToThePlannerBeforeAnyOfItRuns(t *testing.T) {
	t.Parallel()
	plan := func(from string) string {
		return "```json\n" + `{"base": 0, "steps": [{"id": "first", "use": "say@1", "args": {"word": "${1+1}"}},
			{"id": "size", "use": "measure@1", "args": {"word": {"$from": "first.text"}}},
			{"id": "twice", "use": "double@2", "args": {"letters": {"$from": "` + from + `"}}}]}` + "\n```"
	}
	d := newDesk(t, planning(t, graph.Planner{}), script.Script{Control: []script.Reply{
		{When: "is of type string, and this takes integer", Text: plan("size.output.letters")}, {Text: plan("size.text")},
	}})
	result := d.completes(d.Begin(planRequest))
	assert.Equal(t, "12", result.Text)
	assert.Equal(t, []string{"${1+1}"}, d.said(), "a plan carries no code")
	assert.Equal(t, 2, result.Budget.ModelCalls.Used)
}

func TestAnOversizedPlanIsRefusedABoundedNumberOfTimes(t *testing.T) {
	t.Parallel()
	d := newDesk(t, planning(t, graph.Planner{MaxAttempts: 2}), script.Script{Control: []script.Reply{
		{Text: `{"steps": [{"id": "a", "use": "say@1", "args": {"word": "` + strings.Repeat("x", graph.MaxPlanBytes) + `"}}]}`},
	}})
	result := d.Result(d.Begin(planRequest))
	assert.Equal(t, graph.ReasonPlanInvalid, result.Reason)
	assert.Contains(t, result.Error, "the limit is 128000")
	assert.Equal(t, 2, result.Budget.ModelCalls.Used)
	assert.Empty(t, d.said())
}

func step(id, tool, text string, after ...string) graph.Step {
	args, _ := json.Marshal(word{text})
	return graph.Step{ID: id, Use: tool + "@1", Args: args, DependsOn: after}
}

func frame(base int, steps ...graph.Step) string {
	text, _ := json.Marshal(graph.Revision{Base: base, Steps: steps})
	return string(text) + "\n"
}

func TestADeniedPlanDoesNotRun(t *testing.T) {
	t.Parallel()
	d := newDesk(t, planning(t, graph.Planner{Approve: true}), script.Script{Control: []script.Reply{{Text: frame(0, step("a", "say", "a"))}}})
	run := d.Begin(planRequest)
	assert.Contains(t, temporaltest.Data[harness.Request](t, d.Await(run, harness.ApprovalRequested, 1)).Detail, "a: say@1")
	require.NoError(t, run.Deny(d.Ctx, "", "no"))
	assert.Equal(t, harness.ReasonDenied, d.Result(run).Reason)
	assert.Empty(t, d.said())
}

func TestAPlanRunsOnlyOnceItIsApproved(t *testing.T) {
	t.Parallel()
	d := newDesk(t, planning(t, graph.Planner{Approve: true}), script.Script{Control: []script.Reply{{Text: frame(0, step("a", "say", "a"))}}})
	run := d.Begin(planRequest)
	asked := d.Await(run, harness.ApprovalRequested, 1)
	require.NoError(t, run.Approve(d.Ctx, ""))
	assert.Equal(t, 1, d.completes(run).Budget.ModelCalls.Used)
	assert.Greater(t, d.Await(run, harness.PlanRevised, 1).Seq, asked.Seq)
	assert.Equal(t, []string{"a"}, d.said())
}

func TestARunningPlanIsRevisedBySignal(t *testing.T) {
	t.Parallel()
	d := newDesk(t, planning(t, graph.Planner{}), script.Script{Control: []script.Reply{
		{Text: frame(0, step("wait", "hold", "<go>"), step("old", "say", "old", "wait"), step("gone", "say", "gone", "wait"))},
	}})
	run := d.Begin(planRequest)
	d.Await(run, harness.ToolStarted, 1)
	refusal := func(revision graph.Revision) string {
		var rejection *harness.Rejection
		require.ErrorAs(t, run.Revise(d.Ctx, revision), &rejection)
		return rejection.Error()
	}
	assert.Contains(t, refusal(graph.Revision{Base: 1, Steps: []graph.Step{step("wait", "say", "x")}}), "wait is running")

	revision := graph.Revision{Base: 1, Steps: []graph.Step{step("old", "say", "new", "wait"), step("now", "say", "now")}, Remove: []string{"gone"}}
	require.NoError(t, run.Revise(d.Ctx, revision))
	require.NoError(t, run.Revise(d.Ctx, revision), "an identical resend")
	assert.Contains(t, refusal(graph.Revision{Base: 1, Remove: []string{"old"}}), graph.ReasonPlanStale)
	d.Await(run, harness.NodeFinished, 1)

	// This is what a person would type into the Temporal UI.
	require.NoError(t, d.Temporal.SignalWorkflow(d.Ctx, d.Tenant+"/"+run.ID(), "", "revise", json.RawMessage(frame(2, step("ui", "say", "ui")))))
	d.Await(run, harness.NodeFinished, 2)
	close(d.gate("<go>"))
	d.completes(run)
	assert.Equal(t, []string{"now", "ui", "new"}, d.said())
	assert.Len(t, temporaltest.All[harness.PlanRevision](t, d.Events(run), harness.PlanRevised), 3)
}

// narrator is a planner that sends one frame, and the rest when it is let.
type narrator struct {
	model.Provider
	goOn  chan struct{}
	rest  string
	calls atomic.Int32
}

func (n *narrator) Generate(ctx context.Context, _ model.Request, onText func(string)) (model.Reply, error) {
	n.calls.Add(1)
	first := frame(0, step("a", "say", "a"))
	onText(first[:20])
	onText(first[20:])
	select {
	case <-n.goOn:
	case <-ctx.Done():
		return model.Reply{}, ctx.Err()
	}
	if onText(n.rest); !strings.HasSuffix(n.rest, "\n") {
		return model.Reply{}, &model.Error{Kind: model.Transient, Message: "the connection was reset"}
	}
	return model.Reply{Message: model.NewMessage(model.Assistant, first+n.rest), Stop: model.Complete}, nil
}

func TestStreamedFramesRunAsTheyArrive(t *testing.T) {
	t.Parallel()
	second := frame(1, step("b", "say", "b", "a"))
	for name, c := range map[string]struct {
		rest, reason string
		crash        bool
		said         []string
	}{
		"whole":        {second, harness.ReasonAnswered, false, []string{"a", "b"}},
		"broken":       {second[:30], graph.ReasonPlanInterrupted, false, []string{"a"}},
		"worker stops": {second, graph.ReasonPlanInterrupted, true, []string{"a"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			planner := &narrator{Provider: temporaltest.Script(script.Script{})["scripted"], goOn: make(chan struct{}), rest: c.rest}
			options := planning(t, graph.Planner{Stream: true})
			options.Providers = map[string]model.Provider{"scripted": planner}
			d := newDesk(t, options, script.Script{})
			run := d.Begin(planRequest)
			d.Await(run, harness.NodeFinished, 1)
			if c.crash {
				d.Worker.Stop()
				d.StartWorker()
			} else {
				close(planner.goOn)
			}

			result := d.Result(run)
			assert.Equal(t, c.reason, result.Reason, result.Error)
			assert.Contains(t, string(result.Output), `"a":{"ok":true,"text":"a"}`)
			assert.Equal(t, c.said, d.said())
			assert.EqualValues(t, 1, planner.calls.Load())
		})
	}
}
