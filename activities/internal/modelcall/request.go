package modelcall

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/window"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

const (
	finishingAnswerTokens = 1024
	finishingPrompt       = "The budget for this run is used up, and no more tools can run. " +
		"Say briefly what is done, what is not, and what should happen next."
)

// prepareRequest sets c.request.
func (c *call) prepareRequest(ctx context.Context) (err error) {
	if c.inConversation() {
		if err := c.widenForInput(ctx); err != nil {
			return err
		}
	}
	var req model.Request
	answerTokens := c.prompt.AnswerTokens
	if c.purpose == model.ForFinishing {
		answerTokens = finishingAnswerTokens
	}
	output := c.model.outputFor(answerTokens)
	room := c.model.window - output

	if c.inConversation() {
		b := conversationRequest{env: c.env, attempt: c.attempt, model: c.model, tools: c.choice.Tools, rejections: c.state.Rejections}
		if c.purpose == model.ForFinishing {
			b.extra = []model.Message{model.NewMessage(model.User, finishingPrompt)}
			// No tool can run, but without them the request would miss the main model's cache.
			if c.role != harness.MainRole {
				b.tools = []string{}
			}
		}
		if req, err = b.build(ctx, room); err != nil {
			return err
		}
		c.suspects, c.length = b.suspects, c.attempt.Run.Length
	} else {
		req = model.Request{Instructions: c.prompt.Instructions, Messages: c.prompt.Messages}
		if req.Messages == nil {
			req.Messages = []model.Message{model.NewMessage(model.User, c.prompt.Text)}
		}
		if tokens := c.env.Estimate(req); tokens > room {
			return step.Fail(harness.ReasonContextOverflow,
				"the %s prompt takes about %d tokens, too many for the %d-token window of %s", c.role, tokens, c.model.window, c.model.Name)
		}
	}
	req.Model, req.Purpose, req.ContextWindow = c.model.id, c.purpose, c.model.window
	req.Effort, req.Temperature = cmp.Or(c.choice.Effort, c.model.Effort), c.model.Temperature
	req.MaxOutputTokens = cmp.Or(c.state.OutputTokens, output)
	c.request = req
	return nil
}

// conversationRequest builds the next request of the run's conversation.
type conversationRequest struct {
	env     *runenv.Env
	attempt *step.Attempt
	model   resolvedModel
	// tools, unless nil, names exactly the tools to offer.
	tools []string
	// extra holds messages that end the request without entering the transcript.
	extra []model.Message
	// rejections is the call's [callState.Rejections].
	rejections int

	// suspects is set by build.
	suspects [][]store.Omission
}

// build returns a request of at most room tokens, as the middleware leaves it. If what
// the middleware or the extra messages add does not fit, the conversation makes room.
func (b *conversationRequest) build(ctx context.Context, room int) (model.Request, error) {
	for added := 0; ; {
		plain, err := b.fit(ctx, room-added)
		if err != nil || len(b.extra) == 0 && !b.env.RewritesRequests() {
			return plain, err
		}
		req := plain
		req.Messages = slices.Concat(req.Messages, b.extra)
		if req, err = b.env.Rewrite(ctx, req); err != nil {
			return req, step.UserCodeError("a request was refused", err)
		}
		tokens := b.env.Estimate(req)
		if tokens <= room {
			return req, nil
		}
		if added > 0 {
			return req, step.Fail(harness.ReasonContextOverflow,
				"after its middleware the request takes about %d tokens, and does not fit the room for %d tokens in %s", tokens, room, b.model.Name)
		}
		added = max(tokens-b.env.Estimate(plain), 1)
	}
}

// contents returns the conversation in a form that the model can take.
func (b *conversationRequest) contents(ctx context.Context) (window.Contents, error) {
	c, err := loadContents(ctx, b.env, b.attempt, b.model.author)
	if err != nil {
		return c, err
	}
	if b.tools == nil {
		c.Tools = b.env.Offered(c.Recent)
	} else if len(b.tools) > 0 {
		c.Tools = slices.DeleteFunc(slices.Clone(b.env.Specs), func(s model.ToolSpec) bool { return !slices.Contains(b.tools, s.Name) })
	}
	if len(c.Tools) > 0 && !b.model.can.Tools {
		return c, step.Fail(harness.ReasonModelError, "model %s cannot call tools, which harness %q needs: choose another", b.model.Name, b.env.Definition.ID)
	}
	if !b.model.can.Images {
		if c.AsksAboutImage() {
			return c, step.Fail(harness.ReasonModelError, "model %s cannot read images, and the conversation holds one: choose another", b.model.Name)
		}
		c = c.WithoutImages()
	}
	if schema := outputSchema(b.env.Definition); schema != nil {
		c.Instructions = strings.TrimSpace(c.Instructions + "\n\nYour final answer must be only JSON that fits this schema:\n" + string(schema))
	}
	b.suspects = c.Suspects()
	return c.Without(leftOut(b.suspects, b.rejections)), nil
}

// leftOut returns what to leave out of a request that the provider has refused so many
// times, to see whether it then takes the request.
func leftOut(suspects [][]store.Omission, rejections int) []store.Omission {
	if rejections == 0 || rejections > len(suspects) {
		return nil
	}
	return suspects[rejections-1]
}

// boundsFor returns the limits on a request that has room for so many tokens.
func boundsFor(env *runenv.Env, run store.Run, m resolvedModel, room int) window.Bounds {
	if run.TokenCapModel == m.Name {
		room = min(room, run.TokenCap)
	}
	policy := env.Definition.Context
	return window.Bounds{
		Tokens: room, Messages: policy.MaxMessages, Bytes: policy.MaxBytes, Estimate: env.Estimate,
		Threshold: policy.SummarizeAtTokens, KeepTurns: policy.KeepTurns,
	}
}

// outputSchema returns the schema that the agent's answer must fit, if any. Of several
// it returns the last, whose verdict gives the run's output.
func outputSchema(def harness.Definition) json.RawMessage {
	for _, policy := range slices.Backward(def.Completion) {
		switch policy := policy.(type) {
		case harness.OutputSchema:
			return policy.Schema
		case *harness.OutputSchema:
			return policy.Schema
		}
	}
	return nil
}

// cacheKey identifies a conversation to a provider without naming its user. The root
// runs of a session share one conversation, and each child has its own.
func cacheKey(run store.Run) string {
	name := fmt.Sprintf("%q", run.Identity)
	if run.Key.Depth() > 0 {
		name += string(run.Key)
	}
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}
