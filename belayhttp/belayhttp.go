// Package belayhttp mounts Belay's HTTP API in a Go program, behind the program's
// own check of bearer tokens. The API describes itself at /v1/openapi.json.
package belayhttp

import (
	"context"
	"net/http"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/httpapi"
)

// Options says who may call the API, and what they may start. Authenticate and
// Harnesses are required.
type Options struct {
	// Authenticate returns the tenant and user of a bearer token. An error or an
	// empty name refuses it. It is called for every request, and again every 15
	// seconds of a stream.
	Authenticate func(ctx context.Context, token string) (tenant, user string, err error)

	// Template is the request that every run starts from. A caller can lower its
	// budgets and timeout, narrow its grants and choose a stricter approval mode,
	// but never the reverse. It cannot set the input, ID, session or harness.
	Template belay.Request
	// Harnesses are those that callers may name. The first is the default.
	Harnesses []string
	// Models are those that callers may name. With none, they cannot choose.
	Models []string
	// Workspaces maps the names that callers may use to absolute paths on the
	// workers. Here and in Template.Workspace, {tenant} and {user} stand for the
	// caller's.
	Workspaces map[string]string

	// RequestsPerMinute limits each user. The default is 600.
	RequestsPerMinute int
	// MaxStreams limits each user's open streams of events. The default is 16.
	MaxStreams int
	// Logger takes the errors that callers are not shown. The default discards them.
	Logger *zap.Logger
}

// NewHandler returns the API, whose paths all start with /v1/. It uses the client's
// connections and task queue, and acts for whoever each token names.
//
// Streams of events set their own write deadlines and end at
// [http.Server.Shutdown], so the server can have the usual timeouts.
func NewHandler(client *belay.Client, options Options) (http.Handler, error) {
	handler, err := httpapi.New(client, httpapi.Options(options))
	if err != nil {
		return nil, err
	}
	return handler, nil
}
