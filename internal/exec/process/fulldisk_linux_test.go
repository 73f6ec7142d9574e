package process

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// fullSpool returns a spool on a disk that has no room until free is called. What the
// disk lacks is blocks or, if inodes is true, room for more files.
func fullSpool(t *testing.T, inodes bool) (spool Spool, free func()) {
	disk := t.TempDir()
	if err := syscall.Mount("test", disk, "tmpfs", 0, "size=1m,nr_inodes=32"); err != nil {
		t.Skipf("cannot mount a small disk: %v", err)
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(disk, syscall.MNT_DETACH)) })
	filler, size := filepath.Join(disk, "filler"), 1<<20
	if inodes {
		size = 0
	}
	err := os.Mkdir(filler, 0o700)
	for i := 0; err == nil; i++ {
		err = os.WriteFile(filepath.Join(filler, strconv.Itoa(i)), make([]byte, size), 0o600)
	}
	require.ErrorIs(t, err, syscall.ENOSPC)
	return Spool{Dir: disk}, func() { _ = os.RemoveAll(filler) }
}

func TestCommandWaitsForRoomOnAFullDisk(t *testing.T) {
	for _, inodes := range []bool{false, true} {
		spool, free := fullSpool(t, inodes)
		time.AfterFunc(time.Second, free)
		result, err := spool.Run(t.Context(), "k", script("echo ran"), io.Discard)
		require.NoError(t, err)
		require.Equal(t, Result{Ending: Exited, Output: "ran\n"}, result)
	}
}

func TestCommandThatWaitsForRoomCanBeStopped(t *testing.T) {
	spool, _ := fullSpool(t, false)
	ran := make(chan error, 1)
	go func() {
		_, err := spool.Run(t.Context(), "k", script("true"), io.Discard)
		ran <- err
	}()
	require.Never(t, func() bool { return len(ran) > 0 }, 500*time.Millisecond, 10*time.Millisecond)
	_, err := spool.Stop(t.Context(), "k")
	require.ErrorIs(t, err, ErrNotStarted)
	require.ErrorIs(t, <-ran, ErrNotStarted)
}
