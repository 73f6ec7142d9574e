package localhost

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// minFreeSpace is the room below which a disk counts as full. One round of a run can
// need about this much in the two databases.
const minFreeSpace = 1 << 20

// ErrDiskFull is wrapped by the error of [CheckDisk].
var ErrDiskFull = errors.New("the disk is full")

// CheckDisk returns an error if the disk that holds home has no room. The host cannot
// report that, because it can record nothing, so each command has to look for itself.
//
// CheckDisk writes a file instead of asking for the free space, so that it also notices
// a quota and a lack of inodes. It ignores every other failure to write.
func CheckDisk(home string) error {
	f, err := os.CreateTemp(home, "probe-")
	if err == nil {
		_ = os.Remove(f.Name()) // The space is freed when the file closes, even after a crash.
		_, err = f.Write(make([]byte, minFreeSpace))
		err = errors.Join(err, f.Close())
	}
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return fmt.Errorf("%w, so Belay cannot record anything in %s: free some space on that disk, and open runs will go on", ErrDiskFull, home)
	case errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("%w up to your quota, so Belay cannot record anything in %s: remove some of your files from that disk, and open runs will go on", ErrDiskFull, home)
	}
	return nil
}
