package activities

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

func sendTool(run func() error) harness.Tool {
	return harness.NewTool("send", "Send.", harness.Network, func(context.Context, struct{}) (string, error) { return "sent", run() })
}

func (a attempt) trySend(ctx context.Context) error {
	_, err := a.callTool(ctx, wire.ToolCall{Tool: "send"})
	return err
}

// startWithdrawing does the first part of withdrawing step 2, which leaves its call open.
func (r begun) startWithdrawing() {
	require.NoError(r, r.attempt(3, 1).Supersede("2").Update(r.Context(), func(*store.RunTx) error { return nil }))
}

func TestAnAttemptStartsNoEffectOnceItsStepIsBeingWithdrawn(t *testing.T) {
	var (
		r    begun
		sent atomic.Int32
	)
	r = begin(t, harness.Definition{
		Abilities: []harness.Ability{sendTool(func() error { sent.Add(1); return nil })},
		// The policy runs after the attempt has stored its call, and before the effect starts.
		Policies: []approvals.Policy{approvals.PolicyFunc(func(context.Context, approvals.Call) (approvals.Decision, error) {
			r.startWithdrawing()
			return approvals.Decision{Action: approvals.Allow}, nil
		})},
	}, nil)
	assert.ErrorIs(t, r.attempt(2, 1).trySend(t.Context()), step.ErrSuperseded)
	assert.Zero(t, sent.Load())
}

func TestAWithdrawnAttemptDoesNotRepeatAnEffect(t *testing.T) {
	var (
		r    begun
		sent atomic.Int32
	)
	send := sendTool(func() error {
		sent.Add(1)
		r.startWithdrawing()
		return harness.ErrUncertain
	})
	send.Repeatable = true
	r = begin(t, harness.Definition{Abilities: []harness.Ability{send}}, nil)
	assert.ErrorIs(t, r.attempt(2, 1).trySend(t.Context()), step.ErrSuperseded)
	assert.EqualValues(t, 1, sent.Load())
}

func TestASupersededAttemptStillConfirmsTheEffectThatItRan(t *testing.T) {
	var r begun
	r = begin(t, harness.Definition{Abilities: []harness.Ability{sendTool(func() error {
		return r.attempt(2, 2).Update(t.Context(), func(*store.RunTx) error { return nil })
	})}}, nil)
	require.NoError(t, r.attempt(2, 1).trySend(t.Context()))
	result, err := r.attempt(2, 2).callTool(t.Context(), wire.ToolCall{Tool: "send"})
	require.NoError(t, err)
	assert.Equal(t, "sent", result.Text.Preview)
}
