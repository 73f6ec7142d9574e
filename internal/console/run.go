package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/trace"
)

const (
	// A page shows the last of a run's entries, or with "all" many more of them.
	shownEntries = 200
	allEntries   = 5000
	// stepsPerPage is the length of a page of the timeline.
	stepsPerPage = 500
	// maxPatchBytes is how much of a run's diff a page shows.
	maxPatchBytes = 512 << 10
)

// runHead is what every page of a run shows at its top.
type runHead struct {
	links
	belay.Info
	// Tab is the last part of the page's path, and is empty for the conversation.
	Tab     string
	IsOwner bool
	// HasGraph is set if the user can see a graph of the run.
	HasGraph, HasWorkflow bool
}

// URL returns the address of the run's conversation.
func (h runHead) URL() string { return h.RunURL(h.ID) }

// Parent returns the ID of the run's parent, or "".
func (h runHead) Parent() string { return h.ID[:max(strings.LastIndex(h.ID, "/"), 0)] }

// IsTeam reports whether the run is a team. Like a graph's, its answer is not a reply of its own,
// and it cannot be forked.
func (h runHead) IsTeam() bool { return h.Driver == drivername.Team }

// CanStartFrom reports whether the user can fork or continue the run.
func (h runHead) CanStartFrom() bool { return h.IsOwner && h.Parent() == "" }

func (c *call) head(info belay.Info, tab string) runHead {
	_, err := c.graphOf(info.ID)
	return runHead{links: c.links(), Info: info, Tab: tab, IsOwner: info.User == c.who.User, HasGraph: err == nil, HasWorkflow: c.WorkflowURL != nil}
}

func (c *call) renderRun(name string, head runHead, data any) error {
	return c.render(http.StatusOK, name, clip.Line(cmp.Or(head.Title, head.ID), 60), data)
}

// entry is an entry of a run's conversation.
type entry struct {
	links
	*runview.Entry
	// Child names the entry's run, if that is a child of the page's.
	Child string
}

var kindNames = map[runview.Kind]string{
	runview.Task: "task", runview.Message: "message", runview.Thinking: "thinking", runview.Reply: "reply",
	runview.Tool: "tool", runview.Node: "node", runview.Note: "note",
}

var toneNames = map[runview.Tone]string{runview.Good: "good", runview.Caution: "caution", runview.Bad: "bad"}

// KindName and ToneName are the entry's classes.
func (e entry) KindName() string { return kindNames[e.Kind] }
func (e entry) ToneName() string { return toneNames[e.Tone] }

// Output returns what there is to show of a tool call's output.
func (e entry) Output() string {
	if result := e.Call.Result; result != nil && e.Text() == "" && e.Call.Diff == "" {
		if result.Bytes > len(result.Preview) {
			return result.Preview + "\n…"
		}
		return result.Preview
	}
	return e.Text()
}

func (c *call) entries(runID string, list []*runview.Entry) []entry {
	entries := make([]entry, len(list))
	for i, e := range list {
		entries[i] = entry{links: c.links(), Entry: e, Child: strings.TrimPrefix(strings.TrimPrefix(e.RunID, runID), "/")}
	}
	return entries
}

// conversationView is the page of a run's conversation. Its live parts are sent again as the run goes on.
type conversationView struct {
	runHead
	View         *runview.View
	Closed, Open []entry
	Cards        []requestCard
	// Omitted is set if earlier entries are left out, and ShowsAll if no more can be asked for.
	Omitted, ShowsAll bool
}

func (c *call) conversation(head runHead, view *runview.View, pending []harness.Request) conversationView {
	page := conversationView{runHead: head, View: view, Open: c.entries(view.RunID, view.Open)}
	for _, request := range slices.Concat(pending, head.Unresolved) {
		page.Cards = append(page.Cards, requestCard{links: c.links(), Request: request, Viewer: c.who.User})
	}
	return page
}

// Activity says what an unfinished run is doing.
func (v conversationView) Activity() string {
	doing, _ := v.View.Activity()
	return doing
}

func conversationPage(c *call, run *belay.Run) error {
	keep, showsAll := shownEntries, c.r.FormValue("entries") == "all"
	if showsAll {
		keep = allEntries
	}
	past, err := runview.Read(c.ctx, c.runs, run, keep)
	if err != nil {
		return err
	}
	view := c.conversation(c.head(past.Info, ""), past.View, past.Info.Pending)
	view.Closed, view.Omitted, view.ShowsAll = c.entries(run.ID(), past.Entries), past.Omitted, showsAll
	return c.renderRun("conversation", view.runHead, view)
}

// changesPage leaves the diff to diffPage, because a worker must compute that.
func changesPage(c *call, run *belay.Run) error {
	info, err := run.Info(c.ctx)
	if err != nil {
		return err
	}
	head := c.head(info, "changes")
	return c.renderRun("changes", head, head)
}

type diffView struct {
	runHead
	Diff  belay.Diff
	Patch string
	IsCut bool
}

func diffPage(c *call, run *belay.Run) error {
	info, err := run.Info(c.ctx)
	if err != nil {
		return err
	}
	diff, err := run.Diff(c.ctx, belay.DiffOptions{})
	if err != nil {
		return err
	}
	view := diffView{runHead: c.head(info, "changes"), Diff: diff, Patch: clip.Head(string(diff.Patch), maxPatchBytes), IsCut: len(diff.Patch) > maxPatchBytes}
	return c.renderRun("diff", view.runHead, view)
}

type timelineView struct {
	runHead
	Rows []trace.Row
	// Previous and Next are the numbers of the pages beside this one, or zero.
	Previous, Next int
}

func timelinePage(c *call, run *belay.Run) error {
	info, err := run.Info(c.ctx)
	if err != nil {
		return err
	}
	root, err := trace.Read(c.ctx, c.runs, run.ID())
	if err != nil {
		return err
	}
	view := timelineView{runHead: c.head(info, "timeline")}
	view.Rows, view.Previous, view.Next = pageOf(c, trace.Rows(root), stepsPerPage)
	return c.renderRun("timeline", view.runHead, view)
}

// pageOf returns the page of a list that the query asks for, and the numbers of the pages beside it,
// which are zero if there are none.
func pageOf[T any](c *call, all []T, perPage int) (items []T, previous, next int) {
	pages := max(1, (len(all)+perPage-1)/perPage)
	number, _ := strconv.Atoi(c.r.FormValue("page")) // Anything else means the first page.
	number = min(max(number, 1), pages)
	return all[(number-1)*perPage : min(len(all), number*perPage)], number - 1, (number + 1) % (pages + 1)
}

// download always sends a file to save, since a tool's output may be a page with scripts.
func download(c *call, run *belay.Run) error {
	body, err := run.Artifact(c.ctx, c.r.PathValue("artifact"))
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	c.w.Header().Set("Content-Disposition", `attachment; filename="output.txt"`)
	_, _ = c.w.Write(body) // A write fails only if the browser has gone.
	return nil
}

func openWorkflow(c *call, run *belay.Run) error {
	info, err := run.Info(c.ctx)
	if err != nil {
		return err
	}
	if c.WorkflowURL == nil {
		return &failure{http.StatusNotFound, "This server does not know of a Temporal UI."}
	}
	return c.goTo(c.WorkflowURL(info.WorkflowID))
}
