package chaos

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/test/chaos/check"
	"github.com/belay/belay/test/chaos/settings"
)

// routes are the webhooks for notices. A route's ID is also the name of the environment
// variable that holds its URL, which is different for each worker.
var routes = []check.Route{{ID: settings.PlainNotices}, {ID: settings.IdempotentNotices, Idempotent: true}}

// givenUp matches the warning with which a worker gives a notice up, and captures the root run's ID.
var givenUp = regexp.MustCompile(`a notice may not have arrived, and is not sent again.*"run": ?"default/([^"/]+)`)

// awaitNotice makes the operator act as a person who does nothing until a notice tells them to.
// Belay may drop a notice that is no longer true, so only this shows that such a notice is sent.
func (o *operator) awaitNotice(subject check.Subject) {
	ctx, cancel := context.WithTimeout(o.following, stuckTimeout/2)
	defer cancel()
	await(ctx, func() bool { return o.world.Noticed(settings.IdempotentNotices, subject) })
	if o.following.Err() == nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.job.Awaited = append(o.job.Awaited, subject)
	}
}

// allNoticesSent reports whether each route has been told of every finished run, or has been given up on.
func (t *trial) allNoticesSent(runs []check.Run) bool {
	excused := t.noticesGivenUp()
	return !slices.ContainsFunc(runs, func(run check.Run) bool {
		return run.Finished && slices.ContainsFunc(routes, func(route check.Route) bool {
			return !t.world.Noticed(route.ID, check.Subject{Event: "finished", RunID: run.ID}) && (route.Idempotent || !slices.Contains(excused, run.ID))
		})
	})
}

// noticesGivenUp returns the runs for which a worker's log says that it gave a notice up.
func (t *trial) noticesGivenUp() (runIDs []string) {
	logs, err := filepath.Glob(filepath.Join(t.dir, "*.log"))
	require.NoError(t, err)
	for _, path := range logs {
		log, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, match := range givenUp.FindAllSubmatch(log, -1) {
			runIDs = append(runIDs, string(match[1]))
		}
	}
	return runIDs
}
