package cli

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay/internal/host"
)

// keepHostUp restarts the local host whenever it crashes, until stop is called.
func (a *app) keepHostUp(ctx context.Context) (stop func()) {
	options, err := hostOptions()
	if err != nil || !usesLocalHost() {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		var said string
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Second):
			}
			_, down := host.Find(options.Home)
			_, err := host.Revive(ctx, options)
			switch {
			case ctx.Err() != nil:
			case err == nil:
				if said = ""; down != nil {
					a.screen.note("The local host went down, and has been restarted. Nothing is lost.")
				}
			case err.Error() == said:
			case errors.Is(err, host.ErrStopped):
				said = err.Error()
				a.screen.warn("%v: the work goes on when a command, such as \"belay serve\", starts it again", err)
			default:
				said = err.Error()
				a.screen.warn("%v; still trying", err)
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
