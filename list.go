package belay

import (
	"context"
	"iter"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
)

const (
	listPage = 100
	// maxSearchBytes bounds the number of conditions in a query.
	maxSearchBytes = 200
)

// ListOptions filters [Client.List]. The zero value lists every run.
type ListOptions struct {
	// Session keeps only the runs of this session.
	Session string
	// Workspace keeps only the runs with this workspace, given as an absolute path.
	Workspace string
	// Harness keeps only the runs of the harness with this ID.
	Harness string
	// Status keeps only the runs with this [harness.Status] or, if it is "paused", the paused ones.
	Status string
	// Search keeps only the runs whose ID or title has each of its words, in any letter case.
	Search string
	// Open leaves out the runs that have finished.
	Open bool
	// After continues an earlier list from the run after this one. Only its ID and
	// CreatedAt are used.
	After *Summary
}

// List returns the root runs of the client's user, or of its whole tenant, newest
// first. It reads only the store.
func (c *Client) List(ctx context.Context, options ListOptions) iter.Seq2[Summary, error] {
	return func(yield func(Summary, error) bool) {
		filter, err := c.filter(options)
		if err != nil {
			yield(Summary{}, err)
			return
		}
		for {
			page, err := c.store.Runs(ctx, filter)
			if err != nil {
				yield(Summary{}, err)
				return
			}
			for _, listed := range page {
				if summary, err := c.summarize(ctx, listed.Run, listed.Waiting); !yield(summary, err) || err != nil {
					return
				}
			}
			if len(page) < listPage {
				return
			}
			filter.After = &page[len(page)-1].Run
		}
	}
}

// filter returns the filter for the first page of a list.
func (c *Client) filter(options ListOptions) (store.Filter, error) {
	statuses := []harness.Status{
		harness.Running, harness.AwaitingInput, InboxPaused, harness.Cancelling, harness.Completed, harness.Failed, harness.Cancelled, harness.Stopped,
	}
	if options.Status != "" && !slices.Contains(statuses, harness.Status(options.Status)) {
		return store.Filter{}, invalid("%.40q is not a status: use one of %v", options.Status, statuses)
	}
	if options.Harness != "" && (!utf8.ValidString(options.Harness) || strings.ContainsRune(options.Harness, 0)) {
		return store.Filter{}, invalid("%.40q is not the ID of a harness", options.Harness)
	}
	filter := store.Filter{
		Tenant: c.tenant, User: c.user, Session: options.Session, Workspace: options.Workspace, OpenOnly: options.Open, Limit: listPage,
		Harness: options.Harness, Status: options.Status, Search: clip.Head(options.Search, maxSearchBytes),
	}
	if last := options.After; last != nil {
		filter.After = &store.Run{Key: runid.NewKey(c.tenant, last.ID), CreatedAt: last.CreatedAt}
	}
	return filter, nil
}
