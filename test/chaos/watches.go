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
	// resumeGrace is how long a worker may need to finish a request after a freeze.
	resumeGrace = 3 * time.Second
)

// watches all read the same mailbox. A watch's ID is also the name of the environment
// variable that holds its webhook's URL, which is different for each worker.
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

// attendWatch resolves each send whose outcome is unknown to the watch, according to
// whether the digest really arrived.
func (t *trial) attendWatch(w *belay.Watch) {
	for sleep(t.ctx, time.Second) {
		status, err := w.Status(t.ctx)
		if err != nil || status.Hold != watch.HoldUnknown {
			continue
		}
		arrived := func() bool {
			return slices.ContainsFunc(t.world.Digests(w.ID()), func(d check.Digest) bool { return d.ID == status.Digest })
		}
		// A digest that has not arrived may still do so while its sender is frozen.
		for _, worker := range t.injector.workers {
			if !arrived() {
				sleep(t.ctx, time.Until(worker.frozenUntil().Add(resumeGrace)))
			}
		}
		_ = w.Resolve(t.ctx, truth(arrived())) // If that fails, the send is still unknown.
	}
}

// allMailReported reports whether the watches have reported the last message and have
// nothing pending.
func (t *trial) allMailReported(mail []string) bool {
	statuses, err := t.client.Watches(t.ctx)
	return err == nil && !slices.ContainsFunc(statuses, func(status watch.Status) bool {
		return status.Pending > 0 || len(mail) > 0 && !slices.ContainsFunc(t.world.Digests(status.ID), func(d check.Digest) bool {
			return slices.Contains(d.Mail, mail[len(mail)-1])
		})
	})
}
