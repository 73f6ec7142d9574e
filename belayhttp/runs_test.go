package belayhttp

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestARunIsStartedOnceFollowedAndApproved(t *testing.T) {
	s := newSite(t, nil)
	const body = `{"id": "r", "session": "s", "input": "refund"}`
	s.start(body)
	first := s.follow(ada, "/v1/runs/r/events")
	events := first.until(harness.ApprovalRequested)
	require.NoError(t, first.Close())
	s.start(body)
	assert.Equal(t, "409 session_conflict", s.refusal(ada, "POST /v1/runs", `{"session": "s", "input": "Another."}`))

	rest := s.follow(ada, "/v1/runs/r/events?after=1", "Last-Event-ID", events[len(events)-1].id)
	request := s.show("r").Pending[0]
	s.must("POST /v1/runs/r/steer", `{"text": "Be brief."}`)
	s.must("POST /v1/runs/r/follow-up", `{"text": "And then?"}`)
	assert.Equal(t, "409 input_mismatch", s.refusal(ada, "POST /v1/runs/r/approve", `{"hash": "other"}`))
	approval := fmt.Sprintf(`{"id": "yes", "request_id": %q, "hash": %q, "reason": "Owed."}`, request.ID, request.Hash)
	s.must("POST /v1/runs/r/approve", approval)

	var applied []string
	events = append(events, rest.until("")...)
	for i, sent := range events {
		require.Equal(t, strconv.Itoa(i+1), sent.id)
		if event := decoded[harness.Event](t, []byte(sent.data)); event.Type == harness.InputApplied {
			applied = append(applied, temporaltest.Data[harness.Input](t, event).Mode)
		}
	}
	assert.Subset(t, applied, []string{"steer", "follow_up"})
	assert.Equal(t, harness.Completed, s.show("r").Result.Status)
	assert.Equal(t, http.StatusNoContent, s.must("GET /v1/runs/r/events", "", "Last-Event-ID", events[len(events)-1].id).status)

	s.must("POST /v1/runs/r/approve", approval)
	assert.Equal(t, "409 run_finished", s.refusal(ada, "POST /v1/runs/r/steer", `{"text": "Late."}`))
	assert.EqualValues(t, 1, s.refunds.Load())
}

func TestEachKindOfAnswerReachesItsRun(t *testing.T) {
	s := newSite(t, nil)
	denied, asking := s.start(`{"id": "denied", "input": "refund"}`), s.start(`{"id": "asking", "input": "question"}`)
	unsure, cancelled := s.start(`{"id": "unsure", "input": "wire"}`), s.start(`{"id": "cancelled", "input": "refund"}`)

	s.Await(denied, harness.ApprovalRequested, 1)
	s.must("POST /v1/runs/denied/deny", `{"reason": "No.", "final": true}`)
	assert.Equal(t, harness.ReasonDenied, s.Result(denied).Reason)

	s.Await(asking, harness.InputRequested, 1)
	assert.Equal(t, []string{"a", "b"}, s.show("asking").Pending[0].Question.Choices)
	assert.Equal(t, "400 invalid_input", s.refusal(ada, "POST /v1/runs/asking/reply", `{"text": "c"}`))
	s.must("POST /v1/runs/asking/reply", `{"text": "b"}`)
	assert.Equal(t, "Thanks.", s.Result(asking).Text)

	s.Await(unsure, harness.ApprovalRequested, 1)
	s.must("POST /v1/runs/unsure/approve", "")
	s.Await(unsure, harness.EffectUnknown, 1)
	s.must("POST /v1/runs/unsure/resolve", `{"as": "happened"}`)
	assert.Equal(t, "Sent.", s.Result(unsure).Text)

	s.must("POST /v1/runs/cancelled/cancel", "")
	assert.Equal(t, harness.Cancelled, s.Result(cancelled).Status)
	assert.Zero(t, s.refunds.Load())
}

func TestAChildIsReachedByItsEscapedID(t *testing.T) {
	s := newSite(t, nil)
	run := s.start(`{"input": "delegate"}`)
	child := s.Await(run, harness.RunStarted, 2).RunID
	events := s.follow(ada, "/v1/runs/"+url.PathEscape(child)+"/events").until("")
	assert.Equal(t, "One\n\ndata: two", s.show(url.PathEscape(child)).Result.Text)
	assert.Equal(t, http.StatusNoContent, s.must("GET /v1/runs/"+url.PathEscape(child)+"/events?after="+events[len(events)-1].id, "").status)
}

func TestPagesHoldEveryRunOnce(t *testing.T) {
	s := newSite(t, nil)
	s.Worker.Stop()
	for i := range 5 {
		s.start(fmt.Sprintf(`{"id": "r%d", "input": "Hello."}`, i))
	}
	var ids []string
	for cursor, pages := "", 1; ; pages++ {
		found := decoded[page](t, s.must("GET /v1/runs?limit=2&open=true&cursor="+cursor, "").body)
		for _, run := range found.Runs {
			ids = append(ids, run.ID)
		}
		if cursor = found.Next; cursor == "" {
			assert.Equal(t, 3, pages)
			break
		}
		s.start(`{"input": "A newer one moves no page."}`)
	}
	assert.Equal(t, []string{"r4", "r3", "r2", "r1", "r0"}, ids)
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	s := newSite(t, nil)
	s.Worker.Stop()
	s.start(`{"id": "r", "input": "` + strings.Repeat(`\u0061`, harness.MaxInputBytes-2) + `"}`)
	for _, body := range []string{"", "null", "[]", "{", `{"input": 1}`, `{"input": "a"} {}`, `{"input": "` + strings.Repeat("a", harness.MaxInputBytes) + `"}`} {
		assert.Equal(t, "400 invalid_request", s.refusal(ada, "POST /v1/runs", body))
	}
	assert.Equal(t, "413 too_large", s.refusal(ada, "POST /v1/runs", `{"input": "`+strings.Repeat("a", maxBodyBytes)+`"}`))
	for _, query := range []string{"?limit=0", "?limit=201", "?open=maybe", "?cursor=x", "?session=%00", "/r/events?after=-1", "/r/events?after=2", "/r/events?after=x"} {
		assert.Equal(t, "400 invalid_request", s.refusal(ada, "GET /v1/runs"+query, ""))
	}
	for _, path := range []string{"%00", "%ff", "r%2F..", "r/artifacts/%00"} {
		assert.Equal(t, "404 not_found", s.refusal(ada, "GET /v1/runs/"+path, ""))
	}
}

func TestAFailureOfTheServerIsNotDescribedToTheCaller(t *testing.T) {
	s := newSite(t, nil)
	s.Worker.Stop()
	require.NoError(t, s.Close())
	failed := s.do(ada, "GET /v1/runs", "")
	assert.Equal(t, http.StatusServiceUnavailable, failed.status)
	assert.NotContains(t, string(failed.body), "sql")
}

func TestAnInputThatNoWorkerAnswersTimesOut(t *testing.T) {
	s := newSite(t, nil)
	s.Worker.Stop()
	s.start(`{"id": "r", "input": "refund"}`)
	s.server.Config.Handler.(*handler).callTimeout = 200 * time.Millisecond
	assert.Equal(t, "504 timeout", s.refusal(ada, "POST /v1/runs/r/steer", `{"text": "Hello?"}`))
}

func TestAStreamNamesTheEventsThatAreNoLongerKept(t *testing.T) {
	s := newSite(t, nil)
	s.Result(s.start(`{"id": "old", "session": "s", "input": "Hello."}`))
	s.Worker.Stop()
	s.start(`{"session": "s", "input": "Go on."}`)
	_, err := s.Prune(s.Ctx, belay.PruneOptions{OlderThan: time.Nanosecond})
	require.NoError(t, err)

	earliest := strconv.FormatInt(s.show("old").LastSeq-1, 10)
	events := s.follow(ada, "/v1/runs/old/events?after=1").until("")
	require.Len(t, events, 2)
	assert.Equal(t, sent{earliest, "event_gap", `{"earliest":` + earliest + `}`}, events[0])
	assert.EqualValues(t, harness.RunFinished, events[1].name)
}

func TestStreamsAreCountedAndEndWithTheirTokenOrServer(t *testing.T) {
	s := newSite(t, func(o *Options) { o.MaxStreams = 1 })
	s.Worker.Stop()
	s.start(`{"id": "r", "input": "Hello."}`)

	open := s.follow(ada, "/v1/runs/r/events")
	assert.Equal(t, "429 too_many_streams", s.refusal(ada, "GET /v1/runs/r/events", ""))
	s.revoked.Store(true)
	assert.Len(t, open.until(""), 1)

	s.revoked.Store(false)
	open = s.follow(ada, "/v1/runs/r/events")
	open.until(harness.RunStarted)
	require.NoError(t, s.server.Config.Shutdown(s.Ctx))
	assert.Empty(t, open.until(""))
}

func TestAStreamOutlastsTheServersTimeouts(t *testing.T) {
	s := newSite(t, nil)
	s.Await(s.start(`{"id": "r", "input": "refund"}`), harness.ApprovalRequested, 1)
	patient, strict := s.server, httptest.NewUnstartedServer(s.server.Config.Handler)
	strict.Config.ReadTimeout, strict.Config.WriteTimeout = time.Second, time.Second
	strict.Start()
	t.Cleanup(strict.Close)

	s.server = strict
	open := s.follow(ada, "/v1/runs/r/events")
	s.server = patient
	time.Sleep(1500 * time.Millisecond)
	s.must("POST /v1/runs/r/approve", "")
	events := open.until("")
	assert.EqualValues(t, harness.RunFinished, events[len(events)-1].name)
}
