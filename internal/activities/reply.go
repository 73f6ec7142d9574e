package activities

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	// maxCalls bounds what one reply adds to the workflow's history.
	maxCalls = 128

	defaultOutputBytes = 16 << 10
	minOutputBytes     = 512
	maxSubjectBytes    = 80
)

// nameCalls gives each call Belay's own ID, and makes sure that it can be stored.
func (o *op) nameCalls(calls []model.ToolCall) {
	for i := range calls {
		call := &calls[i]
		call.ID = o.mint(fmt.Sprint("call/", i))
		if fault := unreadable(call.Arguments); fault != "" {
			call.Arguments, call.Malformed = json.RawMessage("{}"), cmp.Or(call.Malformed, fault)
		}
	}
}

// accept adds the agent's reply to the conversation, and opens its calls.
func (o *op) accept(ctx context.Context, tx *store.RunTx, t target, reply model.Reply, offered []model.ToolSpec) (result wire.Reply, err error) {
	message, text := reply.Message, reply.Message.Text()
	cutShort := reply.Stop == model.Length
	var end *ending
	switch {
	case len(message.Calls) > maxCalls:
		return o.correct(ctx, tx, fmt.Sprintf("it made %d tool calls, and the limit is %d", len(message.Calls), maxCalls))
	case reply.Stop == model.Refused:
		end = stop(harness.ReasonModelRefused, "the model or its provider refused to answer")
	case len(message.Calls) > 0, reply.Stop == model.Paused:
	case cutShort && t.clamped:
		end = stop(harness.ReasonBudgetExhausted, "budget exhausted: it ran out in the middle of the answer")
	case strings.TrimSpace(text) == "" && cutShort:
		return o.correct(ctx, tx, "it reached the limit on output before it said anything")
	case strings.TrimSpace(text) == "":
		return o.correct(ctx, tx, "it was empty")
	case cutShort:
		end = stop(harness.ReasonOutputLimit, "the answer was cut off at the model's limit on output")
	}

	if err := closeRound(ctx, tx); err != nil {
		return result, err
	}
	position, err := tx.Append(ctx, store.Entry{Message: message, Author: t.author})
	if err != nil {
		return result, err
	}
	tx.Run.RunRounds++
	result = wire.Reply{Text: o.referEntry(position, text), Again: reply.Stop == model.Paused && len(message.Calls) == 0}
	if result.Calls, err = o.openCalls(ctx, tx, t, position, message.Calls, offered); err != nil {
		return result, err
	}
	if end = cmp.Or(end, o.countRound(tx, message.Calls)); end != nil {
		if result.Ending, err = o.outcome(ctx, tx, end); err == nil {
			result.Ending.Text = result.Text
		}
	}
	return result, err
}

// countRound applies the limits on tool rounds and on unreadable calls.
func (o *op) countRound(tx *store.RunTx, calls []model.ToolCall) *ending {
	readable := slices.ContainsFunc(calls, func(call model.ToolCall) bool { return call.Malformed == "" })
	if tx.Run.Mistakes++; readable || len(calls) == 0 {
		tx.Run.Mistakes = 0
	} else if tx.Run.Mistakes > maxMistakes {
		return fail(harness.ReasonModelError, "the model's tool calls could not be read %d times in a row: %s", tx.Run.Mistakes, calls[0].Malformed)
	}
	if len(calls) == 0 {
		return nil
	}
	tx.Run.ToolRounds++
	if limit := o.bound.def.Limits.ToolRounds; limit > 0 && tx.Run.ToolRounds > limit {
		return stop(harness.ReasonToolRoundLimit, "the turn has used its %d rounds of tool calls", limit)
	}
	return nil
}

func (o *op) openCalls(ctx context.Context, tx *store.RunTx, t target, position int, calls []model.ToolCall, offered []model.ToolSpec) ([]wire.Call, error) {
	var opened []wire.Call
	pageable := slices.Contains(o.bound.ToolNames(), pagingTool)
	for i, call := range calls {
		// The transcript keeps what the model wrote. Policies, the approver and the
		// tool all read this corrected copy.
		tool, _ := o.bound.Tool(call.Name)
		call.Arguments = tool.Correct(call.Arguments)
		if err := tx.PutCall(ctx, store.Call{
			ToolCall: call, Position: position + 1 + i, OutputLimit: o.outputLimit(t, len(calls)), Pageable: pageable,
			Withheld: !slices.ContainsFunc(offered, func(s model.ToolSpec) bool { return s.Name == call.Name }),
		}); err != nil {
			return nil, err
		}
		// An unknown tool has no name here: the model's word for it is content.
		opened = append(opened, wire.Call{
			ID: call.ID, Tool: tool.Name, Subject: o.preview(subject(call.Arguments)), ReadOnly: tool.Class == harness.ReadOnly,
		})
	}
	return opened, nil
}

// outputLimit shares about a third of the window among the calls of one round,
// which compaction has to keep whole.
func (o *op) outputLimit(t target, calls int) int {
	policy := o.bound.def.Context
	round := o.bounds(t).Tokens // a token is about three bytes
	if policy.MaxBytes > 0 {
		round = min(round, policy.MaxBytes/3)
	}
	return min(cmp.Or(policy.MaxToolOutput, defaultOutputBytes), max(round/calls, minOutputBytes))
}

// subject returns what a call is about: its command, path or the like, or else
// its first string argument.
func subject(args json.RawMessage) string {
	var usual struct{ Command, Pattern, Path string }
	if _ = json.Unmarshal(args, &usual); usual != (struct{ Command, Pattern, Path string }{}) {
		return clip.Line(cmp.Or(usual.Command, usual.Pattern, usual.Path), maxSubjectBytes)
	}
	decoder := json.NewDecoder(bytes.NewReader(args))
	for range 2 { // the brace and the first name
		_, _ = decoder.Token()
	}
	first, _ := decoder.Token()
	text, _ := first.(string)
	return clip.Line(text, maxSubjectBytes)
}
