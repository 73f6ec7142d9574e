package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

// TestNoDisturbanceMakesAnInvalidRequest drives sessions through random replies,
// steering, denials, cancels, compactions and lost workers. The fake provider
// fails the test on any request that the real one would refuse.
func TestNoDisturbanceMakesAnInvalidRequest(t *testing.T) {
	eachAPI(t, func(t *testing.T, api fakellm.API) {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				t.Parallel()
				disturbSession(t, api, seed<<8|uint64(api[0])+uint64(len(api)))
			})
		}
	})
}

func randomReply(seed uint64, req fakellm.Request) fakellm.Reply {
	random := rand.New(rand.NewPCG(seed, uint64(req.N)))
	if isSummary(req) {
		return fakellm.Say("Objective: carry on.")
	}
	reply := fakellm.Reply{Thinking: fmt.Sprint("thought ", req.N), Redacted: random.IntN(3) == 0}
	if random.IntN(2) == 0 {
		reply.Text = []string{"Step ", fmt.Sprint(req.N)}
	}
	switch random.IntN(14) {
	case 0:
		return reply // an answer, or nothing at all
	case 1:
		reply.Cut = true
	case 2:
		reply.Calls, reply.Length = []fakellm.Call{{Name: "change", Arguments: `{"n":`}}, true
		return reply
	}
	for i := range 1 + random.IntN(3) {
		reply.Calls = append(reply.Calls, []fakellm.Call{
			{Name: "dump", Arguments: fmt.Sprintf(`{"bytes":%d}`, random.IntN(2)*(1500+req.N))},
			{Name: "change", Arguments: fmt.Sprintf(`{"n":%d}`, req.N*10+i)},
			{Name: "absent"},
		}[random.IntN(5)/2])
	}
	return reply
}

func disturbSession(t *testing.T, api fakellm.API, seed uint64) {
	var changed sync.Map
	change := harness.NewTool("change", "Change something.", harness.Destructive, func(ctx context.Context, _ struct {
		N int `json:"n"`
	}) (string, error) {
		_, twice := changed.LoadOrStore(harness.CallFrom(ctx).Key, true)
		assert.False(t, twice, "an effect ran twice")
		return "", nil
	})
	llm := fakellm.Start(t, strict, func(req fakellm.Request) fakellm.Reply { return randomReply(seed, req) })
	options := offer(llm, harness.Definition{
		Abilities: []harness.Ability{dump, change}, Budgets: budgets.Limits{ModelCalls: new(7)},
		Context: harness.ContextPolicy{MaxMessages: 14},
	})
	options.MaxHistoryEvents, options.HeartbeatTimeout = 60, 4*time.Second
	r := temporaltest.New(t, options)
	random := rand.New(rand.NewPCG(seed, 0))

	compactions, restarts := 0, 0
	for turn := range 4 {
		req := request(api)
		req.Session, req.Input = "s", fmt.Sprint("Turn ", turn)
		run := r.Begin(req)
		accepted, reported := map[string]bool{}, map[string]bool{}
		for event, err := range run.Events(r.Ctx, 0) {
			require.NoError(t, err)
			switch event.Type {
			case harness.ContextCompacted:
				compactions++
			case harness.InputApplied, harness.InputRejected:
				reported[temporaltest.Data[harness.Input](t, event).ID] = true
			case harness.EffectUnknown:
				tolerate(t, run.Resolve(r.Ctx, temporaltest.Data[harness.Request](t, event).ID, harness.Skip))
			case harness.ApprovalRequested:
				tolerate(t, decide(r.Ctx, run, temporaltest.Data[harness.Request](t, event).ID, random))
			case harness.ModelStarted, harness.ToolStarted:
				id := fmt.Sprint("input-", event.Seq)
				switch roll := random.IntN(24); {
				case roll < 4:
					accepted[id] = tolerate(t, run.Steer(r.Ctx, id, belay.WithID(id)))
				case roll < 5:
					accepted[id] = tolerate(t, run.FollowUp(r.Ctx, id, belay.WithID(id)))
				case roll < 6:
					require.NoError(t, run.Cancel(r.Ctx))
				case roll < 8 && restarts < 2:
					restarts++
					r.Worker.Stop()
					r.StartWorker()
				}
			}
		}

		result := r.Result(run)
		assert.True(t, result.Status != harness.Failed || strings.Contains(result.Error, "in a row"), "%s: %s", result.Reason, result.Error)
		assert.Zero(t, result.Budget.Tokens.Reserved)
		assert.LessOrEqual(t, result.Budget.ModelCalls.Used, 7)
		for id, ok := range accepted {
			assert.True(t, !ok || reported[id], "%s was accepted and then lost", id)
		}
	}
	t.Logf("%d requests, %d compactions, %d restarts", len(llm.Requests()), compactions, restarts)
	assert.Empty(t, llm.Violations())
}

func decide(ctx context.Context, run *belay.Run, id string, random *rand.Rand) error {
	switch roll := random.IntN(10); {
	case roll < 6:
		return run.Approve(ctx, id)
	case roll < 9:
		return run.Deny(ctx, id, "")
	}
	return run.Cancel(ctx)
}

// tolerate allows for a run that has moved on, and reports whether it took the input.
func tolerate(t *testing.T, err error) bool {
	if _, rejected := errors.AsType[*harness.Rejection](err); !rejected {
		require.NoError(t, err)
	}
	return err == nil
}
