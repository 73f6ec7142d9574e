package belayhttp

import (
	"cmp"
	"context"
	"encoding/base64"
	"iter"
	"math"
	"net/http"
	"strconv"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/runview"
)

const (
	defaultPage = 50
	maxPage     = 200
)

// number returns a query parameter that must be a whole number in a range.
func (c *call) number(name string, fallback, least, most int) (int, error) {
	n, err := strconv.Atoi(cmp.Or(c.r.URL.Query().Get(name), strconv.Itoa(fallback)))
	if err != nil || n < least || n > most {
		return 0, badRequest("%s must be from %d to %d", name, least, most)
	}
	return n, nil
}

// listOptions reads the query of a list of runs or sessions.
func (c *call) listOptions() (options belay.ListOptions, err error) {
	query := c.r.URL.Query()
	options = belay.ListOptions{Session: query.Get("session"), Harness: query.Get("harness"), Status: query.Get("status"), Search: query.Get("q")}
	if options.Session != "" && !runid.Valid(options.Session) {
		return options, badRequest("session must be %s", runid.Rule)
	}
	if options.Open, err = strconv.ParseBool(cmp.Or(query.Get("open"), "false")); err != nil {
		return options, badRequest("open must be true or false")
	}
	options.After, err = parseCursor(query.Get("cursor"))
	return options, err
}

// readPage returns one page of a list, and the cursor of the next if there is one. An item's place in
// the list is that of the run which position returns.
func readPage[T any](c *call, list func(context.Context, belay.ListOptions) iter.Seq2[T, error], position func(T) belay.Summary) (items []T, next string, err error) {
	options, err := c.listOptions()
	if err != nil {
		return nil, "", err
	}
	limit, err := c.number("limit", defaultPage, 1, maxPage)
	if err != nil {
		return nil, "", err
	}
	items = []T{}
	for item, err := range list(c.ctx, options) {
		if err != nil {
			return nil, "", err
		}
		if len(items) == limit {
			return items, cursorAfter(position(items[limit-1])), nil
		}
		items = append(items, item)
	}
	return items, "", nil
}

type page struct {
	Runs []belay.Summary `json:"runs"`
	Next string          `json:"next,omitempty"`
}

func list(c *call) error {
	runs, next, err := readPage(c, c.runs.List, func(run belay.Summary) belay.Summary { return run })
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, page{runs, next})
}

type sessionPage struct {
	Sessions []belay.Session `json:"sessions"`
	Next     string          `json:"next,omitempty"`
}

func sessions(c *call) error {
	found, next, err := readPage(c, c.runs.Sessions, func(session belay.Session) belay.Summary { return session.LastRun })
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, sessionPage{found, next})
}

type inboxPage struct {
	Items []belay.InboxItem `json:"items"`
	Total int               `json:"total"`
}

func inbox(c *call) error {
	limit, err := c.number("limit", defaultPage, 1, maxPage)
	if err != nil {
		return err
	}
	offset, err := c.number("offset", 0, 0, math.MaxInt32)
	if err != nil {
		return err
	}
	items, err := c.runs.Inbox(c.ctx)
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, inboxPage{items[min(offset, len(items)):min(offset+limit, len(items))], len(items)})
}

// cursorAfter returns the cursor of the page that follows run.
func cursorAfter(run belay.Summary) string {
	return base64.RawURLEncoding.EncodeToString([]byte(runview.Position(run)))
}

func parseCursor(cursor string) (*belay.Summary, error) {
	if cursor == "" {
		return nil, nil
	}
	plain, err := base64.RawURLEncoding.DecodeString(cursor)
	after := runview.ParsePosition(string(plain))
	if err != nil || after == nil {
		return nil, badRequest(`cursor must be the "next" of an earlier page`)
	}
	return after, nil
}
