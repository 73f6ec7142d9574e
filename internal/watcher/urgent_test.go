package watcher_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/watch"
)

// atNight returns a watch whose quiet hours end six hours after the rig's clock starts.
func atNight() watch.Definition {
	d := define()
	d.TimeZone, d.QuietHours = "UTC", watch.QuietHours{Start: "10:00", End: "18:00"}
	return d
}

// judge is a triager that takes the first word of a subject as the verdict, and fails at "fail".
type judge struct{ runs *int }

func (judge) Check(context.Context, store.Watch) error { return nil }

func (j judge) Run(_ context.Context, _ store.Watch, digest watch.Digest) (*harness.Result, error) {
	*j.runs++
	var verdicts []string
	for i, event := range digest.Events {
		if event.Subject == "fail" {
			return &harness.Result{Status: harness.Failed}, nil
		}
		verdicts = append(verdicts, fmt.Sprintf(`{"id": "%d", "verdict": %q, "summary": "About %s."}`, i+1, strings.Fields(event.Subject)[0], event.Subject))
	}
	return &harness.Result{Status: harness.Completed, Output: json.RawMessage(`{"verdicts": [` + strings.Join(verdicts, ",") + `]}`)}, nil
}

func TestUrgentEventsPassTheRulesUnderACapOfTheirOwn(t *testing.T) {
	r, d := newRig(t), atNight()
	d.Urgent, d.MaxUrgentPerDay, d.MaxPerDay = `event.subject.startsWith("down")`, 2, 1
	r.add(d)
	for _, subjects := range [][]string{{"a", "down 1", "b"}, {"down 2"}, {"c", "down 3"}} {
		r.feed.add(subjects...)
		r.after(time.Minute)
	}
	assert.Equal(t, [][]string{{"down 1"}, {"down 2"}}, r.sink.batches())
	assert.Equal(t, "Urgent, inbox: 1 new message", r.sink.digests[0].Title())
	assert.Equal(t, []int{0, 2, 4}, []int{r.status().SendsToday, r.status().UrgentToday, r.status().Pending})

	r.after(6 * time.Hour)
	assert.Equal(t, []string{"a", "b", "c", "down 3"}, r.sink.batches()[2])
	assert.Zero(t, r.status().Pending)
}

func TestAnUrgentEventDoesNotWaitBehindADigestThatTheRulesHold(t *testing.T) {
	r, d := newRig(t), atNight()
	d.Urgent = `event.subject == "down"`
	r.now = r.now.Add(-2*time.Hour - time.Second)
	r.add(d)
	r.feed.add("a")
	r.sink.before = once(errRefused)
	r.after(0)
	r.feed.add("down")
	r.after(time.Hour)
	assert.Equal(t, [][]string{{"a"}, {"down"}}, r.sink.batches())
}

func TestSendNowPassesTheRulesOnlyForWhatIsPending(t *testing.T) {
	r, d := newRig(t), atNight()
	d.MaxPerDigest = 2
	r.add(d)
	r.feed.add("a", "b", "c")
	r.after(0)
	require.NoError(t, r.SendNow(t.Context(), key))
	r.feed.add("later")
	r.after(0)
	assert.Equal(t, [][]string{{"a", "b"}, {"c"}}, r.sink.batches())
	assert.Equal(t, watch.HoldQuietHours, r.status().Hold)
}

func TestVerdictsDropAndHurryEventsBeforeTheRulesApply(t *testing.T) {
	r, d, runs := newRig(t), atNight(), 0
	r.Triager, d.Triage = judge{&runs}, &watch.Triage{Verdicts: true, MaxRunsPerDay: 3}
	r.add(d)
	for _, subjects := range [][]string{{"drop advert"}, {"normal invoice", "urgent outage", "drop spam"}, {"fail"}, {"urgent but unjudged"}} {
		r.feed.add(subjects...)
		r.after(time.Minute)
	}
	assert.Equal(t, [][]string{{"urgent outage"}}, r.sink.batches())
	assert.Equal(t, "Urgent, inbox: 1 new message\n• (no sender): About urgent outage.", r.sink.digests[0].Text())
	assert.Equal(t, []string{"added", "dropped", "dropped", "sent"}, r.actions())
	assert.Equal(t, []int{3, 0}, []int{runs, r.status().SendsToday})
	assert.Contains(t, r.problems(), "max_runs_per_day")

	r.after(6 * time.Hour)
	assert.Equal(t, []string{"normal invoice", "fail", "urgent but unjudged"}, r.sink.batches()[1])
}

func TestACrashAtAnyStepKeepsEveryVerdict(t *testing.T) {
	r, d := newRig(t), atNight()
	r.Triager, d.Triage, d.MaxUrgentPerDay, d.Notify = judge{new(int)}, &watch.Triage{Verdicts: true}, 100, destination{Idempotent: true}
	r.add(d)
	for step, died := 0, true; died; step++ {
		r.feed.add("drop it", "normal one", "urgent one")
		died = r.wakeAndDie(step)
		r.after(time.Minute)
		require.Len(t, r.subjects(), step+1)
		require.Equal(t, []int{step + 1, step + 1}, []int{r.status().Pending, r.status().UrgentToday})
	}
	assert.NotContains(t, r.subjects(), "normal one")
}

func TestSendNowDoesNotLiftTheCapOnLaterUrgentEvents(t *testing.T) {
	r, d := newRig(t), atNight()
	d.Urgent, d.MaxUrgentPerDay, d.MaxPerDigest = `event.subject.startsWith("down")`, 1, 1
	r.add(d)
	r.feed.add("a", "b")
	r.after(0)
	require.NoError(t, r.SendNow(t.Context(), key))
	r.feed.add("down 1", "down 2", "down 3")
	r.after(0)
	assert.Equal(t, []string{"a", "b", "down 1"}, r.subjects())
}
