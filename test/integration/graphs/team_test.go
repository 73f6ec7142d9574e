package graphs

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

func teamOf(t *testing.T, mode graph.TeamMode) belay.WorkerOptions {
	driver, err := graph.Team{Mode: mode, MaxRounds: 2, Members: []graph.Member{{Name: "ann"}, {Name: "bo"}}}.Driver()
	require.NoError(t, err)
	return belay.WorkerOptions{Harnesses: []harness.Definition{{ID: "team", Driver: driver}}}
}

func TestTeamsWorkInTheirModes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode           graph.TeamMode
		leader         []script.Reply
		reason, answer string
		children       []string
	}{
		"route, after a mistake": {graph.Route, []script.Reply{
			{When: "not among ann, bo", Text: `{"delegate": [{"member": "Bo"}]}`}, {Text: `{"delegate": [{"member": "cy"}]}`},
		}, harness.ReasonAnswered, "draft", []string{"bo.1"}},
		"coordinate": {graph.Coordinate, []script.Reply{
			{When: "Report of bo in round 1:\ncounted", Text: `{"answer": "done"}`},
			{Text: `{"delegate": [{"member": "ann", "task": "Write."}, {"member": "bo", "task": "Count."}]}`},
		}, harness.ReasonAnswered, "done", []string{"ann.1", "bo.1"}},
		"coordinate without end": {graph.Coordinate, []script.Reply{{Text: `{"delegate": [{"member": "ann", "task": "Write."}]}`}},
			"team_round_limit", "", []string{"ann.1", "ann.2"}},
		"broadcast": {graph.Broadcast, []script.Reply{{When: "Report of bo in round 1:\ndraft", Text: "merged"}},
			harness.ReasonAnswered, "merged", []string{"ann.1", "bo.1"}},
		"collaborate": {graph.Collaborate, []script.Reply{{When: "Report of ann in round 2:\nimproved", Text: "merged"}},
			harness.ReasonAnswered, "merged", []string{"ann.1", "bo.1", "ann.2", "bo.2"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t, teamOf(t, c.mode), script.Script{
				Control: c.leader, Replies: []script.Reply{{Text: "draft"}},
				Conversations: []script.Conversation{
					{When: "Count.", Replies: []script.Reply{{Text: "counted"}}},
					{When: "Report of bo in round 1:\ndraft", Replies: []script.Reply{{Text: "improved"}}},
				},
			})
			run := d.Begin(belay.Request{Harness: "team"})
			result := d.Result(run)
			assert.Equal(t, c.reason, result.Reason, result.Error)
			assert.Equal(t, c.answer, result.Text)
			var children []string
			for _, event := range d.Events(run) {
				if name, ok := strings.CutPrefix(event.RunID, run.ID()+"/"); ok && event.Type == harness.RunStarted {
					children = append(children, name)
				}
			}
			assert.ElementsMatch(t, c.children, children)
		})
	}
}

func TestATeamThatFailsWaitsForEveryStartedMember(t *testing.T) {
	t.Parallel()
	d := newDesk(t, teamOf(t, graph.Coordinate), script.Script{
		Control: []script.Reply{{Text: `{"delegate": [{"member": "ann", "task": "Break."}, {"member": "bo", "task": "Wait."}]}`}},
		Conversations: []script.Conversation{
			{When: "Break.", Replies: []script.Reply{{Error: &script.Failure{Message: "no credit"}}}},
			{When: "Wait.", Replies: []script.Reply{{ToolCalls: []script.Call{{Name: "hold", Arguments: map[string]any{"word": "go"}}}}, {Text: "ok"}}},
		},
	})
	run := d.Begin(belay.Request{Harness: "team"})
	d.Await(run, harness.RunFinished, 1)
	close(d.gate("go"))
	var ends []harness.Status
	for _, result := range temporaltest.All[harness.Result](t, d.Events(run), harness.RunFinished) {
		ends = append(ends, result.Status)
	}
	assert.Equal(t, []harness.Status{harness.Failed, harness.Completed, harness.Failed}, ends)
	assert.Contains(t, d.Result(run).Error, "no credit")
}

func TestMembersShareTheRunsPolicyBudgetIdentityAndCancellation(t *testing.T) {
	t.Parallel()
	options := teamOf(t, graph.Broadcast)
	users := make(chan string, 100)
	options.Harnesses[0].Policies = []approvals.Policy{approvals.PolicyFunc(func(_ context.Context, call approvals.Call) (approvals.Decision, error) {
		users <- call.Tenant + " " + call.User
		return approvals.Decision{Action: approvals.Ask}, nil
	})}
	d := newDesk(t, options, script.Script{Replies: []script.Reply{{ToolCalls: []script.Call{{Name: "say", Arguments: map[string]any{"word": "x"}}}}}})
	run, err := d.As(d.Tenant, "ada").Start(d.Ctx, belay.Request{Harness: "team", Model: temporaltest.Scripted, Input: "Go."})
	require.NoError(t, err)
	d.Await(run, harness.ApprovalRequested, 2)
	assert.Equal(t, d.Tenant+" ada", <-users)
	require.NoError(t, run.Cancel(d.Ctx))

	result := d.Result(run)
	assert.Equal(t, harness.Cancelled, result.Status)
	assert.Equal(t, 2, result.Budget.ModelCalls.Used)
	assert.Empty(t, d.said())
	d.leavesNothingOpen(run)
}
