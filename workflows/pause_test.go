package workflows_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

var (
	overloaded   = &model.Error{Kind: model.Transient, Message: "overloaded"}
	rateLimited  = &model.Error{Kind: model.Transient, Cause: model.RateLimited, Message: "slow down", RetryAfter: time.Second}
	unreachable  = &model.Error{Kind: model.Unreachable, Message: "connection refused"}
	badKey       = &model.Error{Kind: model.Permanent, Cause: model.BadKey, Message: "check KEY"}
	noCredit     = &model.Error{Kind: model.Permanent, Cause: model.NoCredit, Message: "add credit"}
	unknownModel = &model.Error{Kind: model.Permanent, Cause: model.BadModel, Message: "no such model"}
)

// outage is a model that calls the tool write once, and then answers. From its request
// number from, counted from 0, it fails with cause until it is mended.
type outage struct {
	cause    error
	from     int64
	requests atomic.Int64
	mended   atomic.Bool
}

func (o *outage) setup(maxPause time.Duration) runSetup {
	s := runSetup{model: func(req model.Request) (model.Reply, error) {
		switch {
		case o.requests.Add(1) > o.from && !o.mended.Load():
			return model.Reply{}, o.cause
		case !slices.ContainsFunc(req.Messages, func(m model.Message) bool { return m.Role == model.Tool }):
			return answer("", toolCall("write", 1)), nil
		}
		return answer("Done."), nil
	}}.unattended()
	s.request.MaxPause = maxPause
	return s
}

func (s *testRun) pauses() []harness.Pause {
	return belaytest.Data[harness.Pause](s.Run, harness.RunPaused)
}

func TestARunThatHasWorkedPausesUntilItsModelIsMended(t *testing.T) {
	each(t, map[string]*model.Error{
		"model_unavailable": overloaded, "rate_limited": rateLimited, "bad_key": badKey, "no_credit": noCredit, "bad_model": unknownModel,
	}, func(t *testing.T, cause *model.Error) {
		o := &outage{cause: cause, from: 1}
		run := o.setup(time.Hour).start(t)
		run.Await(harness.RunPaused)
		run.Await(harness.ModelRetrying)
		run.Await(harness.ModelRetrying)

		info := run.info()
		assert.Equal(t, harness.Running, info.Status)
		require.NotNil(t, info.Paused)
		assert.Contains(t, t.Name(), info.Paused.Reason)
		assert.Equal(t, cause.Message, info.Paused.Detail)
		assert.True(t, info.Paused.RetryAt.After(info.Paused.Since))
		assert.Zero(t, info.Budget.Tokens.Reserved)
		for summary, err := range run.env.Client.List(t.Context(), belay.ListOptions{}) {
			require.NoError(t, err)
			assert.Equal(t, info.Paused.Since, summary.Paused.Since)
		}

		o.mended.Store(true)
		run.Await(harness.RunResumed)
		assert.Nil(t, run.info().Paused)
		assert.Equal(t, 2, run.completes().Budget.ModelCalls.Used)
		assert.Len(t, run.pauses(), 1)
		assert.Equal(t, []string{"write 1"}, run.noted())
	})
}

func TestAPauseThatRunsOutFailsForTheReasonThatItPutOff(t *testing.T) {
	type test struct {
		cause    error
		maxPause time.Duration
		reason   string
		pauses   int
	}
	each(t, map[string]test{
		"an outage":              {overloaded, 10 * time.Second, harness.ReasonModelUnavailable, 1},
		"a bad key":              {badKey, 10 * time.Second, harness.ReasonModelError, 1},
		"pausing is off":         {overloaded, -1, harness.ReasonModelUnavailable, 0},
		"belaytest's default":    {badKey, 0, harness.ReasonModelError, 0},
		"nothing would mend it":  {&model.Error{Kind: model.Permanent, Message: "no"}, time.Hour, harness.ReasonModelError, 0},
		"a provider's own error": {errors.New("no"), time.Hour, harness.ReasonModelError, 0},
	}, func(t *testing.T, c test) {
		run := (&outage{cause: c.cause, from: 1}).setup(c.maxPause).start(t)
		assert.Equal(t, c.cause.Error(), run.ends(harness.Failed, c.reason).Error)
		assert.Len(t, run.pauses(), c.pauses)
		assert.Empty(t, belaytest.Data[harness.Pause](run.Run, harness.RunResumed))
		assert.Nil(t, run.info().Paused)
	})
}

func TestANewRunFailsAtOnceOnlyForItsUsersMistake(t *testing.T) {
	type test struct {
		cause           error
		inFleet, pauses bool
	}
	each(t, map[string]test{
		"a bad key":                   {cause: badKey},
		"a wrong address":             {cause: unreachable},
		"an unknown model":            {cause: unknownModel},
		"an outage":                   {cause: overloaded, pauses: true},
		"a fleet's bad key":           {cause: badKey, inFleet: true, pauses: true},
		"a fleet's wrong address":     {cause: unreachable, inFleet: true, pauses: true},
		"an unknown model in a fleet": {cause: unknownModel, inFleet: true},
	}, func(t *testing.T, c test) {
		s := (&outage{cause: c.cause}).setup(2 * time.Second)
		if c.inFleet {
			s.worker.Confinement = &belay.Confinement{}
		}
		run := s.start(t)
		assert.Equal(t, c.cause.Error(), run.Result().Error)
		assert.Equal(t, c.pauses, len(run.pauses()) > 0)
	})
}

func TestABriefOutageDoesNotHideANewRunsBadKey(t *testing.T) {
	t.Parallel()
	var asked atomic.Bool
	s := runSetup{model: func(model.Request) (model.Reply, error) {
		if asked.Swap(true) {
			return model.Reply{}, badKey
		}
		return model.Reply{}, overloaded
	}}
	s.request.MaxPause = 2 * time.Second
	run := s.start(t)
	assert.Equal(t, badKey.Message, run.Result().Error)
	assert.Empty(t, run.pauses())
}

func TestEachTryOfAPauseStartsFromTheFirstModelAndTriesItsFallbacks(t *testing.T) {
	t.Parallel()
	var asked callLog
	s := runSetup{model: func(req model.Request) (model.Reply, error) {
		asked.note(req.Model)
		switch {
		case len(asked.noted()) > 8:
			return answer("Done."), nil
		case req.Model == "spare":
			return model.Reply{}, badKey
		}
		return model.Reply{}, overloaded
	}}
	s.Models = map[string]harness.Model{harness.MainRole: {Name: "scripted/main", Fallback: []harness.Model{{Name: "scripted/spare"}}}}
	s.request.MaxPause = time.Hour
	run := s.start(t)
	run.completes()
	assert.Equal(t, []string{"main", "main", "main", "spare", "spare", "spare", "main", "spare", "main"}, asked.noted())
	assert.Len(t, run.pauses(), 1)
}

func TestAFallbacksOwnFaultNeitherEndsNorProlongsAnOutage(t *testing.T) {
	each(t, map[string]*model.Error{
		"a refusal":    {Kind: model.Permanent, Message: "no tools"},
		"a bad key":    badKey,
		"a long limit": {Kind: model.Transient, Cause: model.RateLimited, Message: "slow down", RetryAfter: time.Hour},
	}, func(t *testing.T, fault *model.Error) {
		s := runSetup{model: func(req model.Request) (model.Reply, error) {
			if req.Model == "spare" {
				return model.Reply{}, fault
			}
			return model.Reply{}, overloaded
		}}
		s.Models = map[string]harness.Model{harness.MainRole: {Name: "scripted/main", Fallback: []harness.Model{{Name: "scripted/spare"}}}}
		s.request.MaxPause = 2 * time.Hour
		run := s.start(t)
		run.Await(harness.RunPaused)
		pause := run.pauses()[0]
		assert.Equal(t, harness.ReasonModelUnavailable, pause.Reason)
		assert.Equal(t, "overloaded; the fallback scripted/spare failed too: "+fault.Message, pause.Detail)
		assert.Less(t, pause.RetryAt.Sub(pause.Since), time.Minute)
		require.NoError(t, run.Cancel(t.Context()))
	})
}

func TestALongRetryAfterPausesAtOnceAndIsHonoured(t *testing.T) {
	t.Parallel()
	o := &outage{cause: &model.Error{Kind: model.Transient, Cause: model.RateLimited, RetryAfter: 20 * time.Minute}}
	run := o.setup(time.Hour).start(t)
	pause := decode[harness.Pause](t, run.Await(harness.RunPaused))
	assert.Equal(t, 20*time.Minute, pause.RetryAt.Sub(pause.Since))
	assert.EqualValues(t, 1, o.requests.Load())
	run.ends(harness.Failed, harness.ReasonModelUnavailable)
	assert.EqualValues(t, 4, o.requests.Load())
}

func TestAPausedRunCanBeSteeredAndCancelled(t *testing.T) {
	t.Parallel()
	o := &outage{cause: overloaded}
	run := o.setup(time.Hour).start(t)
	run.Await(harness.RunPaused)
	require.NoError(t, run.Steer(t.Context(), "Be brief."))
	o.mended.Store(true)
	run.completes()
	assert.Contains(t, run.lastConversation()[1], "Be brief.")

	run = (&outage{cause: overloaded}).setup(time.Hour).start(t)
	run.Await(harness.RunPaused)
	require.NoError(t, run.Cancel(t.Context()))
	run.ends(harness.Cancelled, harness.ReasonCancelled)
}

func TestAPauseIsNotActiveTime(t *testing.T) {
	t.Parallel()
	s := (&outage{cause: overloaded}).setup(10 * time.Minute)
	s.request.ActiveTimeout = 5 * time.Minute
	s.start(t).ends(harness.Failed, harness.ReasonModelUnavailable)

	s.request.Timeout = 5 * time.Minute
	s.start(t).ends(harness.Cancelled, harness.ReasonDeadlineExceeded)
}

// payAndReport is a graph that has an effect before its first model call.
func payAndReport() *graph.Graph {
	return &graph.Graph{Name: "g", Nodes: []graph.Node{
		{ID: "pay", Tool: "write"},
		{ID: "report", DependsOn: []string{"pay"}, Agent: &graph.Agent{Prompt: "Report."}},
	}}
}

func TestAPausedNodeKeepsItsGraphWaitingAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	o := &outage{cause: badKey}
	s := o.setup(time.Hour)
	s.request.Graph = payAndReport()
	run := s.start(t)
	run.Await(harness.RunPaused)
	assert.Equal(t, run.ID()+"/report", run.info().Paused.RunID)
	o.mended.Store(true)
	require.NoError(t, run.Resume(t.Context()))
	assert.Equal(t, harness.Completed, run.Result().Status)
	assert.Equal(t, []string{"write 0", "write 1"}, run.noted())
}

func TestAContinuedGraphPausesEvenAtItsFirstModelCall(t *testing.T) {
	t.Parallel()
	o := &outage{cause: badKey}
	s := o.setup(-1)
	s.request.Graph = payAndReport()
	first := s.start(t)
	require.Equal(t, harness.Failed, first.Result().Status)

	run := first.next(first.Continue(t.Context(), belay.Request{MaxPause: time.Hour}))
	run.Await(harness.RunPaused)
	o.mended.Store(true)
	require.NoError(t, run.Resume(t.Context()))
	assert.Equal(t, harness.Completed, run.Result().Status)
	assert.Equal(t, []string{"write 0", "write 1"}, run.noted())
}

// awayAbility cannot be bound while away is set, by a run of at least the given depth.
type awayAbility struct {
	away  *atomic.Bool
	depth int
}

func (awayAbility) Describe() (harness.Description, error) {
	return harness.Description{ID: "server"}, nil
}

func (a awayAbility) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	if env.Depth >= a.depth && a.away.Load() {
		return harness.Binding{}, errors.New("the server is away")
	}
	return harness.Binding{}, nil
}

func TestAnAbilityThatCannotStartPausesAGraphThatHasWorked(t *testing.T) {
	t.Parallel()
	var away atomic.Bool
	away.Store(true)
	s := with(awayAbility{away: &away, depth: 1}).unattended()
	s.request.MaxPause = time.Hour
	s.request.Graph = payAndReport()
	run := s.start(t, done)
	pause := decode[harness.Pause](t, run.Await(harness.RunPaused))
	assert.Equal(t, harness.PauseToolUnavailable, pause.Reason)
	assert.Contains(t, pause.Detail, "the server is away")
	away.Store(false)
	run.Await(harness.RunResumed)
	assert.Equal(t, harness.Completed, run.Result().Status)
}

// unableToBegin starts a run in a fleet, with an ability that cannot start while away is set.
func unableToBegin(t *testing.T, timeout time.Duration) (run *testRun, away *atomic.Bool) {
	away = new(atomic.Bool)
	away.Store(true)
	s := with(awayAbility{away: away}).unattended()
	s.worker.Confinement = &belay.Confinement{}
	s.request.MaxPause, s.request.Timeout = time.Hour, timeout
	return s.start(t, done), away
}

func TestARunThatPausesBeforeItBeginsTakesSignals(t *testing.T) {
	t.Parallel()
	run, away := unableToBegin(t, 0)
	run.Await(harness.RunPaused)
	require.NoError(t, run.Steer(t.Context(), "Be brief."))
	require.NoError(t, run.Resume(t.Context()))
	away.Store(false)
	run.completes()
	assert.Contains(t, run.lastConversation()[1], "Be brief.")

	run, _ = unableToBegin(t, 0)
	run.Await(harness.RunPaused)
	require.NoError(t, run.Steer(t.Context(), "Be brief."))
	assert.Len(t, run.ends(harness.Failed, harness.ReasonInvalidRequest).Unapplied, 1)
}

func TestARunThatPausesBeforeItBeginsKeepsItsDeadline(t *testing.T) {
	t.Parallel()
	// The activities check this deadline, and they use the real clock.
	run, _ := unableToBegin(t, time.Millisecond)
	run.ends(harness.Cancelled, harness.ReasonDeadlineExceeded)
}

func TestAnAbilityThatCannotStartPausesAContinuedGraph(t *testing.T) {
	t.Parallel()
	var away atomic.Bool
	away.Store(true)
	s := with(awayAbility{away: &away, depth: 1}).unattended()
	s.request.Graph = payAndReport()
	first := s.start(t, done)
	require.Equal(t, harness.Failed, first.Result().Status)

	run := first.next(first.Continue(t.Context(), belay.Request{MaxPause: time.Hour}))
	assert.Equal(t, harness.PauseToolUnavailable, decode[harness.Pause](t, run.Await(harness.RunPaused)).Reason)
	away.Store(false)
	assert.Equal(t, harness.Completed, run.Result().Status)
	assert.Equal(t, []string{"write 0"}, run.noted())
}

func TestAToolWhoseServiceIsAwayPausesTheRunAndThenRunsOnce(t *testing.T) {
	each(t, map[string]approvals.Class{"a read": harness.ReadOnly, "an effect": harness.Process}, func(t *testing.T, class approvals.Class) {
		var tries atomic.Int64
		s := with(tool("lookup", class, func(context.Context) (string, error) {
			if tries.Add(1) < 4 {
				return "", fmt.Errorf("the server: %w", harness.ErrUnavailable)
			}
			return "found", nil
		})).unattended()

		// A run that may not pause gives the error to its model.
		run := s.start(t, call("lookup", `{}`), done)
		run.completes()
		assert.Equal(t, []string{harness.FailTool}, run.outcomes())

		s.request.MaxPause = time.Hour
		run = s.start(t, call("lookup", `{}`), done)
		assert.Equal(t, 1, run.completes().Budget.ToolCalls.Used)
		assert.Equal(t, []string{"ok"}, run.outcomes())
		assert.EqualValues(t, 4, tries.Load())
		require.Len(t, run.pauses(), 1)
		assert.Equal(t, harness.PauseToolUnavailable, run.pauses()[0].Reason)
	})
}
