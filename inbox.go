package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/watch"
)

// These are the kinds of [InboxItem] that are not kinds of [harness.Request].
const (
	// InboxPaused is a run that waits for something to be mended; see [Run.Resume].
	InboxPaused = "paused"
	// InboxWatchSend is a digest that may or may not have arrived; see [Watch.Resolve].
	InboxWatchSend = "watch_send"
	// InboxWatchFailing is a watch that cannot read or send for another reason.
	InboxWatchFailing = "watch_failing"
	// InboxChanges is the work that a scheduled run has left on its branch; see [Run.Merge] and [Run.Discard].
	InboxChanges = "changes"
)

// InboxItem is something that waits for a person.
type InboxItem struct {
	// Kind is "approval", "question", "effect", [InboxPaused], [InboxWatchSend], [InboxWatchFailing] or [InboxChanges].
	Kind string `json:"kind"`
	// ID is that of the request or the digest. For a pause it is the reason, and for a failing watch
	// the part that fails, and for changes the schedule's ID.
	ID string `json:"id"`
	// RunID is the root run, through which its children's requests can be answered too. For a
	// watch, WatchID is set instead.
	RunID   string `json:"run_id"`
	WatchID string `json:"watch_id,omitempty"`
	// User owns the run or the watch, and Title is the start of the run's task.
	User  string `json:"user"`
	Title string `json:"title,omitempty"`
	// Summary says in one line what is waiting.
	Summary string    `json:"summary"`
	Since   time.Time `json:"since"`

	Request *harness.Request `json:"request,omitempty"`
	Pause   *harness.Pause   `json:"pause,omitempty"`
}

const maxInboxSummaryBytes = 300

// Inbox returns everything that the client's user can act on, oldest first: the requests and pauses
// of their own runs, the approvals and unknown effects of runs that they review, their watches' unknown
// sends and failures, and the changes that their scheduled runs have left. A client for a whole tenant gets every user's. It reads only the store.
func (c *Client) Inbox(ctx context.Context) ([]InboxItem, error) {
	items := []InboxItem{}
	for _, source := range []func(context.Context) ([]InboxItem, error){c.waitingRequests, c.unresolvedEffects, c.pausedRuns, c.troubledWatches, c.changesToReview} {
		found, err := source(ctx)
		if err != nil {
			return nil, err
		}
		items = append(items, found...)
	}
	slices.SortFunc(items, func(a, b InboxItem) int {
		return cmp.Or(a.Since.Compare(b.Since), strings.Compare(a.RunID, b.RunID), strings.Compare(a.ID, b.ID))
	})
	return items, nil
}

func (c *Client) who() harness.Identity { return harness.Identity{Tenant: c.tenant, User: c.user} }

func requestItem(request harness.Request, title string) InboxItem {
	root, _, _ := strings.Cut(request.RunID, "/")
	return InboxItem{
		Kind: string(request.Kind), ID: request.ID, RunID: root, User: request.User, Title: title, Since: request.CreatedAt, Request: &request,
		Summary: clip.Line(cmp.Or(request.Question.Text, request.Tool+" "+request.Summary), maxInboxSummaryBytes),
	}
}

func (c *Client) waitingRequests(ctx context.Context) (items []InboxItem, err error) {
	requests, err := c.store.WaitingRequests(ctx, c.who())
	for _, request := range requests {
		// Only the owner can answer a question.
		if request.Kind != harness.QuestionRequest || c.user == "" || c.user == request.User {
			items = append(items, requestItem(request.Request.Request, request.Title))
		}
	}
	return items, err
}

func (c *Client) unresolvedEffects(ctx context.Context) (items []InboxItem, err error) {
	keys, err := c.store.EndedWithUnknownEffects(ctx, c.tenant)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		run, row, err := c.find(ctx, key.RunID())
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		requests, err := run.unresolved(ctx, row)
		if err != nil {
			return nil, err
		}
		for _, request := range requests {
			request.CreatedAt = row.FinishedAt
			items = append(items, requestItem(request, row.Title))
		}
	}
	return items, nil
}

// pausedRuns returns one item for each root run and reason, however many of its steps are paused.
func (c *Client) pausedRuns(ctx context.Context) (items []InboxItem, err error) {
	pauses, err := c.store.Pauses(ctx, c.who())
	listed := map[[2]string]bool{}
	for _, p := range pauses {
		if key := [2]string{p.Root.RunID(), p.Pause.Reason}; !listed[key] {
			listed[key] = true
			items = append(items, InboxItem{
				Kind: InboxPaused, ID: p.Pause.Reason, RunID: p.Root.RunID(), User: p.User, Title: p.Title,
				Summary: clip.Line(p.Pause.Detail, maxInboxSummaryBytes), Since: p.Pause.Since, Pause: &p.Pause,
			})
		}
	}
	return items, err
}

func (c *Client) troubledWatches(ctx context.Context) (items []InboxItem, err error) {
	rows, err := c.store.Watches(ctx, c.who())
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		status, err := c.watches().Status(ctx, row)
		if err != nil {
			return nil, err
		}
		if status.Hold == watch.HoldUnknown {
			items = append(items, InboxItem{
				Kind: InboxWatchSend, ID: status.Digest, WatchID: status.ID, User: status.User, Since: row.Digest.Dispatched,
				Summary: "A digest to the " + status.Notify + " may or may not have arrived.",
			})
		} else if problem, fails := status.Failure(); fails {
			items = append(items, InboxItem{
				Kind: InboxWatchFailing, ID: problem.Part, WatchID: status.ID, User: status.User, Since: problem.Since,
				Summary: clip.Line(problem.Message, maxInboxSummaryBytes),
			})
		}
	}
	return items, nil
}

func (c *Client) changesToReview(ctx context.Context) (items []InboxItem, err error) {
	runs, err := c.store.RunsToReview(ctx, c.who())
	if err != nil {
		return nil, err
	}
	for _, run := range runs {
		result, err := store.ResultRecord.Get(ctx, c.store.Reader, run.Key)
		if errors.Is(err, store.ErrNotFound) {
			continue // It has just been removed.
		} else if err != nil {
			return nil, err
		}
		items = append(items, InboxItem{
			Kind: InboxChanges, ID: run.ScheduleID, RunID: run.Key.RunID(), User: run.Identity.User, Title: run.Title, Since: run.FinishedAt,
			Summary: fmt.Sprintf("The run %s, and changed %s on the branch %s.",
				result.Status, english.Plural(result.Changes.Files, "file", ""), result.Changes.Branch),
		})
	}
	return items, nil
}
