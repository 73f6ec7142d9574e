package upgrade

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/testkit/fakellm"
)

// newLocalSite returns a site that uses the local host, and so SQLite.
func newLocalSite(t *testing.T) *site {
	s := newSite(t)
	s.env = append(s.env, fakellm.Start(t, fakellm.Options{}, s.model.answer).Env()...)
	s.showOnFailure("home/host.log")
	t.Cleanup(func() { s.belay("stop") })
	return s
}

func (s *site) hostPID() int { return query[localhost.State](s, "status").PID }

func TestANewHostFinishesTheWorkOfOneThatWasKilled(t *testing.T) {
	s := newLocalSite(t)
	begun := s.beginWork("old")
	require.NoError(t, syscall.Kill(s.hostPID(), syscall.SIGKILL))
	s.await("the host's death", func() bool {
		_, err := s.run(s.installed.belay, "status")
		return err != nil
	})
	s.installed = s.this
	s.finish(begun)
}

func TestANewHostFinishesTheWorkOfOneThatWasStopped(t *testing.T) {
	s := newLocalSite(t)
	begun := s.beginWork("old")
	s.installed = s.this
	s.belay("stop")
	s.finish(begun)
}

func TestANewCommandUsesABusyOldHostAndReplacesItAfterwards(t *testing.T) {
	s := newLocalSite(t)
	begun := s.beginWork("old")
	oldHost := s.hostPID()
	s.installed = s.this

	// A new run must not interrupt the commands that the old host is running.
	run := []string{"run", "--workspace", s.folder("work/new"), s.model.learn("new", fakellm.Say("Done."))}
	_, err := s.run(s.installed.belay, run...)
	require.ErrorContains(t, err, "belay stop")
	assert.Equal(t, oldHost, s.hostPID())
	s.finish(begun)

	s.belay("watch", "pause", "old-watch") // The host is not replaced during a poll either.
	s.await("a run on a new host", func() bool {
		_, err := s.run(s.installed.belay, run...)
		return err == nil
	})
	assert.NotEqual(t, oldHost, s.hostPID())
}
