package workflows_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// thinker is a model that thinks, and whose replies may have 100,000 tokens.
type thinker struct{ modelFunc }

func (thinker) Capabilities(context.Context, string) (model.Capabilities, error) {
	return model.Capabilities{ContextWindow: 400_000, MaxOutputTokens: 100_000, Tools: true, Thinking: true}, nil
}

// thinking returns a reply that comes after so many tokens of thought, or else
// the part of it that the request had room for.
func thinking(req model.Request, tokens int, reply model.Reply, part string) (model.Reply, error) {
	if req.MaxOutputTokens < tokens {
		reply = answer(part)
		reply.Stop = model.Length
	}
	reply.Usage.OutputTokens = min(tokens, req.MaxOutputTokens)
	return reply, nil
}

func (s runSetup) thoughtBy(f modelFunc) runSetup {
	s.worker.Providers = map[string]model.Provider{"scripted": thinker{f}}
	return s
}

func outputLimits(sent []model.Request) (limits []int) {
	for _, req := range sent {
		limits = append(limits, req.MaxOutputTokens)
	}
	return limits
}

func TestAReplyThatIsCutOffWhileThinkingGetsMoreRoom(t *testing.T) {
	type want struct {
		needs, ownLimit, budget int
		part                    string
		limits                  []int
		reason                  string
	}
	each(t, map[string]want{
		"that fits at once":       {needs: 20_000, limits: []int{32_768}, reason: harness.ReasonAnswered},
		"before its first word":   {needs: 50_000, limits: []int{32_768, 100_000}, reason: harness.ReasonAnswered},
		"after its first words":   {needs: 50_000, part: "The", limits: []int{32_768, 100_000}, reason: harness.ReasonAnswered},
		"up to the model's limit": {needs: 200_000, part: "The", limits: []int{32_768, 100_000}, reason: harness.ReasonOutputLimit},
		"up to the user's limit":  {needs: 50_000, part: "The", ownLimit: 40_000, limits: []int{40_000}, reason: harness.ReasonOutputLimit},
		"up to the budget":        {needs: 90_000, budget: 80_000, reason: harness.ReasonBudgetExhausted},
	}, func(t *testing.T, want want) {
		s := runSetup{}.thoughtBy(func(req model.Request) (model.Reply, error) {
			return thinking(req, want.needs, answer("Done."), want.part)
		})
		s.Models = map[string]harness.Model{harness.MainRole: {MaxOutputTokens: want.ownLimit}}
		if want.budget > 0 {
			s.Budgets.Tokens = &want.budget
		}
		run := s.start(t)
		result := run.Result()
		assert.Equal(t, want.reason, result.Reason, result.Error)
		assert.Equal(t, 1, result.Budget.ModelCalls.Used, "a retry is no new call")

		spent := 0
		for _, req := range run.env.Requests() {
			spent += 10 + min(want.needs, req.MaxOutputTokens)
		}
		assert.Equal(t, spent, result.Budget.Tokens.Used, "every try is charged")
		if want.budget > 0 {
			assert.Len(t, run.env.Requests(), 2)
			assert.LessOrEqual(t, spent, want.budget)
		} else {
			assert.Equal(t, want.limits, outputLimits(run.env.Requests()))
		}
	})
}

func TestASummaryAndAFinishingCallLeaveRoomForThinking(t *testing.T) {
	known := map[string]bool{"by a model that is known to think": true, "by one that is not": false}
	each(t, known, func(t *testing.T, known bool) {
		s := with(page)
		s.Context.MaxMessages, s.Budgets = 6, budgets.Limits{ModelCalls: new(6), FinishingCalls: new(1)}
		s.model = func(req model.Request) (model.Reply, error) {
			if req.Purpose == model.ForAgent {
				return answer("", toolCall("page", req.Round)), nil
			}
			return thinking(req, 10_000, answer("So far, so good."), "")
		}
		if known {
			s = s.thoughtBy(s.model)
			s.model = nil
		}
		run := s.start(t)
		assert.Equal(t, "So far, so good.", run.ends(harness.Stopped, harness.ReasonBudgetExhausted).Text)
		assert.Contains(t, run.lastConversation()[0], "So far, so good.")
		assert.Equal(t, known, len(belaytest.Data[harness.ModelRetry](run.Run, harness.ModelRetrying)) == 0)
	})
}
