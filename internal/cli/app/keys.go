package app

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/model"
)

// ConsentTimeout is how long a command waits for the user to log in with a browser.
const ConsentTimeout = 10 * time.Minute

// resumeTimeout bounds the wait for runs to accept a resume, which a run with no worker
// never does.
const resumeTimeout = 30 * time.Second

// exportedKeys returns the provider credentials in this command's environment.
func exportedKeys(home string) []keyring.Credential {
	return keyring.Credentials(localhost.Providers(home), environ.Of(nil))
}

// handKeys gives the local host this command's keys, after any others. If the host lacked
// one, the runs that are paused for want of a key try again.
func (a *App) handKeys(ctx context.Context, home string, others []keyring.Credential) {
	credentials := slices.Concat(others, exportedKeys(home))
	if len(credentials) == 0 {
		return
	}
	// If the host is down, whatever needs it next reports that.
	if lacked, _ := localhost.HandKeys(ctx, home, credentials); !lacked {
		return
	}
	paused, err := a.pausedRuns(ctx, needsKey)
	if err == nil {
		err = resumeAll(ctx, paused)
	}
	if err != nil && ctx.Err() == nil {
		a.Screen.Warn("the runs that wait for a key will try again by themselves, but not at once: %v", err)
	}
}

// needsKey reports whether another key could end a pause.
func needsKey(pause harness.Pause) bool {
	return pause.Reason == string(model.BadKey) || pause.Reason == string(model.NoCredit)
}

// replaceKeys gives an unfinished run this command's keys, if the host has lost the run's
// own or the provider has refused them. It reports whether the run got a new key.
func (a *App) replaceKeys(ctx context.Context, info belay.Info) (replaced bool, err error) {
	if !UsesLocalHost() {
		return false, nil
	}
	home, err := localhost.Home()
	if err != nil {
		return false, err
	}
	folder, root := environ.In(home), string(runid.Key(info.WorkflowID).Root())
	run, err := folder.Get(root)
	if err != nil || !run.Inherited {
		return false, nil // The worker reports a file that cannot be read.
	}
	offered := exportedKeys(home)
	if info.Paused == nil || !needsKey(*info.Paused) {
		held, _ := localhost.HeldKeys(ctx, home) // A host that is down holds none.
		offered = keyring.ForLost(run, offered, held)
	}
	before := slices.Clone(run.Keys)
	if changed := keyring.Replace(&run, offered); len(changed) > 0 {
		a.Screen.Note("Run %s now uses this shell's %s.", info.ID, strings.Join(changed, " and "))
	}
	if slices.Equal(before, run.Keys) {
		return false, nil
	}
	err = folder.Put(root, run)
	return err == nil, err
}

// ResumePaused makes the user's paused runs try again at once, and says how many there
// were. It starts the local host only if there are any.
func (a *App) ResumePaused(ctx context.Context) error {
	paused, err := a.pausedRuns(ctx, func(harness.Pause) bool { return true })
	if err != nil || len(paused) == 0 {
		return err
	}
	if _, err := a.ConnectToExisting(ctx); err != nil {
		return err
	}
	defer a.KeepHostUp(ctx)()
	if err := resumeAll(ctx, paused); err != nil {
		return err
	}
	a.Screen.Note("Resumed %s.", english.Plural(len(paused), "paused run", ""))
	return nil
}

// pausedRuns returns those of the user's paused runs whose pause matches.
func (a *App) pausedRuns(ctx context.Context, matches func(harness.Pause) bool) (paused []*belay.Run, err error) {
	client, err := a.OpenOwnRuns(ctx)
	if err != nil {
		return nil, err
	}
	for summary, err := range client.List(ctx, belay.ListOptions{Open: true}) {
		if err != nil {
			return nil, err
		}
		if summary.Paused == nil || !matches(*summary.Paused) {
			continue
		}
		run, err := client.Run(ctx, summary.ID)
		if err != nil {
			return nil, err
		}
		paused = append(paused, run)
	}
	return paused, nil
}

// resumeAll resumes the runs at the same time, so that one that does not answer delays no other.
func resumeAll(ctx context.Context, runs []*belay.Run) error {
	ctx, cancel := context.WithTimeout(ctx, resumeTimeout)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(16)
	for _, run := range runs {
		group.Go(func() error {
			// A rejection means that the run has ended in the meantime.
			if err := run.Resume(ctx); err != nil && !errors.As(err, new(*harness.Rejection)) {
				return fmt.Errorf("resume run %s: %w", run.ID(), err)
			}
			return nil
		})
	}
	return group.Wait()
}
