package process

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func script(text string) Command {
	return Command{Args: []string{"/bin/sh", "-c", text}, Dir: "/", Env: []string{"PATH=" + os.Getenv("PATH")}, Timeout: 5 * time.Minute}
}

func TestAGigabyteOfOutputLeavesMemoryAndDiskFlat(t *testing.T) {
	const size = 1 << 30
	spool := Spool{Dir: t.TempDir()}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	// The last line is the supervisor's memory, in kilobytes.
	result, err := spool.Run(t.Context(), "k", script(fmt.Sprintf(
		`echo first; head -c %d /dev/zero; printf '\n%%10d' $(ps -o rss= -p $PPID)`, size)), io.Discard)
	require.NoError(t, err)
	runtime.ReadMemStats(&after)

	require.True(t, strings.HasPrefix(result.Output, "first\n"))
	require.Equal(t, gap(6+size+11-headSize-tailSize), result.Output[headSize:len(result.Output)-tailSize])
	var supervisorKB int
	_, err = fmt.Sscan(result.Output[len(result.Output)-10:], &supervisorKB)
	require.NoError(t, err)
	require.Positive(t, supervisorKB)
	require.Less(t, supervisorKB, 100<<10)
	require.Less(t, int64(after.Sys)-int64(before.Sys), int64(64<<20))
	info, err := os.Stat(filepath.Join(spool.Dir, "k", "output"))
	require.NoError(t, err)
	require.EqualValues(t, countSize+headSize+tailSize, info.Size())
}

func TestOutputKeepsItsHeadAndTailAtEverySize(t *testing.T) {
	var numbers strings.Builder
	for i := 0; numbers.Len() < headSize+3*tailSize; i++ {
		fmt.Fprintln(&numbers, i)
	}
	for _, size := range []int{0, 1, headSize, headSize + tailSize, headSize + tailSize + 1, headSize + 2*tailSize, numbers.Len()} {
		file, err := os.Create(filepath.Join(t.TempDir(), "output"))
		require.NoError(t, err)
		defer file.Close()
		want := numbers.String()[:size]
		_, err = io.CopyBuffer(&outputWriter{file: file}, io.LimitReader(strings.NewReader(want), int64(size)), make([]byte, 70_001))
		require.NoError(t, err)

		if lost := size - headSize - tailSize; lost > 0 {
			want = want[:headSize] + gap(int64(lost)) + want[size-tailSize:]
		}
		got, err := kept(file)
		require.NoError(t, err)
		require.True(t, want == got, "size %d", size)
	}
}

func TestAProgramThatCannotStartIsReported(t *testing.T) {
	cmd := script("true")
	cmd.Dir = filepath.Join(t.TempDir(), "absent")
	result, err := Spool{Dir: t.TempDir()}.Run(t.Context(), "k", cmd, io.Discard)
	require.NoError(t, err)
	require.Equal(t, Unstarted, result.Ending)
	require.Contains(t, result.Error, cmd.Dir)
}

func TestOldRecordsArePrunedUnlessInUse(t *testing.T) {
	spool := Spool{Dir: t.TempDir()}
	for _, key := range []string{"old", "running", "recent"} {
		_, err := spool.Run(t.Context(), key, script("true"), io.Discard)
		require.NoError(t, err)
	}
	running, err := spool.open("running")
	require.NoError(t, err)
	defer running.close()
	locked, err := running.tryLock()
	require.NoError(t, err)
	require.True(t, locked)
	longAgo := time.Now().Add(-Retention - time.Hour)
	for _, name := range []string{"old", "old/state", "running", "running/state", ".pruned"} {
		require.NoError(t, os.Chtimes(filepath.Join(spool.Dir, name), longAgo, longAgo))
	}

	_, err = spool.Run(t.Context(), "new", script("true"), io.Discard)
	require.NoError(t, err)
	require.NoDirExists(t, filepath.Join(spool.Dir, "old"))
	require.DirExists(t, filepath.Join(spool.Dir, "running"))
	require.DirExists(t, filepath.Join(spool.Dir, "recent"))
}

func TestAMarkerHoldsOnlyForItsSpoolAndWhileRecordsAreKept(t *testing.T) {
	spool := Spool{Dir: t.TempDir()}
	marker, err := spool.Marker()
	require.NoError(t, err)
	id, _, _ := strings.Cut(marker, "@")
	require.True(t, spool.HasRecordsSince(marker))
	require.False(t, Spool{Dir: t.TempDir()}.HasRecordsSince(marker))
	require.False(t, spool.HasRecordsSince(fmt.Sprintf("%s@%d", id, time.Now().Add(-Retention).Unix())))
	require.False(t, spool.HasRecordsSince(""))
}

func TestAReadersLockDoesNotOutliveItInAForkedChild(t *testing.T) {
	spool := Spool{Dir: t.TempDir()}
	_, err := spool.Run(t.Context(), "k", script("true"), io.Discard)
	require.NoError(t, err)

	reader, err := spool.open("k")
	require.NoError(t, err)
	locked, err := reader.tryLock()
	require.NoError(t, err)
	require.True(t, locked)
	// A duplicate shares the lock, as the descriptor of a forked child does.
	inherited, err := syscall.Dup(int(reader.state.Fd()))
	require.NoError(t, err)
	defer syscall.Close(inherited)
	reader.close()

	progress, err := spool.Peek("k", 0)
	require.NoError(t, err)
	require.NotNil(t, progress.Result, "the command has ended")
}

func TestARecordFromBeforeLimitsIsReadable(t *testing.T) {
	spool := Spool{Dir: t.TempDir()}
	require.NoError(t, os.Mkdir(filepath.Join(spool.Dir, "k"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(spool.Dir, "k", stateFile), []byte("started\n"+`{"ending":"stopped","exit_code":143}`), 0o600))
	result, err := spool.Attach(t.Context(), "k", io.Discard)
	require.NoError(t, err)
	require.Equal(t, Result{Ending: Stopped, ExitCode: 143}, result)
}
