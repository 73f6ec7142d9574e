package console

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/offer"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/runview"
)

const runsPerPage = 50

type runsView struct {
	links
	Runs     []belay.Summary
	Filter   belay.ListOptions
	Statuses []string
	// Older is the address of the next page, or empty.
	Older string
}

func runsPage(c *call) error {
	query := c.r.URL.Query()
	view := runsView{
		links:    c.links(),
		Filter:   belay.ListOptions{Search: query.Get("q"), Status: query.Get("status"), Harness: strings.TrimSpace(query.Get("harness"))},
		Statuses: []string{"running", "awaiting_input", belay.InboxPaused, "completed", "failed", "stopped", "cancelled"},
	}
	if session := query.Get("session"); runid.Valid(session) {
		view.Filter.Session = session
	}
	view.Filter.After = runview.ParsePosition(query.Get("after"))
	for run, err := range c.runs.List(c.ctx, view.Filter) {
		if err != nil {
			return err
		}
		if len(view.Runs) == runsPerPage {
			query.Set("after", runview.Position(view.Runs[runsPerPage-1]))
			view.Older = c.Base + "/runs?" + query.Encode()
			break
		}
		view.Runs = append(view.Runs, run)
	}
	return c.render(http.StatusOK, "runs", "Runs", view)
}

type newRunView struct {
	links
	offer.Offer
	Mode approvals.Mode
	// Folders holds the names of the workspaces on offer or, if any is allowed, recent ones.
	Folders []string
}

func newRunPage(c *call) error {
	offered, err := c.Offer()
	if err != nil {
		return err
	}
	view := newRunView{links: c.links(), Offer: offered, Mode: cmp.Or(offered.Template.Approve, approvals.AskAlways), Folders: slices.Sorted(maps.Keys(offered.Workspaces))}
	if offered.Unrestricted {
		if view.Folders, err = c.recentWorkspaces(); err != nil {
			return err
		}
	}
	return c.render(http.StatusOK, "new", "New run", view)
}

func (c *call) recentWorkspaces() (folders []string, err error) {
	read := 0
	for run, err := range c.runs.List(c.ctx, belay.ListOptions{}) {
		if read++; err != nil || read > runsPerPage {
			return folders, err
		}
		if run.Workspace != "" && !slices.Contains(folders, run.Workspace) {
			folders = append(folders, run.Workspace)
		}
	}
	return folders, nil
}

func startRun(c *call) error {
	offered, err := c.Offer()
	if err != nil {
		return err
	}
	request, err := offered.Request(c.who, offer.Start{
		ID: c.text("id"), Input: offer.Input(c.text("input")), Harness: c.text("harness"), Model: c.text("model"), Workspace: c.text("workspace"),
		Approve: approvals.Mode(c.text("approve")), Reviewers: strings.Fields(strings.ReplaceAll(c.text("reviewers"), ",", " ")),
	})
	if err != nil {
		return err
	}
	return c.openRun(c.runs.Start(c.ctx, request))
}

// openRun ends an action that has started a run.
func (c *call) openRun(run *belay.Run, err error) error {
	if err != nil {
		return err
	}
	return c.goTo(c.links().RunURL(run.ID()))
}
