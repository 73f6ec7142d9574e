package modelcall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers/meter"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// recordInterval is how often a call records output that makes no events, such as the
// arguments of a tool call. A crash leaves at most that much of it uncharged.
const recordInterval = 500 * time.Millisecond

var errPastReservation = errors.New("the reply went past its reservation")

// send sends the request. Even with an error, the reply's usage is what the attempt must
// be charged. It is nil only if the provider never took the request on.
//
// If the provider ignores the limit on output, send cuts the stream off, and returns the
// reply that the provider should have given at that limit.
func (c *call) send(ctx context.Context, deltas *step.Stream) (model.Reply, error) {
	streamCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	c.meter = meter.New(c.request.MaxOutputTokens, func() { cancel(errPastReservation) })
	defer c.keepRecordingOutput(ctx)()

	if c.inConversation() {
		c.request.OnThinking = func(text string) { deltas.AddAs(harness.ThinkingDelta, text) }
	}
	var answer []string // The provider has the same pieces, so keeping them copies nothing.
	reply, err := c.generate(meter.NewContext(streamCtx, c.meter), func(text string) {
		c.meter.AddAnswer(text)
		answer = append(answer, text)
		if c.inConversation() {
			deltas.Add(text)
		} else if c.prompt.OnText != nil {
			c.prompt.OnText(text)
		}
	})

	output := c.meter.Read()
	// A request that was interrupted may have arrived, and a mistake is in the model's output.
	if failure, ok := errors.AsType[*model.Error](err); ctx.Err() != nil || ok && failure.Kind == model.Mistake {
		output.Accepted = true
	}
	if err == nil {
		reply.Usage, c.estimated = c.usageOfWholeReply(reply.Usage, output)
	} else {
		reply.Usage, c.estimated = c.usageOfBrokenReply(reply.Usage, output)
	}

	switch continuation := reply.Message.Continuation; {
	case err != nil && errors.Is(context.Cause(streamCtx), errPastReservation):
		return model.Reply{
			Message: model.NewMessage(model.Assistant, strings.Join(answer, "")), Stop: model.Length, Usage: reply.Usage,
			Warnings: []string{c.model.Name + " ignored the limit on output tokens, so its reply was cut off"},
		}, nil
	case err == nil && len(continuation) > 0 && !json.Valid(continuation):
		// The reply could never be stored, and each retry would pay for it again.
		return reply, errors.New("the provider's continuation is not JSON")
	}
	return reply, err
}

func (c *call) generate(ctx context.Context, onText func(string)) (reply model.Reply, err error) {
	ctx, span := c.env.Worker.Telemetry.Model(ctx, c.attempt.Run, c.event)
	err = span.Do(func() (err error) {
		reply, err = c.model.provider.Generate(ctx, c.request, onText)
		span.Replied(reply)
		return err
	})
	return reply, err
}

// usageOfWholeReply returns what to charge for a reply that the model finished. A server
// that never reports usage may also hide thinking in every reply, so only the whole
// reservation is a safe estimate.
func (c *call) usageOfWholeReply(reported *model.Usage, output meter.Reading) (usage *model.Usage, estimated bool) {
	if reported != nil {
		return reported, false
	}
	return &model.Usage{InputTokens: c.inputTokens, OutputTokens: max(c.request.MaxOutputTokens, output.Least)}, true
}

// usageOfBrokenReply returns what to charge for a reply that ended early. Some providers
// report usage at the start of a stream, so a report may lack most of the output.
func (c *call) usageOfBrokenReply(reported *model.Usage, output meter.Reading) (usage *model.Usage, estimated bool) {
	if reported == nil && !output.Accepted || reported != nil && reported.OutputTokens >= output.Least+output.Hidden {
		return reported, false
	}
	usage = new(*cmp.Or(reported, &model.Usage{}))
	usage.InputTokens = cmp.Or(usage.InputTokens, c.inputTokens)
	usage.OutputTokens = max(usage.OutputTokens, output.Likely)
	return usage, true
}

// keepRecordingOutput records how much the call has streamed, until stop is called.
func (c *call) keepRecordingOutput(ctx context.Context) (stop func()) {
	// Stopping does not interrupt a write, because that would cost a connection.
	waiting, cancel := context.WithCancel(ctx)
	var recorder sync.WaitGroup
	recorder.Go(func() {
		for recorded := 0; step.Sleep(waiting, recordInterval); {
			tokens := c.meter.Read().Likely
			if tokens > recorded && c.writeWhileStreaming(ctx, func(*store.RunTx) error { return nil }) == nil {
				recorded = tokens
			}
		}
	})
	return func() {
		cancel()
		recorder.Wait()
	}
}
