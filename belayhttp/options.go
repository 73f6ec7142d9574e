// Package belayhttp mounts Belay's HTTP API in a Go program, behind the program's
// own check of bearer tokens. The API describes itself at /v1/openapi.json.
package belayhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/config/fields"
	"github.com/belay/belay/internal/offer"
	"github.com/belay/belay/internal/providers"
)

// Options says who may call the API, and what they may start. Authenticate and
// Harnesses are required.
type Options struct {
	// Authenticate returns the tenant and user of a bearer token. To refuse the
	// token, return an error or an empty name. It is called for every request, and
	// again every 15 seconds while a stream is open.
	Authenticate func(ctx context.Context, token string) (tenant, user string, err error)

	// Template is the request that every run starts from. A caller can lower its
	// budgets, timeout and output limit, narrow its grants and choose a stricter
	// approval mode, but can never loosen any of them. Its effort and temperature are
	// defaults that a caller can replace. The template must not set the input, ID,
	// session or harness.
	Template belay.Request
	// Harnesses lists the harnesses that callers may name. The first is the default.
	Harnesses []string
	// Models lists the models that callers may name. If it is empty, callers cannot
	// choose a model.
	Models []string
	// Workspaces maps the names that callers may use to absolute paths on the
	// workers. In these paths and in Template.Workspace, {tenant} and {user} are
	// replaced by the caller's tenant and user.
	Workspaces map[string]string

	// AllowGraphs lets callers start graphs of their own, whose agents can name only the Harnesses.
	AllowGraphs bool
	// Personal, if set, is called for each new run's template, and lets callers choose any harness,
	// model, workspace, graph and approval mode. Use it only if every caller may do all that the
	// workers can, as on the local host.
	Personal func() (belay.Request, error)

	// CORSOrigins lists the origins whose pages may call the API, such as "https://app.example.com".
	CORSOrigins []string

	// RequestsPerMinute limits each user. The default is 600.
	RequestsPerMinute int
	// MaxStreams limits each user's open streams of events. The default is 16.
	MaxStreams int
	// Logger receives the errors that are not shown to callers. By default they are
	// discarded.
	Logger *zap.Logger
}

// Validate returns the error that [NewHandler] would give for o.
func (o Options) Validate() error {
	switch t := o.Template; {
	case o.Authenticate == nil:
		return errors.New("the API needs an Authenticate function to check tokens")
	case len(o.Harnesses) == 0:
		return errors.New("harnesses is empty: list those that callers may start")
	case o.RequestsPerMinute < 0 || o.MaxStreams < 0 || t.Timeout < 0:
		return errors.New("a limit or a timeout cannot be negative")
	case t.Input != "" || t.Attachments != nil || t.ID != "" || t.Session != "" || t.Harness != "" || t.Definition != nil:
		return errors.New("the template cannot set the input, ID, session or harness: callers choose those")
	}
	for _, origin := range o.CORSOrigins {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || origin != strings.ToLower(u.Scheme+"://"+u.Host) {
			return fmt.Errorf("%q is not an origin: write it like https://app.example.com, in lower case and with no path", origin)
		}
	}
	for _, name := range o.Models {
		if _, _, err := providers.Split(name); name != "" && err != nil {
			return err
		}
	}
	for name, path := range o.Workspaces {
		if err := offer.CheckWorkspace(path); err != nil {
			return fmt.Errorf("the workspace %q: %w", name, err)
		}
	}
	return cmp.Or(offer.CheckWorkspace(cmp.Or(o.Template.Workspace, "/")), o.Template.Validate())
}

// offer returns what callers may choose now.
func (o Options) offer() (current offer.Offer, err error) {
	fields.Copy(&current, o)
	if o.Personal != nil {
		current.Unrestricted = true
		current.Template, err = o.Personal()
	}
	return current, err
}
