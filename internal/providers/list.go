package providers

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/internal/providers/catalogue"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/model/endpoint"
)

// Listing is one provider's models.
type Listing struct {
	Provider *Provider
	Models   []endpoint.ModelInfo
	// Problem says why the provider cannot be used or could not be asked for its
	// models. It is nil if there is no problem, and for a server that was not asked.
	Problem error
}

// List returns the models of every provider, or those that match a filter of the
// form PROVIDER or PROVIDER/PREFIX.
//
// Without a filter it contacts only the servers that are in use, and it leaves out
// the providers that would only repeat OpenAI's models.
func (s Set) List(ctx context.Context, filter string) ([]Listing, error) {
	if filter != "" {
		name, prefix, _ := strings.Cut(strings.TrimSpace(filter), "/")
		p, err := s.Get(strings.ToLower(name))
		if err != nil {
			return nil, err
		}
		listing := p.list(ctx)
		listing.Models = slices.DeleteFunc(listing.Models, func(m endpoint.ModelInfo) bool {
			return !strings.HasPrefix(strings.ToLower(m.Model), strings.ToLower(p.Name+"/"+prefix))
		})
		return []Listing{listing}, ctx.Err()
	}

	s = slices.DeleteFunc(slices.Clone(s), func(p *Provider) bool { return p.API == registry.Script || p.Name == "responses" })
	listings := make([]Listing, len(s))
	var asking sync.WaitGroup
	for i, p := range s {
		listings[i].Provider = p
		if p.InUse() || !p.Local && p.URL != "" {
			asking.Go(func() { listings[i] = p.list(ctx) })
		}
	}
	asking.Wait()
	return listings, ctx.Err()
}

// list returns the models that the catalogue, the settings and the server name.
// It asks the server only if the catalogue cannot know what the server has.
func (p *Provider) list(ctx context.Context) Listing {
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	listing := Listing{Provider: p, Problem: p.Check()}
	names := slices.Collect(maps.Keys(p.Settings.Models))
	if p.DefaultModel != "" {
		names = append(names, p.DefaultModel)
	}
	isNamedGateway := p.URL == "" && p.server.Catalogue == string(catalogue.AnyMaker) && p.API != registry.Script
	if p.Local || isNamedGateway {
		var served []string
		served, listing.Problem = p.servedModels(ctx)
		names = append(names, served...)
	} else {
		for _, m := range catalogue.Models(catalogue.Vendor(p.Catalogue)) {
			names = append(names, m.Name)
		}
	}
	// A gateway that cannot list its models may still serve them.
	available := p.Check() == nil && p.Missing() == ""
	if p.Local {
		available = listing.Problem == nil
	}

	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		info := p.describe(ctx, name)
		info.Available = available
		listing.Models = append(listing.Models, info)
	}
	listing.Problem = p.redact(listing.Problem)
	return listing
}

// describe describes a model without contacting a hosted provider.
func (p *Provider) describe(ctx context.Context, name string) endpoint.ModelInfo {
	m, _ := catalogue.Find(catalogue.Vendor(p.server.Catalogue), name)
	can := m.Capabilities()
	can.ContextWindow = m.ContextWindow
	if p.Local {
		// If the server does not answer, only the overrides are known.
		can, _ = p.Capabilities(ctx, name)
		can.ContextWindow = max(can.ContextWindow, can.MaxContextWindow)
	}
	can = p.override(name, can)
	info := endpoint.ModelInfo{
		Model: p.Name + "/" + name, ContextWindow: can.ContextWindow, MaxOutputTokens: can.MaxOutputTokens,
		Tools: can.Tools, Images: can.Images, Thinking: can.Thinking,
	}
	// The caller may modify the result, so it must share nothing with the catalogue.
	if m.Listed && can.Thinking && !p.Local {
		info.Efforts = slices.Clone(m.Efforts)
	}
	if price := p.price(name); price != nil {
		info.Price = new(*price)
		info.Price.CacheRead, info.Price.CacheWrite = clonePointer(price.CacheRead), clonePointer(price.CacheWrite)
	}
	return info
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
