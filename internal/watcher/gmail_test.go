package watcher_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakegmail"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/internal/watcher"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
)

// gmailRig watches a fake mailbox, and runs on its clock.
type gmailRig struct {
	*rig
	fake   *fakegmail.Server
	source gmail.Source
}

func newGmailRig(t *testing.T) *gmailRig {
	g := &gmailRig{rig: newRig(t), fake: fakegmail.New(t)}
	t.Setenv("GMAIL_BASE_URL", g.fake.URL)
	g.Now = g.fake.Now
	g.source = gmail.Source{Mailbox: fakegmail.Mailbox, TokenFile: g.fake.WriteToken(t, t.TempDir())}
	return g
}

func (g *gmailRig) define() watch.Definition {
	d := define()
	d.Source, d.MaxPerDay = g.source, 1000
	return d
}

func (g *gmailRig) after(d time.Duration) wire.Delivered {
	g.fake.Advance(d)
	return g.rig.after(0)
}

func (g *gmailRig) mail(subject string, labels ...string) string {
	return g.fake.Add(fakegmail.Mail{Subject: subject, Labels: labels})
}

func (r *rig) subjects() []string { return slices.Concat(r.sink.batches()...) }

func TestGmailAnnouncesOnlyNewMailWithAListedLabel(t *testing.T) {
	g := newGmailRig(t)
	g.source.Labels = []string{"inbox", "invoices"}
	old := g.mail("old", "CATEGORY_SOCIAL")
	g.add(g.define())
	g.fake.Relabel(old, "INBOX")
	g.mail("draft", "DRAFT", "Label_7")
	g.mail("reply", "SENT", "INBOX")
	g.mail("elsewhere", "CATEGORY_SOCIAL")
	g.fake.Add(fakegmail.Mail{Subject: "a digest by SMTP", Headers: map[string]string{"x-belay-digest": "d1"}})
	deleted := g.mail("deleted")
	g.fake.Delete(deleted)
	id := g.fake.Add(fakegmail.Mail{From: "=?ISO-8859-1?Q?Zo=EB?= <zoe@example.org>", Subject: "=?ISO-2022-JP?B?GyRCQEE1YT1xGyhC?= =?utf-8?q?=0D=0ABcc:_x?=",
		Snippet: "it's <b>due</b>", Thread: "t1", Headers: map[string]string{"Date": "Mon, 4 Jan 2027 09:30:00 +0000"}})
	g.mail("Счёт", "Label_7")
	g.fake.Relabel(g.mail("archived since"), "IMPORTANT")
	g.after(time.Minute)
	g.after(time.Minute)

	require.Equal(t, []string{"請求書 Bcc: x", "Счёт", "archived since"}, g.subjects())
	assert.Equal(t, watch.Event{ID: id, Thread: "t1", From: "Zoë <zoe@example.org>", To: fakegmail.Mailbox, Subject: "請求書 Bcc: x",
		Date: time.Date(2027, 1, 4, 9, 30, 0, 0, time.UTC), Snippet: "it's <b>due</b>"}, g.sink.digests[0].Events[0])
	unseen, err := g.store.Unseen(t.Context(), key, []string{deleted})
	require.NoError(t, err)
	assert.Empty(t, unseen, "the skip is recorded")
	assert.Equal(t, 8, g.fake.Calls("messages.get"))
}

func TestGmailsExpiredHistoryLosesNothingAndRepeatsNothing(t *testing.T) {
	g := newGmailRig(t)
	old := g.mail("old, and read later")
	g.fake.Advance(time.Minute)
	g.mail("old by an instant")
	g.add(g.define())
	g.fake.Relabel(g.mail("announced"), "INBOX")
	g.after(time.Minute)

	g.mail("gap 1")
	g.mail("reply", "SENT", "INBOX")
	g.fake.Relabel(old, "INBOX")
	g.fake.Advance(40 * 24 * time.Hour)
	g.fake.DelaySearch(time.Hour)
	g.mail("gap 2, which no search finds yet")
	g.fake.ForgetHistory()
	g.fake.Fail("messages.list", fakegmail.Fault{Status: 500})
	g.after(0)
	g.after(time.Minute)
	g.mail("later")
	g.after(time.Minute)
	g.fake.ForgetHistory()
	g.after(2 * time.Hour)
	assert.Equal(t, []string{"announced", "gap 1", "gap 2, which no search finds yet", "later"}, g.subjects())
	assert.Empty(t, g.problems())

	searches := g.fake.Calls("messages.list")
	g.after(time.Minute)
	assert.Equal(t, searches, g.fake.Calls("messages.list"), "the fresh cursor holds")
}

func TestAGmailBacklogDrainsInOrder(t *testing.T) {
	testenv.Long(t)
	g := newGmailRig(t)
	g.add(g.define())
	var want []string
	for i := range 10_000 {
		want = append(want, fmt.Sprint(i))
		g.mail(want[i])
		g.fake.Advance(time.Minute)
	}
	g.after(0)
	assert.Equal(t, want[:500], g.subjects(), "a wake reads five pages")
	assert.True(t, g.status().Backlog)
	for wakes := 1; g.status().Backlog; wakes++ {
		require.Less(t, wakes, 30)
		if wakes == 15 {
			g.fake.ForgetHistory()
		}
		g.after(5 * time.Minute)
	}
	assert.Equal(t, want, g.subjects())
	assert.Equal(t, 10_000, g.fake.Calls("messages.get"))
	assert.Less(t, g.fake.Calls("messages.list"), 400)
}

func TestGmailsRateLimitsAreWaitedOutWithoutLosingProgress(t *testing.T) {
	g := newGmailRig(t)
	g.add(g.define())
	g.mail("a")
	g.mail("b")
	g.fake.Fail("messages.get", fakegmail.Fault{}, fakegmail.Fault{Status: 403, Reason: "userRateLimitExceeded"}, fakegmail.Fault{Status: 429, RetryAfter: "600"})
	polled, err := g.Poll(t.Context(), wire.WatchWake{Watch: key})
	require.NoError(t, err)
	assert.Equal(t, 1, polled.Events)
	assert.Positive(t, polled.Busy)
	g.after(time.Minute)
	g.after(5 * time.Minute)
	assert.Equal(t, 3, g.fake.Calls("messages.get"))
	assert.Contains(t, g.problems(), "Gmail answered 429")
	g.after(5 * time.Minute)
	assert.Equal(t, []string{"a", "b"}, g.subjects())
	assert.Empty(t, g.problems())
}

func TestGmailsTokenIsRefreshedUntilItIsRevoked(t *testing.T) {
	g := newGmailRig(t)
	g.add(g.define())
	g.fake.ExpireAccess()
	g.mail("a")
	for range 3 {
		g.after(time.Minute)
	}
	assert.Equal(t, []any{[]string{"a"}, 1, ""}, []any{g.subjects(), g.fake.Calls("token"), g.problems()})

	g.fake.Revoke()
	g.mail("b")
	g.after(time.Minute)
	g.after(time.Minute)
	assert.Regexp(t, `is revoked or expired \(invalid_grant\): run "belay watch auth gmail .*token.json"`, g.problems())
	assert.NotContains(t, g.problems(), fakegmail.SecretPrefix)
	g.fake.WriteToken(t, g.source.TokenFile+"/..")
	g.after(time.Minute)
	assert.Equal(t, []any{[]string{"a", "b"}, ""}, []any{g.subjects(), g.problems()})
}

func TestGmailsSubscriptionIsRenewedDailyAndPollingBacksItUp(t *testing.T) {
	g := newGmailRig(t)
	g.source.Topic = "projects/another/topics/mail"
	assert.ErrorContains(t, g.activate(owner, g.define()), "the topic must be in the OAuth client's project")
	g.source.Topic = "projects/test/topics/mail"
	g.add(g.define())
	g.after(23 * time.Hour)
	assert.Equal(t, 2, g.fake.Calls("watch"))
	g.mail("before a renewal")
	g.after(time.Hour)
	assert.WithinDuration(t, g.Now().Add(7*24*time.Hour), g.status().SubscribedUntil, time.Minute)

	g.fake.Fail("watch", fakegmail.Fault{Status: 403, Reason: "forbidden"})
	g.mail("while it has lapsed")
	g.after(8 * 24 * time.Hour)
	assert.Contains(t, g.problems(), "subscription: watch the mailbox: Gmail answered 403")
	assert.True(t, g.status().SubscribedUntil.Before(g.Now()))
	assert.Equal(t, []string{"before a renewal", "while it has lapsed"}, g.subjects())
	g.after(5 * time.Minute)
	assert.Empty(t, g.problems())

	second := g.define()
	second.ID = "second"
	g.add(second)
	for _, c := range [][2]string{{"inbox", g.source.Topic}, {"second", ""}} {
		key := wire.NewWatchKey(owner.Tenant, c[0])
		require.NoError(t, g.SetState(t.Context(), key, watch.Deleted))
		require.NoError(t, g.Retire(t.Context(), key))
		assert.Equal(t, c[1], g.fake.Topic(), "the last watch of a mailbox stops its subscription")
	}
}

func TestAPushConcernsOnlyTheActiveSubscribedWatchesOfItsMailbox(t *testing.T) {
	g := newGmailRig(t)
	for id, topic := range map[string]string{"inbox": "projects/test/topics/mail", "paused": "projects/test/topics/mail", "polled": ""} {
		g.source.Topic = topic
		d := g.define()
		d.ID = id
		g.add(d)
	}
	require.NoError(t, g.SetState(t.Context(), wire.NewWatchKey(owner.Tenant, "paused"), watch.Paused))
	for mailbox, want := range map[string][]wire.WatchKey{fakegmail.Mailbox: {key}, "other@example.com": nil} {
		watches, err := g.Subscribed(t.Context(), watcher.Stream("gmail", mailbox))
		require.NoError(t, err)
		var keys []wire.WatchKey
		for _, w := range watches {
			keys = append(keys, w.Key)
		}
		assert.Equal(t, want, keys, mailbox)
	}
}

func (g *gmailRig) sendThroughGmail() {
	d := g.define()
	d.Notify = gmail.Destination{Mailbox: fakegmail.Mailbox, TokenFile: g.source.TokenFile}
	g.add(d)
}

func TestAGmailSendThatGoesWrongIsReconciled(t *testing.T) {
	for _, c := range []struct {
		method string
		fault  fakegmail.Fault
		want   []string
	}{
		{"drafts.send", fakegmail.Fault{LoseReply: true}, []string{"added", "unknown", "reconciled"}},
		{"drafts.send", fakegmail.Fault{LoseRequest: true}, []string{"added", "unknown", "sent"}},
		{"drafts.send", fakegmail.Fault{Status: 500}, []string{"added", "unknown", "sent"}},
		{"drafts.send", fakegmail.Fault{Status: 429}, []string{"added", "sent"}},
		{"drafts.create", fakegmail.Fault{LoseReply: true}, []string{"added", "sent"}},
	} {
		g := newGmailRig(t)
		g.sendThroughGmail()
		g.fake.DelaySearch(10 * time.Minute)
		g.fake.Fail(c.method, c.fault)
		g.mail("a")
		assert.NotZero(t, g.after(0).Due)
		for range 15 {
			g.after(time.Minute)
		}
		assert.Len(t, g.fake.Sent(), 1, "%+v", c)
		assert.Equal(t, []any{c.want, 1, ""}, []any{g.actions(), g.status().SendsToday, g.problems()}, "%+v", c)
	}
}

func TestASentDraftThatKeepsItsIDCountsAsSent(t *testing.T) {
	g := newGmailRig(t)
	g.sendThroughGmail()
	g.fake.KeepSentDrafts()
	g.fake.Fail("drafts.send", fakegmail.Fault{LoseReply: true})
	for _, subject := range []string{"a", "b"} {
		g.mail(subject)
		g.after(5 * time.Minute)
	}
	assert.Len(t, g.fake.Sent(), 2)
	assert.Equal(t, []string{"added", "reconciled", "sent"}, g.actions())
}

func TestGmailGivesTheWholeTextOnlyToAWatchThatUsesIt(t *testing.T) {
	g := newGmailRig(t)
	d := g.define()
	d.Filter = `event.text.contains("page 9")`
	g.add(d)
	g.fake.Add(fakegmail.Mail{Subject: "long", Body: "It is on page 9."})
	g.fake.Add(fakegmail.Mail{Subject: "short", Body: "No."})
	g.after(0)
	require.Equal(t, []string{"long"}, g.subjects())
	assert.Empty(t, g.sink.digests[0].Events[0].Text)
}

func TestACrashAtAnyStepSendsThroughGmailOnce(t *testing.T) {
	g := newGmailRig(t)
	g.sendThroughGmail()
	for step, died := 0, true; died; step++ {
		g.mail("a")
		died = g.wakeAndDie(step)
		g.after(5 * time.Minute)
		require.Len(t, g.fake.Sent(), step+1)
		require.Zero(t, g.status().Pending)
	}
	assert.Contains(t, g.actions(), "reconciled")
}
