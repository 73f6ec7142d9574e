package belaytest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/belay/belay/internal/assembly"
	"github.com/belay/belay/internal/plainjson"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

// scripted is the provider of a run whose harness names no model.
const scripted = "scripted"

// Script returns a script with the agent's replies, in order.
func Script(replies ...script.Reply) script.Script { return script.Script{Replies: replies} }

// Say returns a reply that answers.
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

// Requests returns what the models have been sent so far, in order, by all runs
// and for every purpose.
func (e *Env) Requests() []model.Request {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.requests)
}

func (e *Env) providers(replies script.Script, own map[string]model.Provider) map[string]model.Provider {
	all := map[string]model.Provider{scripted: script.New(script.Options{Script: &replies})}
	for name := range providers.FromEnv() {
		all[name] = all[scripted]
	}
	all["script"] = script.New(script.Options{}) // Script files play as they are.
	maps.Copy(all, own)
	for name, provider := range all {
		if provider != nil {
			all[name] = watched{provider, e}
		}
	}
	return all
}

// watched is a provider whose requests the test can read, and hold.
type watched struct {
	model.Provider
	env *Env
}

func (w watched) Generate(ctx context.Context, req model.Request, onText func(string)) (model.Reply, error) {
	if err := model.CheckPairs(req.Messages); err != nil {
		w.env.abort(fmt.Errorf("a provider would refuse the request: %w", err))
	}
	seen := req
	seen.Messages = assembly.Copy(req.Messages)
	w.env.mu.Lock()
	w.env.requests = append(w.env.requests, seen)
	w.env.mu.Unlock()

	if err := w.env.gate(ctx); err != nil {
		return model.Reply{}, err
	}
	return w.Provider.Generate(ctx, req, onText)
}
