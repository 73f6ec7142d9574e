package gmail

import (
	"context"
	"fmt"
	"slices"

	api "google.golang.org/api/gmail/v1"
)

const (
	// gapMargin, in seconds, allows for clocks that differ and for mail that was
	// under way.
	gapMargin = 60 * 60
	// listSize is the most IDs that Gmail lists at once.
	listSize = 500
)

// gap is a stretch of time whose history Gmail has forgotten. It is searched
// from its start, in windows that fit one list, so that it drains in order and
// at a cost in proportion to its mail.
type gap struct {
	// Expired is the history ID at which the gap opened. All that was in the
	// mailbox by then has been dealt with.
	Expired uint64 `json:"expired,string"`
	// Start, Next and End are Unix times; Next is where the next window begins.
	Start int64 `json:"start"`
	Next  int64 `json:"next"`
	End   int64 `json:"end"`
}

// beginGap moves the cursor to the history ID that the session took before any
// search, so that mail which arrives meanwhile is in the history.
func (r *reader) beginGap(now int64) {
	start := max(r.at.Began, r.at.Synced-gapMargin)
	r.at.Gap = &gap{Expired: r.at.HistoryID, Start: start, Next: start, End: now + 1}
	r.at.HistoryID = r.historyID
}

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
		r.add(id, message, nil)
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

// precedes reports whether a message, which may be nil, came before the gap.
func (g *gap) precedes(message *api.Message) bool {
	return message != nil && (message.HistoryId != 0 && message.HistoryId <= g.Expired ||
		message.InternalDate != 0 && message.InternalDate < g.Start*1000)
}

func (r *reader) list(ctx context.Context) *api.UsersMessagesListCall {
	call := r.Messages.List(me).Context(ctx)
	if len(r.labels) == 1 { // Several would all have to match.
		call.LabelIds(r.labels[0])
	}
	if slices.Contains(r.labels, "SPAM") || slices.Contains(r.labels, "TRASH") {
		call.IncludeSpamTrash(true)
	}
	return call
}

// window lists, oldest first, the messages from start up to an end that it
// halves until they fit one list. Windows overlap by a second, whichever way
// Gmail takes their bounds.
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
		if page = list.NextPageToken; page == "" {
			slices.Reverse(ids)
			return ids, end, nil
		}
	}
}

// readUnindexed adds the gap's last messages, which a search may not find yet
// although a plain list has them.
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
		r.add(message.Id, message, nil)
	}
	return nil
}
