package app

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/internal/localhost"
)

const (
	diskCheckInterval = 2 * time.Second
	// checksWithRoom is how many checks in a row must find room before a full disk
	// counts as mended. Otherwise a disk that is nearly full would be reported often.
	checksWithRoom = 3
)

// CheckDisk returns an error if the disk of the local host is full. The caller must show
// the error, because [App.WarnIfDiskIsFull] will not repeat it.
func (a *App) CheckDisk() error {
	if a.home == "" {
		return nil
	}
	err := localhost.CheckDisk(a.home)
	if err != nil {
		a.diskReported.Store(true)
	}
	return err
}

// WarnIfDiskIsFull is called when a command ends, with the command's error. If the
// command has used the local store, and has not yet said that the disk is full, it says
// so.
func (a *App) WarnIfDiskIsFull(commandErr error) {
	if a.diskReported.Load() || errors.Is(commandErr, localhost.ErrDiskFull) {
		return
	}
	if err := a.CheckDisk(); err != nil {
		a.Screen.Warn("%v", err)
	}
}

// reportFullDisk says when the disk of the local host fills up, and when it has room
// again, until stop is called.
func (a *App) reportFullDisk(ctx context.Context) (stop func()) {
	checksLeft := 0 // It is above zero while the disk counts as full.
	return every(ctx, diskCheckInterval, func(context.Context) {
		if err := a.CheckDisk(); err != nil {
			if checksLeft == 0 {
				a.Screen.Warn("%v", err)
			}
			checksLeft = checksWithRoom
			return
		}
		if checksLeft == 1 {
			a.Screen.Note("The disk has room again.")
		}
		checksLeft = max(checksLeft-1, 0)
	})
}
