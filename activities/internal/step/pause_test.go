package step

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/store"
)

// tries plays a pause to its limit, and returns the delay before each try.
func tries(t *testing.T, limit time.Duration) (delays []time.Duration) {
	t.Helper()
	a, ending := &Attempt{runner: &Runner{}}, Fail("model_unavailable", "down")
	for {
		err := Pause(a, store.Spec{Settings: store.Settings{MaxPause: limit}}, "model_unavailable", ending, 0)
		var pause *paused
		if !IsPause(err) {
			require.Equal(t, ending, err)
			return delays
		}
		require.ErrorAs(t, err, &pause)
		delays = append(delays, pause.delay)
		a.PausedFor += pause.delay
	}
}

func TestAPauseBacksOffToFiveMinutesAndEndsAtItsLimit(t *testing.T) {
	delays := tries(t, 0)
	assert.LessOrEqual(t, delays[0], time.Second)
	var total time.Duration
	for _, delay := range delays {
		require.LessOrEqual(t, delay, 5*time.Minute)
		total += delay
	}
	assert.Greater(t, delays[len(delays)-2], 4*time.Minute)
	assert.Equal(t, 24*time.Hour, total)
}

func TestAPauseOfAnyLengthFitsInAHistory(t *testing.T) {
	// A graph may have 20,000 events before it pauses, and Temporal allows 51,200.
	// TestPausedNodesTakeTurns checks the events of one try on a real server.
	const eventsPerTry, room = 11, 51_200 - 20_000
	for _, days := range []time.Duration{7, 365, 36_500} {
		assert.Less(t, len(tries(t, days*24*time.Hour))*eventsPerTry, room)
	}
}
