package localhost

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	// checkInterval is how often [Watch] looks at a host that is running or stopped.
	checkInterval = time.Second
	// maxRetryInterval is the longest that it waits between starts that fail.
	maxRetryInterval = 30 * time.Second
)

// Watch calls [Revive] repeatedly until ctx is done, and so restarts the host whenever
// it crashes. A host that is being watched is never idle.
//
// After each call, Watch gives report the error, and says whether it found the host down.
func Watch(ctx context.Context, o Options, report func(wasDown bool, err error)) {
	for pause := checkInterval; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		_, down := Find(o.Home)
		wasDown, reviving := down != nil, o
		// The host may also go down just after it has been found.
		reviving.started = func(pid int) {
			wasDown = true
			if o.started != nil {
				o.started(pid)
			}
		}
		_, err := Revive(ctx, reviving)
		if ctx.Err() != nil {
			return
		}
		report(wasDown, err)
		if err == nil || errors.Is(err, ErrStopped) || errors.Is(err, ErrDiskFull) {
			pause = checkInterval // No host was started in vain.
		} else {
			pause = min(2*pause, maxRetryInterval)
		}
	}
}

// Keep is the work of the system service. It starts the host, even one that was stopped
// on purpose, and then calls [Watch] until ctx is done or the home is deleted.
//
// The service is not itself the host. That lets it begin beside a host that is already
// running, and lets commands stop and replace the host as they do without a service.
// When ctx is done, Keep stops the host only if it had started that host.
func Keep(ctx context.Context, o Options, report func(wasDown bool, err error)) error {
	lock := flock.New(filepath.Join(o.Home, serviceLock))
	defer lock.Close()
	brief, cancel := context.WithTimeout(ctx, time.Second) // [HasService] holds the lock for a moment.
	defer cancel()
	if _, err := lock.TryLockContext(brief, pollInterval); err != nil {
		return fmt.Errorf("cannot lock %s, which another service may hold: %w", lock.Path(), err)
	}
	if err := clearStopped(o.Home); err != nil {
		return err
	}

	var started int
	o.started = func(pid int) { started = pid }
	ctx, end := context.WithCancel(ctx)
	defer end()
	Watch(ctx, o, func(wasDown bool, err error) {
		report(wasDown, err)
		if isLost(lock) {
			end()
		}
	})
	if isLost(lock) {
		return fmt.Errorf("%s has been deleted", o.Home)
	}
	if r, err := readRecord(o.Home); err == nil && r.PID == started {
		if err := Stop(context.WithoutCancel(ctx), o.Home); !errors.Is(err, ErrNotRunning) {
			return err
		}
	}
	return nil
}

// HasService reports whether a process is running [Keep] for home.
func HasService(home string) bool {
	locked, _ := isLocked(home, serviceLock) // An error counts as no service.
	return locked
}
