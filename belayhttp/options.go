// Package belayhttp mounts Belay's HTTP API in a Go program, behind the program's
// own check of bearer tokens. The API describes itself at /v1/openapi.json.
package belayhttp

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/belay/belay"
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
	for _, name := range o.Models {
		if _, _, err := providers.Split(name); name != "" && err != nil {
			return err
		}
	}
	for name, path := range o.Workspaces {
		if err := checkWorkspace(path); err != nil {
			return fmt.Errorf("the workspace %q: %w", name, err)
		}
	}
	return cmp.Or(checkWorkspace(cmp.Or(o.Template.Workspace, "/")), o.Template.Validate())
}
