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

// smallDisk is a file system in memory.
type smallDisk struct {
	t    *testing.T
	path string
}

func newSmallDisk(t *testing.T) smallDisk {
	path := t.TempDir()
	if err := syscall.Mount("test", path, "tmpfs", 0, "size=48m,mode=700"); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(path, syscall.MNT_DETACH)) })
	return smallDisk{t, path}
}

func (d smallDisk) fill() {
	require.ErrorIs(d.t, os.WriteFile(filepath.Join(d.path, "filler"), make([]byte, 48<<20), 0o600), syscall.ENOSPC)
}

func (d smallDisk) free() { require.NoError(d.t, os.Remove(filepath.Join(d.path, "filler"))) }

const diskIsFull = "the disk is full"

func TestRunOutlastsAFullDisk(t *testing.T) {
	t.Parallel()
	for name, crash := range map[string]bool{"the host survives": false, "the host is killed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk := newSmallDisk(t)
			m := newMachine(t)
			m.home = disk.path
			m.setenv("BELAY_HOME=" + m.home)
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

func TestRunPausesWhileItsWorkspaceIsFull(t *testing.T) {
	t.Parallel()
	disk := newSmallDisk(t)
	m := newMachine(t)
	m.workspace = disk.path
	m.write("notes", "old")
	disk.fill()
	follower := m.start("run", "--id", "r", "--approve", "all", "--model", m.script(`
replies:
  - tool_calls: [{name: edit_file, arguments: {path: notes, old_text: old, new_text: new}}]
  - text: Done.`), "task")
	follower.expect("the workspace's disk is full")
	require.NotNil(t, m.info("r").Paused)
	assert.Equal(t, "old", m.read("notes"))

	disk.free()
	assert.Equal(t, "Done.\n", follower.wait().exits(0).stdout)
	assert.Equal(t, "new", m.read("notes"))
}
