package local

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/localhost"
)

// BenchmarkColdStart times an empty home until its first workflow has finished.
func BenchmarkColdStart(b *testing.B) {
	for b.Loop() {
		r := newRig(b)
		r.ensure()
		require.NoError(b, r.start(r.client(), rounds, 1).Get(r.ctx, nil))
		b.StopTimer()
		require.NoError(b, localhost.Stop(r.ctx, r.home))
		b.StartTimer()
	}
}

// BenchmarkRecovery times a kill during an activity, whose heartbeat timeout is
// 5 s, until its workflow has finished.
func BenchmarkRecovery(b *testing.B) {
	r := newRig(b)
	state := r.ensure()
	c := r.client()
	for b.Loop() {
		b.StopTimer()
		run, release := r.startHolding(c)
		b.StartTimer()
		r.kill(state)
		state = r.ensure()
		release()
		require.Equal(b, state.PID, result[int](r, run))
	}
}

// BenchmarkRound times two activities that do nothing.
func BenchmarkRound(b *testing.B) {
	r := newRig(b)
	r.ensure()
	c := r.client()
	b.ResetTimer()
	require.NoError(b, r.start(c, rounds, b.N).Get(r.ctx, nil))
	b.StopTimer()
}

// BenchmarkStop times a stop while a client waits for a workflow.
func BenchmarkStop(b *testing.B) {
	r := newRig(b)
	for b.Loop() {
		b.StopTimer()
		r.ensure()
		c := r.client()
		waiting := r.start(c, keyOnSignal)
		go func() { _ = waiting.Get(r.ctx, nil) }() // it never finishes
		require.NoError(b, r.start(c, rounds, 1).Get(r.ctx, nil))
		b.StartTimer()
		require.NoError(b, localhost.Stop(r.ctx, r.home))
	}
}
