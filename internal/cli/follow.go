package cli

import (
	"context"
	"errors"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/host"
)

type followOptions struct {
	// after is the last event to leave out.
	after int64
	json  bool
}

// follow shows a run until it ends, and returns the command's error.
func (a *app) follow(ctx context.Context, run *belay.Run, options followOptions) error {
	defer a.keepHostUp(ctx)()
	v := &view{app: a, screen: a.screen, run: run}
	for event, err := range run.Events(ctx, options.after) {
		if err == nil && options.json {
			err = a.printJSONLine(event)
		} else if render := renderers[event.Type]; err == nil && render != nil {
			err = render(v, event)
		}
		if err != nil {
			return err
		}
	}
	result, err := run.Result(ctx)
	if err != nil {
		return err
	}
	if !options.json {
		if _, err := a.stdout.Write([]byte(clean(result.Text) + "\n")); err != nil {
			return err
		}
		a.screen.note("%s %s", result.Status, result.Error)
	}
	return outcome(result)
}

// view shows the events of one run to a person.
type view struct {
	app    *app
	screen *screen
	run    *belay.Run
}

var renderers = map[harness.EventType]func(*view, harness.Event) error{}

// onEvent says how to show the events of a type, whose data is a T. A file calls
// it from init.
func onEvent[T any](kind harness.EventType, render func(v *view, event harness.Event, data T)) {
	renderers[kind] = func(v *view, event harness.Event) error {
		var data T
		err := event.Decode(&data)
		if err == nil {
			render(v, event, data)
		}
		return err
	}
}

// print adds lines about an event, marked if it is a child's. The caller has
// cleaned them.
func (v *view) print(_ harness.Event, lines ...string) { v.screen.print(lines...) }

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
