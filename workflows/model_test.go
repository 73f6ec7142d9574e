package workflows_test

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

func failing(kind model.ErrorKind) script.Reply {
	return script.Reply{Error: &script.Failure{Kind: kind, Message: "it broke: mend it"}}
}

func TestEachKindOfModelErrorIsTriedABoundedNumberOfTimes(t *testing.T) {
	type want struct {
		kind   model.ErrorKind
		reason string
		tries  int
	}
	each(t, map[string]want{
		"permanent":   {model.Permanent, harness.ReasonModelError, 1},
		"transient":   {model.Transient, harness.ReasonModelUnavailable, 12},
		"unreachable": {model.Unreachable, harness.ReasonModelUnavailable, 2},
		"mistake":     {model.Mistake, harness.ReasonModelError, 4},
	}, func(t *testing.T, want want) {
		run := runSetup{}.start(t, failing(want.kind))
		assert.Contains(t, run.ends(harness.Failed, want.reason).Error, "mend it")
		assert.Len(t, run.env.Requests(), want.tries)
	})
}

func TestARetryIsNoNewCallButItsTokensAreCharged(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	run := runSetup{model: func(model.Request) (model.Reply, error) {
		if tries.Add(1) < 3 {
			return model.Reply{Usage: &model.Usage{InputTokens: 100}}, &model.Error{Kind: model.Transient, Message: "overloaded"}
		}
		return answer("Done."), nil
	}}.start(t)
	result := run.completes()
	assert.Equal(t, 1, result.Budget.ModelCalls.Used)
	assert.Equal(t, 215, result.Budget.Tokens.Used)
	assert.Len(t, belaytest.Data[harness.ModelRetry](run.Run, harness.ModelRetrying), 2)
}

func TestFallbackModelsAnswerInOrderAndOnlyForOutages(t *testing.T) {
	type want struct {
		kind   model.ErrorKind
		status harness.Status
		tried  []string
	}
	each(t, map[string]want{
		"transient": {model.Transient, harness.Completed, []string{"a", "a", "a", "b", "b", "b", "c"}},
		"permanent": {model.Permanent, harness.Failed, []string{"a"}},
	}, func(t *testing.T, want want) {
		s := runSetup{model: func(req model.Request) (model.Reply, error) {
			if req.Model != "c" {
				return model.Reply{}, &model.Error{Kind: want.kind, Message: "down"}
			}
			return answer("Done."), nil
		}}
		s.Models = map[string]harness.Model{harness.MainRole: {Name: "scripted/a", Fallback: []harness.Model{{Name: "scripted/b"}, {Name: "scripted/c"}}}}
		run := s.start(t)
		assert.Equal(t, want.status, run.Result().Status)
		var tried []string
		for _, req := range run.env.Requests() {
			tried = append(tried, req.Model)
		}
		assert.Equal(t, want.tried, tried)
	})
}

func TestTheModelIsToldOfAnUnusableReply(t *testing.T) {
	each(t, map[string]error{"empty": nil, "unreadable": &model.Error{Kind: model.Mistake, Message: "bad JSON"}}, func(t *testing.T, err error) {
		run := runSetup{model: func(req model.Request) (model.Reply, error) {
			if len(req.Messages) == 1 {
				return answer(""), err
			}
			return answer("Done."), nil
		}}.start(t)
		run.completes()
		assert.Contains(t, last(run.lastConversation()), "Your last reply was dropped")
	})
}

func TestACallThatWasCutOffNeverRuns(t *testing.T) {
	each(t, map[string]model.StopReason{"reported": model.Length, "misreported": model.Complete}, func(t *testing.T, stop model.StopReason) {
		run := runSetup{model: func(req model.Request) (model.Reply, error) {
			if req.Round > 0 {
				return answer("Done."), nil
			}
			reply := answer("", model.ToolCall{Name: "write", Arguments: []byte(`{"n": 1`)})
			reply.Stop = stop
			return reply, nil
		}}.unattended().start(t)
		run.completes()
		assert.Empty(t, run.noted())
		assert.Contains(t, last(run.lastConversation()), "smaller pieces")
	})
}

func TestAnAnswerThatIsCutOffOrRefusedDoesNotComplete(t *testing.T) {
	reasons := map[model.StopReason]string{model.Length: harness.ReasonOutputLimit, model.Refused: harness.ReasonModelRefused}
	each(t, map[string]model.StopReason{"cut off": model.Length, "refused": model.Refused}, func(t *testing.T, stop model.StopReason) {
		run := runSetup{model: func(model.Request) (model.Reply, error) {
			reply := answer("Half an")
			reply.Stop = stop
			return reply, nil
		}}.start(t)
		assert.Equal(t, "Half an", run.ends(harness.Stopped, reasons[stop]).Text)
	})
}

func TestCallsRunThoughTheProviderReusesTheirID(t *testing.T) {
	t.Parallel()
	run := runSetup{model: func(req model.Request) (model.Reply, error) {
		if req.Round == 3 {
			return answer("Done."), nil
		}
		return answer("", toolCall("write", req.Round)), nil
	}}.start(t)
	var ids []string
	for range 3 {
		ids = append(ids, run.request(harness.ApprovalRequested).ID)
		require.NoError(t, run.Approve(t.Context(), last(ids)))
	}
	run.completes()
	assert.Equal(t, []string{"write 0", "write 1", "write 2"}, run.noted())
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), 3)
}

func TestAReplyWithoutUsageIsNotFree(t *testing.T) {
	t.Parallel()
	run := runSetup{request: belay.Request{Budgets: budgets.Limits{Tokens: new(1000)}}, model: func(req model.Request) (model.Reply, error) {
		reply := answer("", toolCall("read", req.Round))
		reply.Usage = nil
		return reply, nil
	}}.start(t)
	budget := run.ends(harness.Stopped, harness.ReasonBudgetExhausted).Budget
	assert.Equal(t, 1000, budget.Tokens.Used)
	assert.Equal(t, 1, budget.UnknownUsageCalls)
	assert.True(t, belaytest.Data[harness.ModelReply](run.Run, harness.ModelFinished)[0].Estimated)
}

func TestAnOutputSchemaReachesTheAgentsFirstRequestAndNoSubagents(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"object"}`
	delegate := harness.Tool{Name: "task", Description: "A tool.", Class: harness.ReadOnly, Schema: []byte(schema),
		Run: func(context.Context, json.RawMessage) (harness.Output, error) {
			return harness.Output{Task: &harness.Task{Prompt: "Help me."}}, nil
		}}
	s := with(delegate)
	s.Completion = []harness.CompletionPolicy{harness.OutputSchema{Schema: []byte(schema)}}
	s.model = func(req model.Request) (model.Reply, error) {
		if last(lines(req)) == "user: Do the task." {
			return answer("", toolCall("task", 0)), nil
		}
		return answer("{}"), nil
	}
	run := s.start(t)
	run.completes()
	agent, subagent := run.env.Requests()[0], run.env.Requests()[1]
	assert.JSONEq(t, schema, string(agent.OutputSchema))
	assert.Contains(t, agent.Instructions, schema)
	assert.Nil(t, subagent.OutputSchema)
	assert.NotContains(t, subagent.Instructions, schema)
	assert.NotEqual(t, agent.CacheKey, subagent.CacheKey)
}
