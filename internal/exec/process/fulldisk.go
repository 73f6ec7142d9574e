package process

import (
	"errors"
	"syscall"
	"time"
)

const fullDiskPoll = 250 * time.Millisecond

// awaitRoom calls write, and calls it again for as long as it fails because the disk is
// full and giveUp returns false. A full disk therefore delays a command, and neither
// fails it nor loses its result.
func awaitRoom(giveUp func() bool, write func() error) error {
	for {
		err := write()
		if full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT); !full || giveUp() {
			return err
		}
		time.Sleep(fullDiskPoll)
	}
}
