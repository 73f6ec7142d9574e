package localhost

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// startingHost makes this process the host of home, up to the call of [Claim.Ready].
func startingHost(t *testing.T, home string) *Claim {
	claim, err := NewClaim(t.Context(), home, false)
	require.NoError(t, err)
	_, err = claim.PublishAddresses("127.0.0.1:1", "http://127.0.0.1:2/ui/")
	require.NoError(t, err)
	return claim
}

func TestSuspendedCommandBlocksNoOther(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	held := flock.New(filepath.Join(home, startLock))
	require.NoError(t, held.Lock())
	defer held.Close()
	options := Options{Home: home, Command: []string{"sh", "-c", "echo was started"}, Env: []string{}}

	_, err := Ensure(t.Context(), options)
	assert.ErrorContains(t, err, "was started")

	claim := startingHost(t, home)
	require.NoError(t, claim.Ready())
	go func() {
		<-claim.Gate.Done()
		claim.Release()
	}()
	began := time.Now()
	_, err = Revive(t.Context(), options)
	require.NoError(t, err)
	assert.Less(t, time.Since(began), turnTimeout, "using a running host needs no turn")

	require.NoError(t, Stop(t.Context(), home))
	_, err = Revive(t.Context(), options)
	assert.ErrorIs(t, err, ErrStopped)
}

func TestCommandWhoseHostLosesTheRaceUsesTheWinner(t *testing.T) {
	t.Parallel()
	home := t.TempDir()
	won := make(chan *Claim, 1)
	options := Options{Home: home, Command: []string{"sh", "-c", "exit 1"}, Env: []string{}}
	options.started = func(int) {
		claim := startingHost(t, home)
		time.AfterFunc(200*time.Millisecond, func() {
			assert.NoError(t, claim.Ready())
			won <- claim
		})
	}
	state, err := Revive(t.Context(), options)
	(<-won).Release()
	require.NoError(t, err)
	assert.Equal(t, os.Getpid(), state.PID)
}
