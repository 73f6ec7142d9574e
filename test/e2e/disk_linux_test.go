package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
)

// smallDisk is a file system in memory that holds a machine's home.
type smallDisk struct{ m *machine }

func newMachineOnSmallDisk(t *testing.T) (*machine, smallDisk) {
	home := t.TempDir()
	if err := syscall.Mount("test", home, "tmpfs", 0, "size=48m,mode=700"); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(home, syscall.MNT_DETACH)) })
	m := newMachine(t)
	m.home = home
	m.setenv("BELAY_HOME=" + home)
	t.Cleanup(smallDisk{m}.free)
	return m, smallDisk{m}
}

func (d smallDisk) fill() {
	require.ErrorIs(d.m.t, os.WriteFile(filepath.Join(d.m.home, "filler"), make([]byte, 48<<20), 0o600), syscall.ENOSPC)
}

func (d smallDisk) free() { require.NoError(d.m.t, os.RemoveAll(filepath.Join(d.m.home, "filler"))) }

const diskIsFull = "the disk is full"

func TestRunOutlastsAFullDisk(t *testing.T) {
	t.Parallel()
	for name, crash := range map[string]bool{"the host survives": false, "the host is killed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m, disk := newMachineOnSmallDisk(t)
			var (
				replies []fakellm.Reply
				want    string
			)
			for round := range 12 {
				replies = append(replies, callShell("echo "+strconv.Itoa(round)+" >> log; sleep 0.2"))
				want += strconv.Itoa(round) + "\n"
			}
			m.fakeModel(fakellm.ByRound(append(replies, fakellm.Say("Done."))...))
			follower := m.start("run", "--id", "r", "--approve", "all", "task")
			m.await("the first rounds", func() bool { return strings.Contains(m.read("log"), "1") })
			pid := m.hostPID()

			disk.fill()
			follower.expect(diskIsFull)
			for code, commands := range map[int][][]string{
				0: {{"list"}, {"list", "--json"}, {"show", "r"}},
				1: {{"run", "another task"}, {"doctor"}},
			} {
				for _, args := range commands {
					r := m.run(args...).exits(code)
					assert.Equal(t, 1, strings.Count(r.stdout+r.stderr, diskIsFull), "%q: %s", args, r.stderr)
				}
			}
			if crash {
				m.killHost()
				assert.Contains(t, m.run("ui").exits(1).stderr, diskIsFull)
			}
			time.Sleep(8 * time.Second) // This is longer than the timeouts of Temporal's tasks.
			disk.free()

			r := follower.wait().exits(0)
			assert.Equal(t, "Done.\n", r.stdout)
			assert.Equal(t, want, m.read("log"))
			assert.Equal(t, 1, strings.Count(r.stderr, "warning: "+diskIsFull), "%s", r.stderr)
			assert.NotContains(t, r.stderr, "still trying")
			assert.Equal(t, crash, pid != m.hostPID())
		})
	}
}
