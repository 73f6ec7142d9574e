package compat

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakegmail"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
	"github.com/belay/belay/watch/webhook"
	"github.com/belay/belay/workflows"
)

// longOutput is more than a model is shown at once, so it becomes an artifact.
var longOutput = strings.Repeat("line\n", 400)

func call(name string, arguments map[string]any) script.Reply {
	return script.Reply{ToolCalls: []script.Call{{Name: name, Arguments: arguments}}}
}

var replies = script.Script{
	Replies: []script.Reply{
		call("send", nil),
		call("request_input", map[string]any{"question": "Which one?"}),
		call("task", map[string]any{"prompt": "Assist."}),
		{ToolCalls: []script.Call{{Name: "look"}, {Name: "look"}}},
		{Text: "First answer."}, {Text: "Second answer."}, {Text: "Third answer."},
	},
	Conversations: []script.Conversation{{When: "Assist.", Replies: []script.Reply{{Text: "Assisted."}}}},
	Control: []script.Reply{
		{When: "look@1", Text: `{"base": 0, "steps": [{"id": "one", "use": "look@1", "args": {}}]}`},
		{Text: "A synthesis."},
	},
}

const everyNode = `
state: {n: 0}
nodes:
  - {id: a, tool: look}
  - {id: b, agent: {prompt: Assist.}}
  - {id: joined, depends_on: [a, b], join: any, set: {done: "true"}}
  - {id: skipped, when: "false", set: {never: "true"}}
  - {id: nested, sequence: [{id: inner, tool: look}]}
  - {id: loop, repeat: {while: "state.n < 2", max_iterations: 2, nodes: [{id: add, set: {n: "state.n + 1"}}]}}
  - {id: planned, plan: {goal: Look., catalog: [{tool: look}]}}
`

func workerOptions() belay.WorkerOptions {
	desk := harness.Definition{
		ID: "desk", Root: "/", Context: harness.ContextPolicy{MaxMessages: 9, MaxToolOutput: 600},
		Abilities: []harness.Ability{
			agent.RequestInput{}, agent.Subagents{},
			harness.NewTool("look", "Look.", harness.ReadOnly, func(context.Context, struct{}) (string, error) { return longOutput, nil }),
			harness.NewTool("send", "Send.", harness.Network, func(context.Context, struct{}) (string, error) { return "sent", nil }),
		},
	}
	team := desk
	team.ID, team.Driver = "team", harness.Driver{Name: "team", Options: []byte(`{"mode": "broadcast", "members": [{"name": "one"}, {"name": "two"}]}`)}
	var fetches atomic.Int32
	away := harness.Definition{ID: "away", Root: "/", Abilities: []harness.Ability{
		harness.NewTool("fetch", "Fetch.", harness.ReadOnly, func(context.Context, struct{}) (string, error) {
			if fetches.Add(1) <= 5 {
				return "", harness.ErrUnavailable
			}
			return "fetched", nil
		}),
	}}
	patient := harness.Definition{ID: "patient", Root: "/", Abilities: []harness.Ability{
		agent.Wait{}, harness.NewRemoteTool[struct{}]("remote", "Ask another team.", harness.Network, harness.Remote{Activity: "Refuse", TaskQueue: "another-team"}),
	}}
	return belay.WorkerOptions{Harnesses: []harness.Definition{desk, team, away, patient}, Providers: temporaltest.Script(replies), MaxHistoryEvents: 50}
}

// live does a little of everything, as one user of a tenant.
func live(t *testing.T, database, tenant string) *temporaltest.Rig {
	// A fixed folder, since the store keeps its path.
	secrets := filepath.Join("/tmp", "belay-watch")
	require.NoError(t, os.MkdirAll(secrets, 0o700))
	t.Cleanup(func() { _ = os.RemoveAll(secrets) })
	mailbox, hook := fakegmail.New(t), mailtest.NewHook(t)
	t.Setenv("GMAIL_BASE_URL", mailbox.URL)

	options := workerOptions()
	options.Watches.Access.Folders, options.Retention = []string{secrets}, 24*time.Hour
	options.StateDir = filepath.Join(secrets, "state")
	r := temporaltest.NewOn(t, database, options)
	r.Client = r.As(tenant, "owner")

	talk := r.Begin(belay.Request{ID: "talk", Harness: "desk", Timeout: time.Hour, ActiveTimeout: time.Hour})
	r.Await(talk, harness.ApprovalRequested, 1)
	require.NoError(t, talk.Steer(r.Ctx, "Be brief."))
	require.NoError(t, talk.FollowUp(r.Ctx, "And then?"))
	require.NoError(t, talk.Approve(r.Ctx, ""))
	r.Await(talk, harness.InputRequested, 1)
	require.NoError(t, talk.Reply(r.Ctx, "", "That one."))
	require.Equal(t, "Second answer.", r.Result(talk).Text)

	cancelled := r.Begin(belay.Request{ID: "cancelled", Harness: "desk"})
	r.Await(cancelled, harness.ApprovalRequested, 1)
	require.NoError(t, cancelled.Cancel(r.Ctx))
	require.Equal(t, harness.Cancelled, r.Result(cancelled).Status)
	require.Equal(t, harness.ReasonDeadlineExceeded, r.Result(r.Begin(belay.Request{ID: "late", Harness: "desk", Timeout: 2 * time.Second})).Reason)
	r.Await(r.Begin(belay.Request{ID: "waiting", Harness: "desk"}), harness.ApprovalRequested, 1)

	g, err := graph.Parse("graph.yaml", []byte(everyNode))
	require.NoError(t, err)
	for _, req := range []belay.Request{{ID: "graph", Harness: "desk", Graph: &g}, {ID: "team", Harness: "team", Input: "Assist."}} {
		result := r.Result(r.Begin(req))
		require.Equal(t, harness.Completed, result.Status, result.Error)
	}

	paused := r.Begin(belay.Request{ID: "paused", Harness: "away", Graph: &graph.Graph{Nodes: []graph.Node{{ID: "a", Tool: "fetch"}, {ID: "b", Tool: "fetch"}}}})
	r.Await(paused, harness.RunPaused, 1)
	require.NoError(t, paused.Resume(r.Ctx))
	require.Equal(t, harness.Completed, r.Result(paused).Status)

	repository := filepath.Join(secrets, "repository")
	testenv.Repository(t, repository)
	attempts := r.Begin(belay.Request{ID: "attempts", Harness: "desk", Input: "Assist.", Workspace: repository, Attempts: 2})
	require.Len(t, r.Result(attempts).Attempts, 2)
	_, err = attempts.Discard(r.Ctx)
	require.NoError(t, err)

	w, err := r.AddWatch(r.Ctx, watch.Definition{
		ID: "inbox", Root: secrets, Rules: watch.Rules{PollInterval: time.Hour}, Notify: webhook.Destination{URL: hook.URL},
		Source: gmail.Source{Mailbox: fakegmail.Mailbox, TokenFile: mailbox.WriteToken(t, secrets)},
	})
	require.NoError(t, err)
	mailbox.Add(fakegmail.Mail{Subject: "Hello"})
	_, err = w.Poll(r.Ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"Hello"}, hook.Subjects())

	compose(t, r, tenant)
	return r
}

const everyWait = `
nodes:
  - {id: wait, tool: wait, args: {seconds: 1, reason: It is early.}}
  - {id: remote, tool: remote, allow_failure: true, retry: {attempts: 2, backoff: 100ms}}
  - {id: each, for_each: {items: "[1, 2]", nodes: [{id: nap, sleep: 100ms}]}}
  - {id: asked, approval: {show: Nobody answers.}, timeout: 1s}
  - {id: rest, inputs_from: [wait, remote, each, asked], join: settled, set: {ok: state.wait.ok}}
`

// compose starts runs from Temporal's side, as another user of the tenant.
func compose(t *testing.T, r *temporaltest.Rig, tenant string) {
	request := workflows.ExecuteRequest{Tenant: tenant, User: "platform", Harness: "desk", Model: temporaltest.Scripted, Input: "Assist."}
	called, err := r.Temporal.ExecuteWorkflow(r.Ctx, client.StartWorkflowOptions{TaskQueue: r.Config.TaskQueue}, workflows.ExecuteWorkflow, request)
	require.NoError(t, err)
	var answer workflows.ExecuteResult
	require.NoError(t, called.Get(r.Ctx, &answer))
	require.Equal(t, "Assisted.", answer.Text)

	team := worker.New(r.Temporal, "another-team", worker.Options{})
	team.RegisterActivityWithOptions(func(context.Context) error { return errors.New("no") }, activity.RegisterOptions{Name: "Refuse"})
	require.NoError(t, team.Start())
	defer team.Stop()

	g, err := graph.Parse("graph.yaml", []byte(everyWait))
	require.NoError(t, err)
	schedule, err := r.As(tenant, "platform").AddSchedule(r.Ctx, belay.ScheduleDefinition{
		ID: "yearly", Cron: "0 0 29 2 *", Run: belay.Request{Harness: "patient", Graph: &g, Approve: approvals.AllowAll},
	})
	require.NoError(t, err)
	run, err := schedule.Trigger(r.Ctx)
	require.NoError(t, err)
	result := r.Result(run)
	require.Equal(t, harness.Completed, result.Status, result.Error)
}
