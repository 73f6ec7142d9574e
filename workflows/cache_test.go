package workflows_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// assertExtends checks that a provider could serve each request from the cache of
// the one before.
func assertExtends(t *testing.T, sent []model.Request) {
	t.Helper()
	require.Greater(t, len(sent), 1)
	for i, req := range sent[1:] {
		before := sent[i]
		require.Greater(t, len(req.Messages), len(before.Messages))
		assert.Equal(t, before.Messages, req.Messages[:len(before.Messages)])
		assert.Equal(t, before.Instructions, req.Instructions)
		assert.Equal(t, before.Tools, req.Tools)
		assert.Equal(t, before.Effort, req.Effort)
		assert.Equal(t, before.CacheKey, req.CacheKey)
		assert.NotEmpty(t, req.CacheKey)
	}
}

// changingSources gives a plan that changes at each load, a page that never does,
// and a hint that only the first load has.
func changingSources() harness.Ability {
	var plans, hints atomic.Int32
	return ability{Binding: harness.Binding{Sources: []harness.Source{
		{ID: "plan", TaskState: true, Load: func(context.Context, string) ([]harness.Entry, error) {
			return []harness.Entry{{Origin: "plan", Text: fmt.Sprint("version ", plans.Add(1))}}, nil
		}},
		{ID: "wiki", Load: func(context.Context, string) ([]harness.Entry, error) {
			entries := []harness.Entry{{Origin: "wiki", Text: "the page"}}
			if hints.Add(1) == 1 {
				entries = append(entries, harness.Entry{Origin: "hint", Text: "look closely"})
			}
			return entries, nil
		}},
	}}}
}

func TestSteeringAFollowUpAndTheSessionsNextRunAllKeepTheCache(t *testing.T) {
	t.Parallel()
	s := with(changingSources())
	s.request.Session = "chat"
	run := s.start(t, call("write", `{}`), times(3, done))
	request := run.request(harness.ApprovalRequested)
	require.NoError(t, run.Steer(t.Context(), "Hurry."))
	require.NoError(t, run.FollowUp(t.Context(), "And then this."))
	require.NoError(t, run.Approve(t.Context(), request.ID))
	run.completes()
	run.env.Start(belay.Request{Session: "chat", Input: "Go on."}).Result()

	assertExtends(t, run.env.Requests())
	heard := strings.Join(run.lastConversation(), "\n")
	assert.Regexp(t, `(?s)version 1.*Hurry.*version 2.*"hint" no longer applies.*And then this.*version 3.*Go on\.$`, heard)
	assert.Equal(t, 1, strings.Count(heard, "the page"), "what has not changed is not sent again")
	assert.Equal(t, 1, strings.Count(heard, "no longer applies"))
}

func TestANewTurnAfterACompactionKeepsTheCache(t *testing.T) {
	t.Parallel()
	s := with(page, changingSources())
	s.Context.MaxMessages, s.request.Session = 10, "chat"
	run := s.start(t, times(5, paging), times(2, done))
	run.completes()
	run.env.Start(belay.Request{Session: "chat", Input: "Go on."}).Result()

	sent := run.sent(model.ForAgent)
	assert.Contains(t, run.lastConversation()[0], "<summary")
	assertExtends(t, sent[len(sent)-2:])
}

func TestAForkIsToldOfChangesThatItsSourceSawOnlyLater(t *testing.T) {
	t.Parallel()
	s := with(changingSources())
	run := s.start(t, call("write", `{}`), times(2, done))
	request := run.request(harness.ApprovalRequested)
	require.NoError(t, run.FollowUp(t.Context(), "And then this."))
	require.NoError(t, run.Approve(t.Context(), request.ID))
	early := run.Await(harness.ToolFinished)
	run.completes()

	run.next(run.Fork(t.Context(), early.Seq, belay.Request{Input: "Try this."})).completes()
	heard := strings.Join(run.lastConversation(), "\n")
	assert.Regexp(t, `(?s)version 1.*version 3.*"hint" no longer applies.*Try this\.$`, heard)
	assert.NotContains(t, heard, "version 2")
}

func TestEachConversationHasACacheKeyOfItsOwn(t *testing.T) {
	t.Parallel()
	run := runSetup{}.start(t, done)
	run.completes()
	run.env.Start(belay.Request{Input: "Something else."}).Result()
	sent := run.env.Requests()
	assert.NotEqual(t, sent[0].CacheKey, sent[1].CacheKey)
}

func TestAPriceWithoutCacheReadsIsPointedOutOnce(t *testing.T) {
	prices := map[string]*budgets.Money{"missing": nil, "set": new(budgets.Cent)}
	each(t, prices, func(t *testing.T, cacheRead *budgets.Money) {
		s := runSetup{model: func(req model.Request) (model.Reply, error) {
			reply := answer("Done.")
			if req.Round < 2 {
				reply = answer("", toolCall("read", req.Round))
			}
			reply.Usage.CacheReadTokens = 8
			return reply, nil
		}}
		s.Models = map[string]harness.Model{harness.MainRole: {Name: "scripted/a", Price: &budgets.Price{Input: budgets.Dollar, CacheRead: cacheRead}}}
		run := s.start(t)
		run.completes()
		warnings := belaytest.Data[harness.Notice](run.Run, harness.Warning)
		if cacheRead != nil {
			assert.Empty(t, warnings)
			return
		}
		require.Len(t, warnings, 1)
		assert.Contains(t, warnings[0].Message, "cache_read")
	})
}
