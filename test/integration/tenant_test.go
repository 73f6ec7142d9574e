package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/abilities/memory"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model"
)

func TestATenantReachesNothingOfAnother(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		const secret = "marmalade"
		llm := fakellm.Start(t, fakellm.Options{}, func(req fakellm.Request) fakellm.Reply {
			switch verb, artifact, _ := strings.Cut(lastLine(req.Last().Text), " "); verb {
			case "Keep":
				return fakellm.Reply{Calls: []fakellm.Call{
					{Name: "save_note", Arguments: `{"name":"n","text":"` + secret + `"}`},
					{Name: "write_virtual_file", Arguments: `{"name":"f","text":"` + secret + `"}`},
				}}
			case "Look":
				return fakellm.Reply{Calls: []fakellm.Call{
					{Name: "read_virtual_file", Arguments: `{"name":"f"}`},
					{Name: "read_output", Arguments: fmt.Sprintf(`{"id":%q}`, artifact)},
					{Name: "search_sessions", Arguments: `{"query":"keep"}`},
				}}
			}
			return fakellm.Say("Done.")
		})
		r := temporaltest.NewOn(t, database(t), offer(llm, harness.Definition{Abilities: []harness.Ability{
			agent.ReadOutput{}, memory.Notes{}, memory.Files{Scope: "user"}, memory.Search{},
		}}))
		owner, stranger := r.As(r.Tenant, "ann"), r.As(r.Tenant+"x", "ann")
		start := func(c *belay.Client, id, session, input string) *belay.Run {
			run, err := c.Start(r.Ctx, belay.Request{
				ID: id, Session: session, Input: input, Harness: "test", Model: "openai/fake", Approve: approvals.AllowAll,
			})
			require.NoError(t, err)
			require.Equal(t, harness.Completed, r.Result(run).Status)
			return run
		}
		seen := func() string { return string(llm.Requests()[len(llm.Requests())-1].Body) }

		part, err := owner.Upload(r.Ctx, "s", "a.txt", "text/plain", []byte(secret))
		require.NoError(t, err)
		start(owner, "old", "earlier", "Keep "+secret)
		start(owner, "mine", "s", "Look "+part.Artifact)
		require.Equal(t, 4, strings.Count(seen(), secret), "the owner finds the note, the file, the artifact and the session: %s", seen())

		for _, id := range []string{"mine", "../" + r.Tenant + "/mine", r.Tenant + "/mine", "/mine", ""} {
			_, err := stranger.Run(r.Ctx, id)
			assert.ErrorIs(t, err, belay.ErrNotFound, id)
		}
		_, err = r.AsTenant(r.Tenant+"/mine").Run(r.Ctx, "x")
		assert.ErrorIs(t, err, belay.ErrNotFound)
		for summary := range stranger.List(r.Ctx, belay.ListOptions{}) {
			t.Errorf("the stranger's list holds %v", summary)
		}
		_, err = stranger.Start(r.Ctx, belay.Request{Session: "s", Input: "Read it.", Attachments: []model.Part{part}})
		assert.ErrorIs(t, err, belay.ErrInvalid)

		// The same names make another run, in another session.
		twin := start(stranger, "mine", "s", "Look "+part.Artifact)
		assert.NotContains(t, seen(), secret)
		for _, event := range r.Events(twin) {
			assert.NotContains(t, string(event.Data), secret)
		}
		_, err = twin.Artifact(r.Ctx, part.Artifact)
		assert.ErrorIs(t, err, belay.ErrNotFound)

		_, err = r.As(r.Tenant, "bob").Run(r.Ctx, "mine")
		assert.ErrorIs(t, err, belay.ErrNotFound, "nor does another user of the tenant")

		for _, unnamed := range []*belay.Client{r.As(r.Tenant, ""), r.As("", "ann"), r.AsTenant("")} {
			_, err = unnamed.Run(r.Ctx, "mine")
			assert.ErrorIs(t, err, belay.ErrNotFound)
			for summary := range unnamed.List(r.Ctx, belay.ListOptions{}) {
				t.Errorf("a client with an empty name lists %v", summary)
			}
			pruned, err := unnamed.Prune(r.Ctx, belay.PruneOptions{OlderThan: time.Nanosecond, DryRun: true})
			require.NoError(t, err)
			assert.Zero(t, pruned)
			_, err = unnamed.Start(r.Ctx, belay.Request{Input: "Go."})
			assert.ErrorIs(t, err, belay.ErrInvalid)
		}
	})
}

// lastLine skips the context that adapters join to a user's first message.
func lastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

func TestAReaderNeverGetsALaterRunWithTheSameID(t *testing.T) {
	t.Parallel()
	b := newBank(t, storetest.SQLite(t))
	req := request(fakellm.OpenAI)
	req.ID, req.Input, req.Approve = "reused", "Pay.", approvals.AllowAll
	stale := b.begin(req)
	b.Result(stale)
	require.NoError(t, b.Temporal.GetWorkflow(b.Ctx, workflowID(b.Rig, stale), "").Get(b.Ctx, nil))
	eventually(t, "the run is removed", func() bool {
		pruned, err := b.Prune(b.Ctx, belay.PruneOptions{OlderThan: time.Nanosecond})
		return err == nil && pruned.Runs == 1
	})
	bobs, err := b.As(b.Tenant, "bob").Start(b.Ctx, req)
	require.NoError(t, err)
	b.Result(bobs)

	for _, err := range stale.Events(b.Ctx, 2) {
		require.ErrorIs(t, err, belay.ErrNotFound)
	}
	_, err = stale.Info(b.Ctx)
	assert.ErrorIs(t, err, belay.ErrNotFound)
}
