package activities

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

func TestARequestsHashBindsItsTenantUserRunToolAndArguments(t *testing.T) {
	hash := func(tenant, user, id, tool, arguments string) string {
		run := store.Run{Key: runid.NewKey(tenant, id), Identity: harness.Identity{Tenant: tenant, User: user}}
		return step.CallHash(run, store.Call{ToolCall: model.ToolCall{Name: tool, Arguments: []byte(arguments)}})
	}
	const arguments = `{"n":9007199254740993,"to":"bob"}`
	approved := hash("acme", "ann", "run", "pay", arguments)

	assert.Equal(t, approved, hash("acme", "ann", "run", "pay", `{"to": "bob", "n": 9007199254740993}`))
	assert.NotContains(t, []string{
		hash("other", "ann", "run", "pay", arguments),
		hash("acme", "other", "run", "pay", arguments),
		hash("acme", "ann", "other", "pay", arguments),
		hash("acme", "ann", "run", "other", arguments),
		hash("acme", "ann", "run", "pay", `{"n":9007199254740992,"to":"bob"}`),
	}, approved)
}

func TestAnApprovalIsTooLateEvenIfNoWorkerHasExpiredItsRequest(t *testing.T) {
	r := begin(t, harness.Definition{}, nil)
	asking := r.attempt(2, 1)
	request := step.NewRequest(asking.Run, "req-1", harness.ApprovalRequest, store.Call{})
	request.ExpiresAt = request.CreatedAt.Add(-time.Second)
	var wait *wire.Wait
	_, err := step.AwaitDecision(t.Context(), asking.Attempt, request)
	require.ErrorAs(t, err, &wait)

	settled, err := receive(t.Context(), r.worker, r.attempt(3, 1).Attempt, wire.Delivery{Signals: []wire.RawSignal{
		{Name: wire.SignalApproval, Payload: []byte(`{"id": "late", "request_id": "req-1", "approved": true}`)},
	}})
	require.NoError(t, err)
	assert.Empty(t, settled)
	input, err := r.worker.Store.Input(t.Context(), key, "late")
	require.NoError(t, err)
	assert.Equal(t, "request req-1 has expired", input.Message)
}
