package gmail

import (
	"context"
	"fmt"
	"slices"

	api "google.golang.org/api/gmail/v1"
)

const (
	// gapMargin is how many seconds before the last complete read a gap starts. It
	// allows for clock differences and for mail that was still in transit.
	gapMargin = 60 * 60
	// listSize is the maximum number of IDs that Gmail returns in one list.
	listSize = 500
)

// gap is a period for which Gmail no longer has the mailbox's history, so its mail
// must be found by searching. Gmail lists the newest mail first, but a watch must
// report the oldest first. The gap is therefore searched from its start, in time
// windows that are small enough to fit in one list. This also keeps the number of
// requests proportional to the amount of mail.
type gap struct {
	// Expired is the history ID that Gmail no longer accepted. The watch has already
	// handled every message up to that ID.
	Expired uint64 `json:"expired,string"`
	// Start, Next and End are Unix times; Next is where the next window begins.
	Start int64 `json:"start"`
	Next  int64 `json:"next"`
	End   int64 `json:"end"`
}

// beginGap starts a gap that ends now. It moves the cursor to the history ID that
// was read on connecting, before any search, so mail that arrives during the
// search is found in the history afterwards.
func (r *reader) beginGap(now int64) {
	start := max(r.at.Began, r.at.Synced-gapMargin)
	r.at.Gap = &gap{Expired: r.at.HistoryID, Start: start, Next: start, End: now + 1}
	r.at.HistoryID = r.historyID
}

// readGap adds up to one page of unseen messages from the gap's current window. It
// moves to the next window when none are left, and closes the gap after the last.
func (r *reader) readGap(ctx context.Context) error {
	gap := r.at.Gap
	ids, end, err := r.window(ctx, gap.Next, gap.End)
	if err != nil {
		return err
	}
	if ids, err = r.env.Unseen(ctx, ids); err != nil {
		return err
	}
	for _, id := range ids[:min(len(ids), pageSize)] {
		message, err := r.get(ctx, id)
		if err != nil {
			return err
		}
		if gap.precedes(message) {
			message = nil
		}
		if err := r.add(ctx, id, message, nil); err != nil {
			return err
		}
	}
	switch {
	case len(ids) > pageSize:
	case end < gap.End:
		gap.Next = end
	default:
		if err := r.readUnindexed(ctx, ids); err != nil {
			return err
		}
		r.at.Synced, r.at.Gap = gap.End-1, nil
	}
	return nil
}

// precedes reports whether a message arrived before the gap. It returns false for
// nil.
func (g *gap) precedes(message *api.Message) bool {
	return message != nil && (message.HistoryId != 0 && message.HistoryId <= g.Expired ||
		message.InternalDate != 0 && message.InternalDate < g.Start*1000)
}

func (r *reader) list(ctx context.Context) *api.UsersMessagesListCall {
	call := r.Messages.List(me).Context(ctx)
	if len(r.labels) == 1 { // Given several labels, Gmail would require all of them, not any.
		call.LabelIds(r.labels[0])
	}
	if slices.Contains(r.labels, "SPAM") || slices.Contains(r.labels, "TRASH") {
		call.IncludeSpamTrash(true)
	}
	return call
}

// window lists the IDs of the messages between start and end, oldest first. If
// they do not fit in one list, it halves the window until they do, and returns the
// end that it used. The query is a second wider on each side, so that no message
// is lost whether Gmail's bounds are inclusive or exclusive.
func (r *reader) window(ctx context.Context, start, end int64) (ids []string, until int64, err error) {
	for page := ""; ; {
		call := r.list(ctx).Q(fmt.Sprintf("after:%d before:%d", start-1, end+1)).MaxResults(listSize)
		if page != "" {
			call.PageToken(page)
		}
		list, err := call.Do()
		if err != nil {
			return nil, 0, r.explain("search for missed mail", err)
		}
		if list.NextPageToken != "" && len(list.Messages) >= listSize && page == "" && end-start > 1 {
			end = start + (end-start)/2
			continue
		}
		for _, message := range list.Messages {
			ids = append(ids, message.Id)
		}
		page = list.NextPageToken
		if page == "" {
			slices.Reverse(ids)
			return ids, end, nil
		}
	}
}

// readUnindexed adds the newest messages of the gap, other than those in done.
// Gmail's search index can lag behind, so it lists them without a query.
func (r *reader) readUnindexed(ctx context.Context, done []string) error {
	list, err := r.list(ctx).MaxResults(listSize).Do()
	if err != nil {
		return r.explain("list the newest mail", err)
	}
	var ids []string
	for _, message := range list.Messages {
		if !slices.Contains(done, message.Id) {
			ids = append(ids, message.Id)
		}
	}
	if ids, err = r.env.Unseen(ctx, ids); err != nil {
		return err
	}
	var newestFirst []*api.Message
	for _, id := range ids {
		message, err := r.get(ctx, id)
		if err != nil {
			return err
		}
		if r.at.Gap.precedes(message) {
			break
		}
		if message != nil {
			newestFirst = append(newestFirst, message)
		}
	}
	for _, message := range slices.Backward(newestFirst) {
		if err := r.add(ctx, message.Id, message, nil); err != nil {
			return err
		}
	}
	return nil
}
