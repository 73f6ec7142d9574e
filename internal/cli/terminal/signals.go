package terminal

import (
	"context"
	"os"
	"os/signal"
	"sync/atomic"
	"syscall"

	"github.com/belay/belay/internal/cli/exit"
)

// Signals cancels the command's context on Ctrl-C, on SIGTERM, or when the terminal
// closes. The context's cause is then the exit status.
type Signals struct {
	diverted atomic.Pointer[chan struct{}]
}

// Watch starts to handle signals. It returns the context that they cancel, and a function
// that stops the handling.
func (s *Signals) Watch(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	caught := make(chan os.Signal, 1)
	signal.Notify(caught, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup makes a process ignore it.
		signal.Notify(caught, syscall.SIGHUP)
	}
	go func() {
		for sig := range caught {
			if sig == syscall.SIGINT && s.interrupt() {
				continue
			}
			// If the command is slow to end, a second signal kills it.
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

// interrupt sends a Ctrl-C to the channel from Divert. It returns false if there is no
// such channel.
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
