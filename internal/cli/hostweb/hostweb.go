// Package hostweb puts together what the local host serves beside the Temporal UI: the HTTP API and
// the console. Only the home's owner can get a token for them, so they restrict nothing.
package hostweb

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/belayhttp"
	"github.com/belay/belay/internal/cli/settings"
	"github.com/belay/belay/internal/console"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/offer"
	"github.com/belay/belay/presets"
)

// TokenLifetime is how long a token for the API or the console is valid.
const TokenLifetime = console.SessionLifetime

const defaultHarness = "coder"

// Handler returns the handler of the paths [localhost.APIPath] and [localhost.ConsolePath].
func Handler(client *belay.Client, host localhost.State, logger *zap.Logger) (http.Handler, error) {
	authenticate := func(_ context.Context, token string) (tenant, user string, err error) {
		return host.CheckUserToken(token, time.Now())
	}
	api, err := belayhttp.NewHandler(client, belayhttp.Options{Authenticate: authenticate, Harnesses: harnesses(), Personal: defaults, Logger: logger})
	if err != nil {
		return nil, err
	}
	const advice = `Run "belay console" in a terminal, and open the link that it prints.`
	pages := console.New(console.Config{
		Client: client, Base: host.ConsoleBase(), Logger: logger,
		SignIn: console.SignIn{Authenticate: authenticate, Advice: advice},
		Offer: func() (offer.Offer, error) {
			template, err := defaults()
			return offer.Offer{Template: template, Harnesses: harnesses(), Unrestricted: true}, err
		},
		WorkflowURL: func(id string) string {
			return localhost.LoginURL(host) + "&next=" + url.QueryEscape("namespaces/"+localhost.Namespace+"/workflows/"+url.PathEscape(id))
		},
	})

	// usedTickets needs no size limit, because only the owner can make a valid ticket.
	var usedTickets sync.Map
	mux := http.NewServeMux()
	mux.Handle(localhost.APIPath, api)
	mux.Handle(host.ConsoleBase()+"/", pages)
	mux.HandleFunc(localhost.ConsolePath, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, advice, http.StatusUnauthorized) })
	mux.HandleFunc("GET "+localhost.ConsoleLoginPath, func(w http.ResponseWriter, r *http.Request) {
		ticket := r.URL.Query().Get("ticket")
		if tenant, user, err := host.CheckTicket(ticket, time.Now()); err == nil {
			if _, used := usedTickets.LoadOrStore(ticket, true); !used {
				pages.StartSession(w, r, host.UserToken(tenant, user, TokenLifetime), "")
				return
			}
		}
		http.Error(w, `This link has expired or been used. Run "belay console" for a new one.`, http.StatusUnauthorized)
	})
	return mux, nil
}

// harnesses returns the IDs of the presets, with the default first.
func harnesses() []string {
	ids := []string{defaultHarness}
	for _, def := range presets.Catalog().Bases {
		if def.ID != defaultHarness {
			ids = append(ids, def.ID)
		}
	}
	return ids
}

// defaults returns what the settings file says about a new run, as it is now.
func defaults() (belay.Request, error) {
	file, err := settings.Load()
	if err != nil {
		return belay.Request{}, &offer.Refusal{Message: err.Error()}
	}
	template := file.Merge(belay.Request{}, nil)
	template.Workspace = "" // The host's own folder means nothing to the user.
	return template, nil
}
