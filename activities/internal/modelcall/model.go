package modelcall

import (
	"cmp"
	"context"
	"sync"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/catalogue"
	"github.com/belay/belay/model"
)

const (
	defaultWindow = 32_768
	// The default limits on the tokens of a reply, without and with thinking.
	defaultMaxOutput  = 16_384
	thinkingMaxOutput = 32_768
)

// resolvedModel is a model with its provider and its limits.
type resolvedModel struct {
	harness.Model
	can      model.Capabilities
	provider model.Provider
	// providerName and id are the two parts of Name.
	providerName, id string
	// author identifies the model in its role. A reply's continuation, such as signed
	// thinking, is sent back only to the same author.
	author string

	window, maxOutput int
}

// capabilityCache maps the names of a run's models to their [model.Capabilities].
type capabilityCache struct{ sync.Map }

func resolveModel(ctx context.Context, env *runenv.Env, role string, m harness.Model) (r resolvedModel, err error) {
	r = resolvedModel{Model: m, author: role + " " + m.Name}
	r.providerName, r.id, _ = providers.Split(m.Name)
	if r.provider, err = env.Worker.Provider(env.Key, r.providerName); err != nil {
		return r, err
	}
	if r.provider == nil {
		return r, &model.Error{Kind: model.Permanent, Cause: harness.PauseWorkerUnable, Message: "this worker has no provider for " + m.Name}
	}
	cache := runenv.Cached[capabilityCache](env)
	if known, ok := cache.Load(m.Name); ok {
		r.can = known.(model.Capabilities)
	} else {
		if r.can, err = r.provider.Capabilities(ctx, r.id); err != nil {
			return r, err
		}
		cache.Store(m.Name, r.can)
	}

	r.window = cmp.Or(m.ContextWindow, r.can.ContextWindow, defaultWindow)
	r.window = min(r.window, cmp.Or(r.can.MaxContextWindow, r.window))
	usual := defaultMaxOutput
	// A model whose own limit is unknown may refuse the larger default. It gets more room
	// once a reply has needed it.
	if r.can.Thinking && r.can.MaxOutputTokens > 0 {
		usual = thinkingMaxOutput
	}
	if r.MaxOutputTokens >= r.window {
		r.MaxOutputTokens = 0 // It would leave no room for input, so the default applies.
	}
	r.maxOutput = cmp.Or(r.MaxOutputTokens, max(min(r.window/4, usual), 1))
	r.maxOutput = min(r.maxOutput, cmp.Or(r.can.MaxOutputTokens, r.maxOutput))
	return r, nil
}

// widenForInput enlarges the context window to fit a large message from the user, which
// compaction cannot shrink. It does so only if the window is Belay's default and the model
// holds more. A run with a limit on cost keeps the default, because the catalogue lacks the
// higher prices of longer prompts.
func (c *call) widenForInput(ctx context.Context) error {
	m := &c.model
	if m.ContextWindow > 0 || m.window != catalogue.WorkingWindow {
		return nil
	}
	contents, err := loadContents(ctx, c.env, c.attempt, m.author)
	if err != nil {
		return err
	}
	tokens := c.env.Estimate(model.Request{Messages: []model.Message{contents.TurnInput()}})
	if tokens < m.window/2 {
		return nil
	}
	account, err := c.attempt.Store.Ledger(ctx, c.attempt.Run.Key)
	if limit := account.Limits.Cost; err != nil || limit != nil && *limit != budgets.Unlimited {
		return err
	}
	// A model that is newer than the catalogue reports no maximum.
	relative, _ := catalogue.Find(catalogue.AnyMaker, m.id)
	largest := cmp.Or(m.can.MaxContextWindow, relative.ContextWindow)
	m.window = max(m.window, min(m.window+tokens, largest))
	return nil
}

func (r resolvedModel) price() budgets.Price { return *cmp.Or(r.Price, &budgets.Price{}) }

// outputFor returns the limit on output for an answer of a given length, where zero is
// any length. Thinking counts as output, so a model that thinks gets all its room.
func (r resolvedModel) outputFor(answerTokens int) int {
	if r.can.Thinking || answerTokens == 0 {
		return r.maxOutput
	}
	return min(answerTokens, r.maxOutput)
}
