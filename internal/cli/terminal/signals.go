package terminal

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/belay/belay/internal/cli/exit"
)

// Signals turns Ctrl-C, SIGTERM and a closed terminal into the end of the
// command's context, whose cause is then the status to exit with.
type Signals struct {
	diverted atomic.Pointer[chan struct{}]
}

func (s *Signals) Watch(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(caught, syscall.SIGHUP)
	}
	go func() {
		for sig := range caught {
			if sig == syscall.SIGINT && s.interrupt() {
				continue
			}
			// A command that is slow to end yields to the next of these.
			signal.Reset(syscall.SIGINT, syscall.SIGTERM)
			cancel(exit.Status(128 + sig.(syscall.Signal)))
		}
	}()
	return ctx, func() {
		signal.Stop(caught)
		close(caught)
		cancel(nil)
	}
}

// Divert sends Ctrl-C to a channel, and not to the context, until restore is called.
func (s *Signals) Divert() (interrupts <-chan struct{}, restore func()) {
	channel := make(chan struct{}, 1)
	previous := s.diverted.Swap(&channel)
	return channel, func() { s.diverted.Store(previous) }
}

// interrupt delivers a Ctrl-C to whoever diverted it, and reports whether anyone did.
func (s *Signals) interrupt() bool {
	channel := s.diverted.Load()
	if channel != nil {
		select {
		case *channel <- struct{}{}:
		default:
		}
	}
	return channel != nil
}
