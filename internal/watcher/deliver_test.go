package watcher_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/smtp"
	"github.com/belay/belay/watch/webhook"
)

func TestEventsWaitForTheRulesAndThenGoTogether(t *testing.T) {
	r, d := newRig(t), define()
	d.Rules = watch.Rules{TimeZone: "UTC", QuietHours: watch.QuietHours{Start: "23:00", End: "7:00"}, MaxPerDay: 2, MaxPerDigest: 3}
	d.Filter = `event.subject != "spam"`
	r.feed.add("old")
	r.add(d)
	r.feed.add("a", "spam")
	r.after(0)
	r.feed.add("b")
	assert.Equal(t, r.now.Add(time.Minute), r.after(time.Second).Due, "the cooldown ends before the next poll")
	assert.Equal(t, watch.HoldCooldown, r.status().Hold)
	r.after(time.Minute)

	r.feed.add("c", "d")
	assert.Zero(t, r.after(time.Hour).Due, "a later poll sets the timer")
	status := r.status()
	assert.Equal(t, []any{2, 2, watch.HoldDailyCap, time.Date(2027, 1, 11, 7, 0, 0, 0, time.UTC)}, []any{status.Pending, status.SendsToday, status.Hold, status.NextDelivery})
	r.feed.add("e", "f")
	r.after(12 * time.Hour)
	assert.Equal(t, watch.HoldQuietHours, r.status().Hold)
	r.after(6 * time.Hour)
	r.after(time.Minute)
	assert.Equal(t, [][]string{{"a"}, {"b"}, {"c", "d", "e"}, {"f"}}, r.sink.batches())
}

func TestARefusedDigestGivesBackItsSlotAndStaysTheSame(t *testing.T) {
	r := newRig(t)
	r.add(define())
	r.sink.before = once(errRefused, watch.NotSent(&watch.BusyError{Err: errors.New("slow down"), RetryAfter: 2 * time.Minute}))
	r.feed.add("a")
	assert.Equal(t, r.now.Add(5*time.Second), r.after(0).Due)
	status := r.status()
	assert.Equal(t, []any{0, watch.HoldRetry, "send: refused\n"}, []any{status.SendsToday, status.Hold, r.problems()})

	r.feed.add("b")
	r.after(5 * time.Second)
	r.after(119 * time.Second)
	assert.Empty(t, r.sink.digests)
	r.after(time.Second)
	assert.Equal(t, [][]string{{"a"}, {"b"}}, r.sink.batches())
	assert.Equal(t, status.Digest, r.sink.digests[0].ID)
	assert.Empty(t, r.problems())
}

func TestALostReplyHoldsNewerDigestsUntilAPersonDecides(t *testing.T) {
	for as, want := range map[harness.Resolution]int{harness.Happened: 2, harness.Skip: 2, harness.Retry: 3} {
		hook, server := mailtest.NewHook(t), mailtest.NewSMTP(t, "starttls")
		hook.Script(mailtest.LoseReply)
		server.Script(mailtest.LoseReply)
		for notify, received := range map[watch.Destination]func() int{
			webhook.Destination{URL: hook.URL}: func() int { return len(hook.Payloads()) },
			smtp.Destination{MailServer: server.MailServer, From: mailtest.Username, To: mailtest.Username}: func() int { return len(server.Messages()) },
		} {
			r, d := newRig(t), define()
			d.Notify = notify
			r.add(d)
			assert.ErrorContains(t, r.Resolve(t.Context(), key, as), "no send to resolve")
			r.feed.add("a")
			r.after(0)
			r.feed.add("b")
			r.after(time.Hour)
			status := r.status()
			assert.Equal(t, []any{1, 2, 1, watch.HoldUnknown}, []any{received(), status.Pending, status.SendsToday, status.Hold})
			assert.Contains(t, r.problems(), "belay watch resolve inbox")

			require.NoError(t, r.Resolve(t.Context(), key, as))
			r.after(0)
			assert.Equal(t, []any{want, 0, 2, ""}, []any{received(), r.status().Pending, r.status().SendsToday, r.problems()})
			assert.Equal(t, []string{"added", "unknown", "resolved", "sent"}, slices.Compact(r.actions()))
		}
	}
}

func TestAnIdempotentWebhookIsResentWithTheSameKey(t *testing.T) {
	r, d, hook := newRig(t), define(), mailtest.NewHook(t)
	d.Notify = webhook.Destination{URL: hook.URL, Idempotent: true}
	r.add(d)
	hook.Script(mailtest.LoseReply, 500, 500, 500, 500)
	r.feed.add("a")
	for range 3 {
		r.after(time.Minute)
		assert.Equal(t, 1, r.status().SendsToday, "a send in doubt keeps its slot")
	}
	payloads := hook.Payloads()
	require.Len(t, payloads, 2)
	assert.Equal(t, payloads[0], payloads[1])
	assert.Equal(t, []string{"added", "sent"}, r.actions())
}

func TestQuietHoursAreCheckedAgainBeforeEachDispatch(t *testing.T) {
	r, d := newRig(t), define()
	d.Notify, d.TimeZone, d.QuietHours = destination{Idempotent: true}, "UTC", watch.QuietHours{Start: "12:01", End: "13:00"}
	r.add(d)
	r.sink.before = func() error {
		r.now, r.sink.before = r.now.Add(time.Minute), nil
		return errLostRequest
	}
	r.feed.add("a")
	r.after(0)
	assert.Empty(t, r.sink.digests)
	r.after(time.Hour)
	assert.Len(t, r.sink.digests, 1)
}

func TestAWorkerCanWithdrawItsPermission(t *testing.T) {
	r := newRig(t)
	var refusal error
	r.Authorize = func(context.Context, harness.Identity, watch.Definition) error { return refusal }
	r.add(define())
	r.feed.add("a")
	r.feed.onRead = func() { refusal = errors.New("ada has left") }
	r.after(0)
	assert.Empty(t, r.sink.digests)
	assert.Contains(t, r.problems(), "send: the worker does not allow the watch: ada has left")
	assert.ErrorContains(t, r.activate(owner, define()), "ada has left")
}

func TestPermissionIsCheckedAgainBeforeEachDispatch(t *testing.T) {
	r, d := newRig(t), define()
	var refusal error
	r.Authorize = func(context.Context, harness.Identity, watch.Definition) error { return refusal }
	d.Notify = destination{Idempotent: true}
	r.add(d)
	r.sink.before = func() error {
		refusal, r.sink.before = errors.New("ada has left"), nil
		return errLostRequest
	}
	r.feed.add("a")
	r.after(0)
	assert.Empty(t, r.sink.digests)
	assert.Contains(t, r.problems(), "ada has left")

	refusal = nil
	r.after(time.Minute)
	assert.Equal(t, []int{1, 1}, []int{len(r.sink.digests), r.status().SendsToday})
}

func TestASlowPollCannotMoveTheCursorBack(t *testing.T) {
	r := newRig(t)
	r.add(define())
	r.feed.add("a")
	r.feed.onRead = func() {
		r.feed.onRead = nil
		r.feed.add("b")
		r.after(0)
		// The slow poll is left with only the page that it has already read.
		r.feed.onRead = func() { r.feed.err = errors.New("down") }
	}
	r.after(0)
	assert.Equal(t, "2", r.status().Cursor)
	assert.Equal(t, [][]string{{"a", "b"}}, r.sink.batches())
}

func TestANewDestinationIsNotAskedAboutASendToTheOld(t *testing.T) {
	r, d := newRig(t), define()
	r.add(d)
	r.sink.before = once(errLostRequest)
	r.feed.add("a")
	r.after(0)
	d.Version, d.Notify = 2, reconciler{}
	r.add(d)
	r.after(time.Minute)
	assert.Equal(t, watch.HoldUnknown, r.status().Hold)
}

func wakesAtOnceAnnounceEachEventOnce(t *testing.T, r *rig) {
	d := define()
	d.MaxPerDigest, r.feed.pageSize = 2, 2
	r.add(d)
	want := []string{"a", "b", "c", "d", "e", "f", "g"}
	r.feed.add(want...)
	causes := []wire.WakeCause{wire.BySchedule, wire.ByPush, wire.ByUser}
	// All three have read the first page before any of them stores it.
	arrived, all := make(chan struct{}, 100), make(chan struct{})
	r.feed.onRead = func() { arrived <- struct{}{}; <-all }
	var wakes sync.WaitGroup
	for _, cause := range causes {
		wakes.Go(func() {
			_, err := wake(t.Context(), r.Engine, cause)
			assert.NoError(t, err)
		})
		<-arrived
	}
	close(all)
	wakes.Wait()
	assert.Equal(t, want, slices.Concat(r.sink.batches()...))
	assert.Equal(t, len(r.sink.digests), r.status().SendsToday)
}

type triager struct {
	runs   map[string]bool
	result *harness.Result
}

func (*triager) Check(context.Context, store.Watch) error { return nil }

func (t *triager) Run(_ context.Context, _ store.Watch, digest watch.Digest) (*harness.Result, error) {
	t.runs[store.TriageRunID(digest.Watch, digest.ID)] = true
	return t.result, nil
}

func TestADigestGoesOutWhateverBecomesOfItsTriage(t *testing.T) {
	r, d, agent := newRig(t), define(), &triager{runs: map[string]bool{}}
	r.Triager, d.Triage = agent, &watch.Triage{}
	r.add(d)
	r.feed.add("a")
	assert.NotEmpty(t, r.after(0).Triage)
	assert.True(t, agent.runs[r.status().TriageRun])
	r.after(11 * time.Minute)
	assert.Contains(t, r.problems(), "did not answer within 10m")

	agent.result = &harness.Result{Status: harness.Stopped, Reason: "budget_exhausted", Text: "half"}
	r.feed.add("b")
	r.after(0)
	assert.Contains(t, r.problems(), "budget_exhausted")

	agent.result = &harness.Result{Status: harness.Completed, Text: "Pay c."}
	r.feed.add("c")
	r.after(0)
	assert.Empty(t, r.problems())
	require.Len(t, r.sink.digests, 3)
	assert.Equal(t, []string{"", "", "Pay c."}, []string{r.sink.digests[0].Answer, r.sink.digests[1].Answer, r.sink.digests[2].Answer})
	assert.Len(t, agent.runs, 3)
}

func oneConversationCausesOnlySoManyRunsADay(t *testing.T, r *rig) {
	d, agent := define(), &triager{runs: map[string]bool{}, result: &harness.Result{Status: harness.Completed, Text: "ok"}}
	r.Triager, d.Triage = agent, &watch.Triage{MaxPerThread: 2}
	r.add(d)
	for range 5 {
		r.feed.add("a reply")
		r.after(time.Minute)
	}
	assert.Equal(t, []int{5, 2}, []int{len(r.sink.digests), len(agent.runs)})
	r.feed.add("a reply", "b is new")
	r.after(time.Minute)
	r.feed.add("a reply")
	r.after(24 * time.Hour)
	assert.Len(t, agent.runs, 4)
}
