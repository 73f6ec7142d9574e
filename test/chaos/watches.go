package chaos

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit/fakegmail"
	"github.com/belay/belay/test/chaos/check"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
	"github.com/belay/belay/watch/webhook"
)

const (
	mailInterval = 300 * time.Millisecond
	// lastWords is how long a worker that has thawed may need to finish a request.
	lastWords = 3 * time.Second
)

// watches read the same mailbox. An ID is also the variable that holds the URL of
// the webhook, which differs by worker.
var watches = []check.Watch{{ID: "PLAIN"}, {ID: "IDEMPOTENT", Idempotent: true}}

func (t *trial) addWatches() {
	token := t.mailbox.WriteToken(t, t.dir)
	for _, w := range watches {
		added, err := t.client.AddWatch(t.ctx, watch.Definition{
			ID:     w.ID,
			Source: gmail.Source{Mailbox: fakegmail.Mailbox, TokenFile: token},
			Notify: webhook.Destination{URLEnv: w.ID, Idempotent: w.Idempotent},
			Rules:  watch.Rules{PollInterval: 2 * time.Second, Cooldown: -1, MaxPerDay: 10_000},
		})
		require.NoError(t, err)
		t.background.Go(func() { t.attendWatch(added) })
	}
}

// sendMail fills the mailbox until ctx is done, and returns the messages' IDs.
func (t *trial) sendMail(ctx context.Context) (ids []string) {
	for sleep(ctx, mailInterval) {
		ids = append(ids, t.mailbox.Add(fakegmail.Mail{Subject: fmt.Sprint("Message ", len(ids))}))
	}
	return ids
}

// attendWatch tells a watch the truth about each send that it cannot account for.
func (t *trial) attendWatch(w *belay.Watch) {
	for sleep(t.ctx, time.Second) {
		status, err := w.Status(t.ctx)
		if err != nil || status.Hold != watch.HoldUnknown {
			continue
		}
		arrived := func() bool {
			return slices.ContainsFunc(t.world.Digests(w.ID()), func(d check.Digest) bool { return d.ID == status.Digest })
		}
		// That it has not arrived proves nothing while its sender may be frozen.
		for _, worker := range t.injector.workers {
			if !arrived() {
				sleep(t.ctx, time.Until(worker.thaw().Add(lastWords)))
			}
		}
		_ = w.Resolve(t.ctx, truth(arrived())) // If that fails, the send is still unknown.
	}
}

// announced reports whether the watches have sent the last message, and are idle.
func (t *trial) announced(mail []string) bool {
	statuses, err := t.client.Watches(t.ctx)
	return err == nil && !slices.ContainsFunc(statuses, func(status watch.Status) bool {
		return status.Pending > 0 || len(mail) > 0 && !slices.ContainsFunc(t.world.Digests(status.ID), func(d check.Digest) bool {
			return slices.Contains(d.Mail, mail[len(mail)-1])
		})
	})
}
