package modelcall

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/toolname"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	// maxCalls bounds what one reply adds to the workflow's history.
	maxCalls = 128
	// maxMistakes is how many unusable replies in a row the model is told about.
	maxMistakes = 3

	// The default and the least limit on the bytes of a tool's output that a model sees.
	defaultToolOutputBytes = 16 << 10
	minToolOutputBytes     = 512
)

// storeReply stores a reply in the transaction that pays for it.
func (c *call) storeReply(ctx context.Context, reply model.Reply, deltas *step.Stream) error {
	a := c.attempt
	reply.Message.Role = model.Assistant
	event := harness.ModelReply{
		ModelCall: c.event, Text: reply.Message.Text(), ToolCalls: []model.ToolCall{}, Stop: reply.Stop, Estimated: c.estimated,
	}
	for i, toolCall := range reply.Message.Calls {
		toolCall = transcript.Storable(toolCall)
		toolCall.ID = a.StableID(fmt.Sprint("call/", i)) // A provider's own IDs may be missing or repeated.
		reply.Message.Calls[i] = toolCall
		if toolCall.Malformed == "" {
			event.ToolCalls = append(event.ToolCalls, toolCall)
		}
	}

	err := c.end(ctx, reply.Usage, func(ctx context.Context, tx *store.RunTx) (err error) {
		warnings := slices.Concat(reply.Warnings, cachePriceWarning(c.model, tx.Run.Usage, reply.Usage), c.keepOmissions(tx, reply))
		event.Usage, event.Cost = step.ChargeReservation(tx, a.Reservation(), reply.Usage)
		if err := step.EndPause(ctx, a, tx); err != nil {
			return err
		}
		if err := deltas.Flush(ctx, tx); err != nil {
			return err
		}
		if err := tx.Emit(ctx, harness.ModelFinished, event); err != nil {
			return err
		}
		c.state.Done = true
		switch {
		case c.purpose == model.ForAgent:
			c.state.Result, err = c.appendReply(ctx, tx, reply)
		case c.purpose == model.ForFinishing && isPlainAnswer(reply):
			// It stays out of the transcript, because a run that continues this one has budget again.
			c.state.Result.Text, err = a.SaveText(ctx, tx, "reply", reply.Message.Text())
		case c.purpose == model.ForFinishing:
			c.state.Result.Truncated = true
		default:
			c.state.Reply, c.state.Stop = reply.Message, reply.Stop
			c.state.OutOfBudget = reply.Stop == model.Length && c.budgetLimited && strings.TrimSpace(event.Text) == ""
		}
		if err != nil {
			return err
		}
		return tx.Warn(ctx, warnings...)
	})
	if err == nil && c.purpose == model.ForAgent {
		c.env.Observe(ctx, reply.Message)
	}
	return err
}

// cachePriceWarning tells the user, at a run's first cached read, if the price that
// they set makes it cost as much as fresh input.
func cachePriceWarning(m resolvedModel, before model.Usage, usage *model.Usage) []string {
	price := m.price()
	if usage == nil || usage.CacheReadTokens == 0 || before.CacheReadTokens > 0 || price.CacheRead != nil || price.Input == 0 {
		return nil
	}
	return []string{"the price of " + m.Name + " has no cache_read, so cached input is charged in full and the cost shown may be too high"}
}

// keepOmissions records what had to be left out before the provider took the request,
// so that the rest of the session leaves it out too. It returns a warning for the user.
func (c *call) keepOmissions(tx *store.RunTx, reply model.Reply) []string {
	omissions := leftOut(c.suspects, c.state.Rejections)
	if omissions == nil || reply.Stop == model.Refused {
		return nil
	}
	tx.Run.Omitted = append(tx.Run.Omitted, omissions...)
	what := "some images or files"
	if omissions[0].Whole {
		what = "the messages that the model had not yet answered"
	}
	return []string{fmt.Sprintf("the conversation goes on without %s, which the provider refused: %s", what, c.state.Rejection)}
}

// appendReply adds the agent's reply to the conversation, and opens its tool calls.
func (c *call) appendReply(ctx context.Context, tx *store.RunTx, reply model.Reply) (result wire.Reply, err error) {
	a, message := c.attempt, reply.Message
	empty, cutOff := strings.TrimSpace(message.Text()) == "", reply.Stop == model.Length
	var ending *step.Ending
	switch {
	case len(message.Calls) > maxCalls:
		return askModelToRetry(ctx, a, tx, fmt.Sprintf("it made %d tool calls, and the limit is %d", len(message.Calls), maxCalls))
	case reply.Stop == model.Refused:
		ending = step.Stop(harness.ReasonModelRefused, "the model or its provider refused to answer")
	case len(message.Calls) > 0, reply.Stop == model.Paused:
	case cutOff && c.budgetLimited:
		ending = step.Stop(harness.ReasonBudgetExhausted, "budget exhausted: it ran out in the middle of the answer")
	case empty && cutOff:
		return askModelToRetry(ctx, a, tx, "it reached the limit on output before it said anything")
	case empty:
		return askModelToRetry(ctx, a, tx, "it was empty")
	case cutOff:
		ending = step.Stop(harness.ReasonOutputLimit, "the answer was cut off at the model's limit on output")
	case tx.Run.ToolRounds == 0 && tx.Run.Mistakes == 0 && hasFencedCall(message.Text(), c.request.Tools):
		// Small models write their first call like this, but the block may also be an example.
		// The model is asked only once, so that it can keep an example in its answer.
		return askModelToRetry(ctx, a, tx, "it had a tool call in a code block, where a call does not run (if that was only an example, write it again)")
	}

	if err := transcript.CloseRound(ctx, tx); err != nil {
		return result, err
	}
	position, err := tx.Append(ctx, store.Entry{Message: message, Author: c.model.author})
	if err != nil {
		return result, err
	}
	result = wire.Reply{Text: a.TextRef(step.EntryRef(position), message.Text()), Again: reply.Stop == model.Paused && len(message.Calls) == 0}
	if result.Calls, err = c.openToolCalls(ctx, tx, position, message.Calls); err != nil {
		return result, err
	}
	limitReached := countRound(tx.Run, message.Calls, c.env.Definition.Limits.ToolRounds)
	ending = cmp.Or(ending, limitReached)
	if ending == nil {
		return result, nil
	}
	if result.Ending, err = a.SaveEnding(ctx, tx, ending); err != nil {
		return result, err
	}
	result.Ending.Text = result.Text
	return result, nil
}

// fencedCall matches a code block that starts with a tool call in plain JSON, and
// captures the tool's name.
var fencedCall = regexp.MustCompile("(?:```|~~~)" + `\w*\s*(?:\[\s*)?\{\s*"name":\s*"([^"]+)",\s*"(?:arguments|parameters)"`)

// hasFencedCall reports whether a code block in text holds a call to one of the tools.
func hasFencedCall(text string, tools []model.ToolSpec) bool {
	if !strings.Contains(text, `"name":`) {
		return false // The pattern takes seconds on a very long text, while the store is locked.
	}
	return slices.ContainsFunc(fencedCall.FindAllStringSubmatch(text, -1), func(match []string) bool { return hasTool(tools, match[1]) })
}

// countRound counts a reply, and returns an ending if the run has now had too many
// rounds of tool calls, or too many unreadable calls in a row.
func countRound(run *store.Run, calls []model.ToolCall, maxToolRounds int) *step.Ending {
	run.RunRounds++
	if len(calls) == 0 {
		run.Mistakes = 0
		return nil
	}
	run.Mistakes++
	if slices.ContainsFunc(calls, func(call model.ToolCall) bool { return call.Malformed == "" }) {
		run.Mistakes = 0
	}
	if run.Mistakes > maxMistakes {
		return step.Fail(harness.ReasonModelError, "the model's tool calls could not be read %d times in a row: %s", run.Mistakes, calls[0].Malformed)
	}
	run.ToolRounds++
	if maxToolRounds > 0 && run.ToolRounds > maxToolRounds {
		return step.Stop(harness.ReasonToolRoundLimit, "the turn has used its %d rounds of tool calls", maxToolRounds)
	}
	return nil
}

// openToolCalls stores the tool calls of the reply at a position, and returns what the
// workflow needs to dispatch them.
func (c *call) openToolCalls(ctx context.Context, tx *store.RunTx, position int, calls []model.ToolCall) ([]wire.Call, error) {
	callable := c.request.Tools
	if c.choice.Tools == nil && !c.env.RewritesRequests() {
		callable = c.env.Specs // Nothing was withheld, so a tool that no search has found can run too.
	}
	var opened []wire.Call
	for i, call := range calls {
		// The transcript keeps what the model wrote. Policies, the approver and the tool
		// all read this corrected copy.
		tool, _ := c.env.Tool(call.Name)
		call.Arguments = tool.Correct(call.Arguments)
		err := tx.PutCall(ctx, store.Call{
			ToolCall: call, Position: position + 1 + i, OutputLimit: c.toolOutputLimit(len(calls)),
			Pageable: hasTool(c.env.Specs, toolname.ReadOutput), Withheld: !hasTool(callable, call.Name),
		})
		if err != nil {
			return nil, err
		}
		// tool.Name is empty for an unknown tool. That keeps a name that the model made
		// up, which is content, out of Temporal's history.
		opened = append(opened, wire.Call{
			ID: call.ID, Tool: tool.Name, Subject: c.attempt.Preview(transcript.Subject(call.Arguments)), ReadOnly: tool.Class == harness.ReadOnly,
		})
	}
	return opened, nil
}

func hasTool(specs []model.ToolSpec, name string) bool {
	return slices.ContainsFunc(specs, func(s model.ToolSpec) bool { return s.Name == name })
}

// toolOutputLimit returns how many bytes of output the model sees for each of a round's
// calls. Compaction keeps the latest round whole, so together they get about a third of
// the window: one byte for each token of room, at about three bytes a token.
func (c *call) toolOutputLimit(calls int) int {
	policy := c.env.Definition.Context
	roundBytes := boundsFor(c.env, c.attempt.Run, c.model, c.model.window-c.model.maxOutput).Tokens
	if policy.MaxBytes > 0 {
		roundBytes = min(roundBytes, policy.MaxBytes/3)
	}
	return min(cmp.Or(policy.MaxToolOutput, defaultToolOutputBytes), max(roundBytes/calls, minToolOutputBytes))
}

// askModelToRetry drops an unusable reply and tells the model what was wrong with it.
// After too many such replies in a row, it ends the run instead.
func askModelToRetry(ctx context.Context, a *step.Attempt, tx *store.RunTx, fault string) (reply wire.Reply, err error) {
	tx.Run.Mistakes++
	if tx.Run.Mistakes > maxMistakes {
		reply.Ending, err = a.SaveEnding(ctx, tx, step.Fail(harness.ReasonModelError,
			"the model gave %d unusable replies in a row; the last because %s", tx.Run.Mistakes, fault))
		return reply, err
	}
	_, err = transcript.AppendMessage(ctx, tx, model.NewMessage(model.User,
		"Your last reply was dropped because "+fault+". Answer in text, or call a tool with valid JSON arguments."))
	return wire.Reply{Again: true}, err
}
