// Package console serves Belay's web console: the inbox, runs, graphs, schedules, watches and usage.
//
// Pages are rendered on the server, from the same client and the same view of a run as the other
// front ends use, and every action is a form. One small script, static/console.js, keeps pages up
// to date and sends forms without leaving the page.
//
// # Safety
//
// Pages show text from models, tools and mail, and their buttons approve commands. So:
//
//  1. Such text reaches a page only through html/template, or through markdown.go.
//  2. The content security policy allows nothing inline, and nothing from another site.
//  3. A GET changes nothing, so a link cannot approve anything. A POST from another site is refused.
//  4. Each request acts through a client for its signed-in user, which decides what they may see.
package console

import (
	"cmp"
	"context"
	"embed"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/offer"
)

const (
	callTimeout       = 30 * time.Second
	requestsPerMinute = 1200
	maxStreams        = 16
	maxFormBytes      = 8 << 20 // An approval's form has the call's arguments twice, and escaped.

	securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

//go:embed static
var static embed.FS

// Config configures a console.
type Config struct {
	Client *belay.Client
	// Base is the path under which the console is served, with no slash at its end.
	Base string
	// Offer returns what users may choose about a new run.
	Offer func() (offer.Offer, error)
	SignIn
	// WorkflowURL, if set, returns the address of a workflow's page in the Temporal UI.
	WorkflowURL func(workflowID string) string
	Logger      *zap.Logger
}

// Console is the handler of every path under its base.
type Console struct {
	Config
	handler http.Handler
	quotas  *httpserver.Quotas
}

// route is a page or an action. Its pattern leaves out the base.
type route struct {
	method, path string
	serve        func(*call) error
}

var routes = []route{
	{http.MethodGet, "/{$}", bounded(inboxPage)},
	{http.MethodGet, "/status", func(*call) error { return nil }}, // The script asks this whether it is still signed in.
	{http.MethodGet, "/runs", bounded(runsPage)},
	{http.MethodGet, "/new", bounded(newRunPage)},
	{http.MethodPost, "/new", bounded(startRun)},
	{http.MethodGet, "/runs/{run}", onRun(conversationPage)},
	{http.MethodGet, "/runs/{run}/live", streamRun},
	{http.MethodGet, "/runs/{run}/changes", onRun(changesPage)},
	{http.MethodGet, "/runs/{run}/diff", onRun(diffPage)},
	{http.MethodGet, "/runs/{run}/timeline", onRun(timelinePage)},
	{http.MethodGet, "/runs/{run}/graph", onRun(graphPage)},
	{http.MethodGet, "/runs/{run}/artifacts/{artifact}", onRun(download)},
	{http.MethodGet, "/runs/{run}/workflow", onRun(openWorkflow)},
	{http.MethodPost, "/runs/{run}/answer", onRun(answer)},
	{http.MethodPost, "/runs/{run}/message", onRun(sendMessage)},
	{http.MethodPost, "/runs/{run}/control", onRun(control)},
	{http.MethodPost, "/runs/{run}/fork", onRun(fork)},
	{http.MethodGet, "/schedules", bounded(schedulesPage)},
	{http.MethodGet, "/schedules/{schedule}", onSchedule(schedulePage)},
	{http.MethodPost, "/schedules/{schedule}", onSchedule(controlSchedule)},
	{http.MethodGet, "/usage", bounded(usagePage)},
	{http.MethodGet, "/watches", bounded(watchesPage)},
	{http.MethodGet, "/watches/{watch}", onWatch(watchPage)},
	{http.MethodPost, "/watches/{watch}", onWatch(controlWatch)},
}

// New returns a console.
func New(config Config) *Console {
	config.Logger = cmp.Or(config.Logger, zap.NewNop())
	c := &Console{Config: config, quotas: httpserver.NewQuotas(requestsPerMinute, maxStreams)}
	mux := http.NewServeMux()
	for _, r := range routes {
		mux.Handle(r.method+" "+c.Base+r.path, c.guard(r.serve))
	}
	mux.Handle(c.Base+"/", c.guard(func(*call) error { return &failure{http.StatusNotFound, "There is no such page."} }))
	mux.Handle("GET "+c.Base+"/static/{file}", http.StripPrefix(c.Base, http.FileServerFS(static)))
	c.handleSignIn(mux)
	c.handler = http.NewCrossOriginProtection().Handler(mux)
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", securityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
	c.handler.ServeHTTP(w, r)
}

// call is one request.
type call struct {
	*Console
	w   http.ResponseWriter
	r   *http.Request
	ctx context.Context
	// who is zero, and runs is nil, until the user is known to be signed in.
	who  httpserver.Caller
	runs *belay.Client
}

func (c *Console) newCall(w http.ResponseWriter, r *http.Request) *call {
	return &call{Console: c, w: w, r: r, ctx: r.Context()}
}

// guard lets only a signed-in user reach serve.
func (c *Console) guard(serve func(*call) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		call := c.newCall(w, r)
		who, signedIn := c.identify(r)
		if !signedIn {
			call.askToSignIn(r.URL.RequestURI(), "")
			return
		}
		call.who, call.runs = who, c.Client.As(who.Tenant, who.User)
		err := c.quotas.Request(who, time.Now())
		if err == nil && r.ParseForm() != nil {
			err = &failure{http.StatusBadRequest, "The form is too large, or could not be read."}
		}
		if err == nil {
			err = serve(call)
		}
		if err != nil {
			call.fail(err)
		}
	}
}

func bounded(serve func(*call) error) func(*call) error {
	return func(c *call) error {
		var cancel context.CancelFunc
		c.ctx, cancel = context.WithTimeout(c.ctx, callTimeout)
		defer cancel()
		return serve(c)
	}
}

// onRun, onSchedule and onWatch pass serve the thing that the path names, if the user may see it.

func onRun(serve func(*call, *belay.Run) error) func(*call) error {
	return on("run", (*belay.Client).Run, serve)
}

func onSchedule(serve func(*call, *belay.Schedule) error) func(*call) error {
	return on("schedule", (*belay.Client).Schedule, serve)
}

func onWatch(serve func(*call, *belay.Watch) error) func(*call) error {
	return on("watch", (*belay.Client).Watch, serve)
}

func on[T any](wildcard string, find func(*belay.Client, context.Context, string) (T, error), serve func(*call, T) error) func(*call) error {
	return bounded(func(c *call) error {
		found, err := find(c.runs, c.ctx, c.r.PathValue(wildcard))
		if err != nil {
			return err
		}
		return serve(c, found)
	})
}
