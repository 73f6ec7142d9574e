package providers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path"
	"time"

	"github.com/belay/belay/internal/providers/catalogue"
	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/ollama"
	"github.com/belay/belay/model/openai"
)

// discoveryTimeout bounds a question to a server that involves no inference.
const discoveryTimeout = 10 * time.Second

// servedModels asks the server for the names of its models.
func (p *Provider) servedModels(ctx context.Context) ([]string, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	if server, ok := p.adapter.(*ollama.Provider); ok {
		return server.Models(ctx)
	}
	var list struct{ Data []struct{ ID string } }
	if err := p.get(ctx, "", "models", nil, &list); err != nil {
		return nil, err
	}
	var names []string
	for _, m := range list.Data {
		names = append(names, m.ID)
	}
	return names, nil
}

// askLocalServer corrects a model's capabilities with what llama.cpp or LM Studio
// reports. Their window is chosen when a model is loaded, and is often a small part
// of what the model was trained for, so the model's name says nothing about it.
func (p *Provider) askLocalServer(ctx context.Context, name string, can model.Capabilities) (model.Capabilities, error) {
	var (
		window        int
		vision, tools *bool
		err           error
	)
	switch openai.Dialect(p.Dialect) {
	case openai.LlamaCpp:
		var props struct {
			Slot struct {
				Window int `json:"n_ctx"`
			} `json:"default_generation_settings"`
			Modalities struct{ Vision *bool }
			// If the chat template has no place for tools, the server drops them silently.
			Template struct {
				Tools *bool `json:"supports_tools"`
			} `json:"chat_template_caps"`
		}
		// A server that holds several models needs the name. Any other ignores it.
		err = p.get(ctx, name, "../props", url.Values{"model": {name}}, &props)
		window, vision, tools = props.Slot.Window, props.Modalities.Vision, props.Template.Tools
	case openai.LMStudio:
		var list struct {
			Data []struct {
				ID, Type string
				Window   int `json:"loaded_context_length"`
			}
		}
		err = p.get(ctx, name, "../api/v0/models", nil, &list)
		for _, m := range list.Data {
			if m.ID == name {
				window, vision = m.Window, new(m.Type == "vlm")
			}
		}
	}
	// A proxy or an old version may lack these routes, and the model still works.
	// Any other failure may pass, as when the model is loading, and a guess made
	// now would be kept for the whole run.
	if failure, ok := errors.AsType[*model.Error](err); err != nil && (!ok || failure.Kind != model.Permanent) {
		return model.Capabilities{}, err
	}
	if window > 0 {
		can.ContextWindow, can.MaxContextWindow = min(window, catalogue.WorkingWindow), window
	}
	can.Images, can.Tools = *cmp.Or(vision, &can.Images), *cmp.Or(tools, &can.Tools)
	return can, nil
}

// get reads the JSON at a route that is relative to the base URL. Errors mention
// the named model.
func (p *Provider) get(ctx context.Context, name, route string, query url.Values, into any) error {
	return p.server.Call(ctx, name, func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, p.server.URL, nil)
		if err != nil {
			return err
		}
		req.URL.Path = path.Join("/", req.URL.Path, route)
		if query != nil {
			req.URL.RawQuery = query.Encode()
		}
		res, err := transport.Client(&http.Client{Transport: p.credentials}).Do(req)
		if err != nil {
			return err
		}
		defer res.Body.Close()
		if json.NewDecoder(res.Body).Decode(into) != nil {
			return transport.Mendable(model.BadAddress, "%s did not answer as that API does: check %s", p.Title, p.server.URLSetting)
		}
		return nil
	})
}
