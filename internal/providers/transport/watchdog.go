package transport

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/belay/belay/internal/providers/meter"
)

// hiddenIdleFactor is how many times the idle timeout a model may work on hidden output.
const hiddenIdleFactor = 6

// Watchdog cancels an exchange that has made no progress for the endpoint's idle timeout.
//
// Bytes are not progress, because a proxy can send keep-alives for ever on behalf of a
// model that has gone. So an adapter tells the watchdog what its stream holds, and the
// watchdog passes that on to the call's [meter.Meter]. Only the goroutine that reads the
// stream may use it.
type Watchdog struct {
	idle   time.Duration
	timer  *time.Timer
	cancel context.CancelCauseFunc
	meter  *meter.Meter

	// responded is set once the server has answered with a status of success.
	responded    bool
	lastProgress time.Time
	hidden       bool
}

type watchdogKey struct{}

// watch returns a watchdog, and the context that it cancels. The caller must stop it.
func watch(ctx context.Context, idle time.Duration) (context.Context, *Watchdog) {
	w := &Watchdog{idle: idle, meter: meter.FromContext(ctx), lastProgress: time.Now()}
	ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(idle, func() { w.cancel(errStalled) })
	return context.WithValue(ctx, watchdogKey{}, w), w
}

// WatchdogOf returns the watchdog of the exchange to which [Endpoint.Call] gave ctx.
func WatchdogOf(ctx context.Context) *Watchdog {
	w, _ := ctx.Value(watchdogKey{}).(*Watchdog)
	return w
}

// Output reports a piece of the answer, of thinking or of a tool call. White space is
// counted but is not progress, because some servers send it as a keep-alive.
func (w *Watchdog) Output(piece string) {
	w.meter.AddOutput(piece)
	if strings.TrimSpace(piece) != "" {
		w.progress()
	}
}

func (w *Watchdog) progress() {
	w.lastProgress = time.Now()
	w.timer.Reset(w.idle)
}

// SetHidden says whether the server has announced output that it may hold back, such as
// thinking. Keep-alives are then the only sign of a model at work, so they count as
// progress, for up to hiddenIdleFactor times the idle timeout.
func (w *Watchdog) SetHidden(hidden bool) {
	if hidden != w.hidden {
		w.hidden = hidden
		w.meter.SetHidden(hidden)
		w.progress()
	}
}

func (w *Watchdog) receivedBytes() {
	if w.hidden {
		w.timer.Reset(min(w.idle, hiddenIdleFactor*w.idle-time.Since(w.lastProgress)))
	}
}

func (w *Watchdog) stop() {
	w.SetHidden(false)
	w.timer.Stop()
	w.cancel(nil)
}

// mayBeBilled reports whether the server may have worked on an exchange that failed with
// err, although no output arrived. It has not if it sent an error, or if it closed the
// connection without any answer, as a tunnel does when nothing is behind it.
func (w *Watchdog) mayBeBilled(err error) bool {
	_, refused := errors.AsType[*Failure](err)
	return errors.Is(err, errStalled) || w.responded && !refused && !errors.Is(err, errWrongAPI)
}

// watchedBody tells the watchdog of each read, and enforces [MaxReplyBytes].
type watchedBody struct {
	io.ReadCloser
	watchdog *Watchdog
	size     int
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if n > 0 {
		b.watchdog.receivedBytes()
	}
	b.size += n
	if b.size > MaxReplyBytes {
		b.watchdog.cancel(errTooLarge)
		return 0, errTooLarge
	}
	return n, err
}
