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
		for listed, err := range paged(ctx, c, options, c.store.Runs, func(listed store.Listed) store.Run { return listed.Run }) {
			var summary Summary
			if err == nil {
				summary, err = c.summarize(ctx, listed.Run, listed.Waiting)
			}
			if !yield(summary, err) || err != nil {
				return
			}
		}
	}
}

// paged returns the rows of a list, and reads them a page at a time. A row's place in the list is
// that of the run which position returns.
func paged[T any](ctx context.Context, c *Client, options ListOptions, read func(context.Context, store.Filter) ([]T, error), position func(T) store.Run) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		filter, err := c.filter(options)
		if err != nil {
			yield(none, err)
			return
		}
		for {
			page, err := read(ctx, filter)
			if err != nil {
				yield(none, err)
				return
			}
			for _, row := range page {
				if !yield(row, nil) {
					return
				}
			}
			if len(page) < listPage {
				return
			}
			filter.After = new(position(page[len(page)-1]))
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
