package workflows_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// shop returns an ability with the tools refund_order and get_item_1 to get_item_299.
func shop() ability {
	var d callLog
	tools := []harness.Tool{d.tool("refund_order", harness.ReadOnly)}
	for i := 1; i < 300; i++ {
		tools = append(tools, d.tool(fmt.Sprint("get_item_", i), harness.ReadOnly))
	}
	for i := range tools {
		tools[i].Toolkit = &harness.Toolkit{Name: "shop", Guide: "Amounts are in cents."}
	}
	return ability{Binding: harness.Binding{Tools: tools}}
}

func TestASearchNeedsNoGrantOrApprovalAndItsToolsStayLoaded(t *testing.T) {
	t.Parallel()
	s := with(shop())
	s.Grants.Tools = []string{"read", "refund_*", "get_*"}
	s.Policies = []approvals.Policy{approvals.PolicyFunc(func(_ context.Context, call approvals.Call) (approvals.Decision, error) {
		if call.Tool == "search_tools" {
			return approvals.Decision{Action: approvals.Deny}, nil
		}
		return approvals.Decision{Action: approvals.Allow}, nil
	})}
	run := s.start(t, call("search_tools", `{"query": "refunds"}`), together(call("refund_order", `{}`), call("get_item_7", `{}`)), times(2, done))
	run.completes()
	assert.Equal(t, []string{"ok", "ok", "ok"}, run.outcomes())

	sent := run.sent(model.ForAgent)
	assert.Less(t, model.EstimateTokens(sent[0]), 2000)
	assert.Equal(t, []string{"read", "search_tools"}, offered(sent[0]))
	assert.Equal(t, []string{"read", "search_tools", "refund_order"}, offered(sent[1]))
	assert.Contains(t, last(lines(sent[1])), "Amounts are in cents.")
	assert.Equal(t, []string{"read", "search_tools", "refund_order", "get_item_7"}, offered(sent[2]))

	run.next(run.Fork(t.Context(), int64(len(run.Events())), belay.Request{Input: "And the other order?"})).completes()
	assert.Equal(t, sent[2].Tools, run.sent(model.ForAgent)[3].Tools)
}

func TestAWrongCallGetsAShortErrorThatSaysWhatToUse(t *testing.T) {
	t.Parallel()
	s := with(shop())
	s.Grants.Tools = []string{"read", "get_*"}
	run := s.start(t, together(call("absent", `{}`), call("get_item_1", `{"number": 1}`), call("write", `{"number": 1}`)), done)
	run.completes()
	heard := run.lastConversation()
	assert.Contains(t, heard[len(heard)-3], "The tools are: read, search_tools.")
	assert.Contains(t, heard[len(heard)-2], "{n?: integer}")
	assert.NotContains(t, last(heard), "integer", "the tool is not granted")
}

func TestThePolicyTheLogAndTheToolSeeTheSameCorrectedArguments(t *testing.T) {
	t.Parallel()
	var asked callLog
	s := runSetup{}
	s.Policies = []approvals.Policy{approvals.PolicyFunc(func(_ context.Context, call approvals.Call) (approvals.Decision, error) {
		asked.note(string(call.Arguments))
		return approvals.Decision{Action: approvals.Allow}, nil
	})}
	run := s.unattended().start(t, call("write", `{"N": "7"}`), done)
	run.completes()
	assert.Equal(t, []string{`{"n":7}`}, asked.noted())
	assert.JSONEq(t, `{"n":7}`, string(belaytest.Data[harness.ToolStart](run.Run, harness.ToolStarted)[0].Arguments))
	assert.Equal(t, []string{"write 7"}, run.noted())
	assert.JSONEq(t, `{"N":"7"}`, string(last(run.sent(model.ForAgent)).Messages[1].Calls[0].Arguments))
}

func TestChangedToolsAreOfferedFromTheNextRound(t *testing.T) {
	t.Parallel()
	var d callLog
	var changed atomic.Bool
	login := tool("login", harness.ReadOnly, func(context.Context) (string, error) {
		changed.Store(true)
		return "welcome", nil
	})
	run := with(ability{Binding: harness.Binding{
		Tools: []harness.Tool{login},
		Refresh: func(context.Context) (*harness.Binding, error) {
			if changed.Swap(false) {
				return &harness.Binding{Tools: []harness.Tool{d.tool("refund", harness.ReadOnly)}}, nil
			}
			return nil, nil
		},
	}}).start(t, call("login", `{}`), call("refund", `{}`), call("login", `{}`), done)
	run.completes()
	assert.Equal(t, []string{"read", "write", "refund"}, offered(run.sent(model.ForAgent)[1]))
	assert.Equal(t, []string{"ok", "ok", harness.FailUnknownTool}, run.outcomes())
}

func TestMiddlewareCanWithholdAHiddenTool(t *testing.T) {
	t.Parallel()
	hidden := shop()
	hidden.Middleware = []harness.Middleware{{ID: "no-refunds", Request: func(_ context.Context, req *model.Request) error {
		req.Tools = slices.DeleteFunc(req.Tools, func(tool model.ToolSpec) bool { return tool.Name == "refund_order" })
		return nil
	}}}
	run := with(hidden).start(t, times(2, together(call("refund_order", `{}`), call("get_item_1", `{}`))), done)
	run.completes()
	heard := run.lastConversation()
	assert.Contains(t, heard[3], "call it again")
	assert.Contains(t, heard[len(heard)-2], "did not run")
	assert.Equal(t, "tool: get_item_1 0", last(heard))
}
