package belaytest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/sdk/activity"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/text/plainjson"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

// scripted is the name of the provider that a run uses if its harness names no model.
const scripted = "scripted"

// Script returns a script with the agent's replies, in order.
func Script(replies ...script.Reply) script.Script { return script.Script{Replies: replies} }

// Say returns a reply in which the model answers with text and calls no tool.
func Say(text string) script.Reply { return script.Reply{Text: text} }

// Call returns a reply that calls a tool. It panics unless the arguments are a
// JSON object.
func Call(tool, arguments string) script.Reply {
	call := script.Call{Name: tool}
	if !json.Valid([]byte(arguments)) || plainjson.Decode([]byte(arguments), &call.Arguments) != nil {
		panic(fmt.Sprintf("belaytest: the arguments of %s are not a JSON object: %s", tool, arguments))
	}
	return script.Reply{ToolCalls: []script.Call{call}}
}

// Requests returns every request that has been sent to a model so far, in order. It
// covers all runs, and includes requests from outside the agent loop, such as a
// critic's.
func (e *Env) Requests() []model.Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests)
}

func (e *Env) providers(replies script.Script, own map[string]model.Provider) map[string]model.Provider {
	all := scriptedProviders(replies, own)
	for name, provider := range all {
		if provider != nil {
			all[name] = recordingProvider{provider, e}
		}
	}
	return all
}

// scriptedProviders returns the test's own providers, and the script in place of all the others.
func scriptedProviders(replies script.Script, own map[string]model.Provider) map[string]model.Provider {
	all := map[string]model.Provider{scripted: script.New(script.Options{Script: &replies})}
	for name := range providers.FromEnv() {
		all[name] = all[scripted]
	}
	all["script"] = script.New(script.Options{}) // A "script/FILE" model still reads its own file.
	maps.Copy(all, own)
	return all
}

// recordingProvider wraps a provider. It records each request for [Env.Requests], and
// delays the reply while the run is paused.
type recordingProvider struct {
	model.Provider
	env *Env
}

func (p recordingProvider) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Reply, error) {
	if err := model.CheckPairs(req.Messages); err != nil {
		p.env.abort(fmt.Errorf("a provider would refuse the request: %w", err))
	}
	seen := req
	seen.Messages = binding.Copy(req.Messages)
	p.env.mu.Lock()
	p.env.requests = append(p.env.requests, seen)
	p.env.mu.Unlock()

	if err := p.env.waitAtGate(ctx); err != nil {
		return model.Reply{}, err
	}
	// A script replies at once, and so could overtake a cancellation that is on its way to this call.
	run, err := p.env.store.Run(ctx, runid.Key(activity.GetInfo(ctx).WorkflowExecution.ID))
	if err == nil && run.Status == harness.Cancelling {
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		return model.Reply{}, context.Cause(ctx)
	}
	return p.Provider.Generate(ctx, req, onText)
}
