package acp

import (
	"errors"

	protocol "github.com/coder/acp-go-sdk"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/runview"
)

// turn follows one run for a session. It does not depend on a prompt: it outlasts one that ends
// with a question, and a loaded session has none.
type turn struct {
	session    *session
	run        *belay.Run
	translator *translator
	requests   *requests

	// cancelled is set once the editor has cancelled the run. The session's lock guards it.
	cancelled bool
	// done is closed when the run has ended, or can no longer be followed. err then says why not.
	done chan struct{}
	err  error
}

func (s *session) newTurn(run *belay.Run, view *runview.View) *turn {
	translator := newTranslator(s.feed, view, s.conversation.Workspace())
	return &turn{session: s, run: run, translator: translator, requests: newRequests(s, run, translator), done: make(chan struct{})}
}

// follow sends the editor the run's events after the one numbered after, until the run ends.
func (t *turn) follow(after int64) {
	defer close(t.done)
	defer t.requests.update(nil)
	s := t.session
	defer s.app.Attend(s.ctx, t.run)()
	for batch, err := range runview.Watch(s.ctx, t.run, after) {
		if err == nil {
			err = t.translator.apply(batch.Events)
		}
		if err != nil {
			t.err = err
			return
		}
		t.requests.update(batch.Pending)
	}
	result := t.translator.view.Result
	if result == nil {
		t.err = errors.New("the run's events ended before the run did")
		return
	}
	for _, input := range result.Unapplied {
		report.WarnUnread(s.app.Screen, []string{input.Text})
	}
	if result.Status == harness.Stopped {
		s.feed.say("The run stopped: " + result.Error)
	}
}

func (t *turn) hasEnded() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// stopReason says how a turn that is done has ended.
func (t *turn) stopReason() (protocol.StopReason, error) {
	if t.err != nil {
		return "", t.err
	}
	switch result := t.translator.view.Result; {
	case result.Status == harness.Failed:
		return "", errors.New(result.Error)
	case result.Status == harness.Cancelled:
		return protocol.StopReasonCancelled, nil
	case result.Reason == harness.ReasonBudgetExhausted:
		return protocol.StopReasonMaxTurnRequests, nil
	}
	return protocol.StopReasonEndTurn, nil
}
