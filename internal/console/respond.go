package console

import (
	"bytes"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/httperror"
	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/invisible"
)

//go:embed templates
var templateFiles embed.FS

// templates is parsed on first use, so that commands which show no page start no slower.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{
		"markdown":  markdown,
		"diff":      diffLines,
		"visible":   invisible.Escape,
		"output":    outputText,
		"indented":  indented,
		"approvers": runview.Approvers,
		"model":     providers.Label,
		"status":    statusOf,
		"words":     func(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") },
		"number":    func(n int) string { return humanize.Comma(int64(n)) },
		"count":     func(n int, thing string) string { return english.Plural(n, thing, "") },
		"dollars":   dollars,
		"clock":     func(t time.Time) string { return t.Format("Mon 2 Jan 2006, 15:04 MST") },
		"iso":       func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	}).ParseFS(templateFiles, "templates/*.html"))
})

// links makes the addresses of a console's pages. Every view embeds it.
type links struct{ Base string }

// RunURL returns the address of a run's page.
func (l links) RunURL(id string) string { return l.Base + "/runs/" + url.PathEscape(id) }

// ScheduleURL returns the address of a schedule's page.
func (l links) ScheduleURL(id string) string { return l.Base + "/schedules/" + url.PathEscape(id) }

// WatchURL returns the address of a watch's page.
func (l links) WatchURL(id string) string { return l.Base + "/watches/" + url.PathEscape(id) }

func (c *call) links() links { return links{c.Base} }

// page is what the layout shows around a view.
type page struct {
	Base, Title, Section string
	Who                  httpserver.Caller
	Main                 template.HTML
}

// fragment returns the HTML of one template.
func fragment(name string, data any) (template.HTML, error) {
	var html bytes.Buffer
	err := templates().ExecuteTemplate(&html, name, data)
	return template.HTML(html.String()), err
}

// render sends a whole page, whose main part is the named template.
func (c *call) render(status int, name, title string, data any) error {
	main, err := fragment(name, data)
	if err != nil {
		return err
	}
	section, _, _ := strings.Cut(strings.TrimPrefix(c.r.URL.Path, c.Base+"/"), "/")
	html, err := fragment("layout", page{Base: c.Base, Title: title, Section: section, Who: c.who, Main: main})
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	c.w.WriteHeader(status)
	_, _ = io.WriteString(c.w, string(html)) // A write fails only if the browser has gone.
	return nil
}

// wantsJSON reports whether the request is a form that the script has sent.
func (c *call) wantsJSON() bool { return c.r.Header.Get("Accept") == "application/json" }

// reply is the answer to a form that the script has sent.
type reply struct {
	// Location is the page to go to. If it is empty, the page stays, and shows Message.
	Location string `json:"location,omitempty"`
	Message  string `json:"message,omitempty"`
}

func (c *call) writeJSON(status int, body reply) {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(body) // A write fails only if the browser has gone.
}

// goTo ends an action by opening a page.
func (c *call) goTo(location string) error {
	if c.wantsJSON() {
		c.writeJSON(http.StatusOK, reply{Location: location})
	} else {
		http.Redirect(c.w, c.r, location, http.StatusSeeOther)
	}
	return nil
}

// done ends an action. With the script, the page stays and shows the message. Without it, the
// browser goes to the page fallback.
func (c *call) done(message, fallback string) error {
	if !c.wantsJSON() {
		return c.goTo(fallback)
	}
	c.writeJSON(http.StatusOK, reply{Message: message})
	return nil
}

// failure is an error as the user sees it.
type failure struct {
	Status  int
	Message string
}

func (f *failure) Error() string { return f.Message }

func (c *call) fail(err error) {
	f := c.explain(err)
	if c.wantsJSON() {
		c.writeJSON(f.Status, reply{Message: f.Message})
	} else if c.render(f.Status, "failure", http.StatusText(f.Status), f) != nil {
		http.Error(c.w, f.Message, f.Status)
	}
}

// explain turns an error into a failure. An unexpected error may name hosts and accounts, so it
// goes only to the log.
func (c *call) explain(err error) *failure {
	if f, ok := errors.AsType[*failure](err); ok {
		return f
	}
	const prefix = "That did not work: "
	if answer, expected := httperror.For(err); expected {
		return &failure{answer.Status, prefix + answer.Message}
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(c.ctx.Err(), context.DeadlineExceeded):
		return &failure{http.StatusGatewayTimeout, prefix + "no worker answered in time. What you asked for may still happen."}
	case c.r.Context().Err() == nil:
		c.Logger.Error("a request to the console failed", zap.String("route", strings.Replace(c.r.Pattern, c.Base, "", 1)), zap.Error(err))
	}
	return &failure{http.StatusServiceUnavailable, prefix + "the request failed on the server, whose log says why. Try again."}
}
