package gmail

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-message/mail"
	api "google.golang.org/api/gmail/v1"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/mailio"
)

const pageSize = 100

// Source reports the mail that arrives in a Gmail mailbox. It ignores drafts, sent
// mail and Belay's own digests.
type Source struct {
	// Mailbox is the address to watch. The token must belong to this account.
	Mailbox string `json:"mailbox"`
	// Labels holds label names or IDs. A message is reported if it has at least one of
	// them. The default is INBOX.
	Labels []string `json:"labels,omitempty"`
	// TokenFile names a file that holds an oauth2.Token as JSON. [Authorize] writes
	// such a file.
	TokenFile string `json:"token_file"`
	// Topic, if set, is the Pub/Sub topic to which Gmail is asked to publish,
	// as projects/PROJECT/topics/TOPIC. See [PushHandler].
	Topic string `json:"topic,omitempty"`
}

var _ interface {
	watch.Source
	watch.Subscriber
} = Source{}

// cursor is a position in a mailbox's history, which is Gmail's record of changes.
// Gmail discards old history, so the cursor also has the times that are needed to
// search for the missed mail instead. See gap.
type cursor struct {
	HistoryID uint64 `json:"history_id,string"`
	// Began is when the watch was added, and Synced is when it last read to the end of
	// the history. Both are Unix times.
	Began  int64 `json:"began"`
	Synced int64 `json:"synced"`
	// Gap, if set, is a period that must be searched before reading the history again.
	Gap *gap `json:"gap,omitempty"`
}

func (c cursor) String() string {
	data, _ := json.Marshal(c) // Numbers always encode.
	return string(data)
}

var (
	topicName    = regexp.MustCompile(`^projects/[^/\s]+/topics/[^/\s]+$`)
	systemLabel  = regexp.MustCompile(`^(INBOX|SPAM|TRASH|UNREAD|STARRED|IMPORTANT|CATEGORY_(PERSONAL|SOCIAL|PROMOTIONS|UPDATES|FORUMS))$`)
	ignoredLabel = []string{"DRAFT", "SENT"}
)

// Type returns "gmail".
func (Source) Type() string { return "gmail" }

func (s Source) String() string { return "gmail " + s.Mailbox }

// Validate implements [watch.Adapter].
func (s Source) Validate() error {
	for i, label := range s.Labels {
		if slices.Contains(ignoredLabel, strings.ToUpper(label)) {
			return fielderr.At(errors.New("drafts and sent mail cannot be watched, since a watch could then trigger itself"), "labels", i)
		}
	}
	if s.Topic != "" && !topicName.MatchString(s.Topic) {
		return fielderr.At(fmt.Errorf("%.80q is not a topic: write it like projects/PROJECT/topics/TOPIC", s.Topic), "topic")
	}
	return validateAccount(s.Mailbox, s.TokenFile)
}

// Start implements [watch.Source].
func (s Source) Start(ctx context.Context, env watch.Env) (watch.Position, error) {
	now := env.Now().Unix()
	r, err := s.open(ctx, env)
	if err != nil {
		return watch.Position{}, err
	}
	return watch.Position{Stream: strings.ToLower(s.Mailbox), Cursor: cursor{HistoryID: r.historyID, Began: now, Synced: now}.String()}, nil
}

// Read implements [watch.Source].
func (s Source) Read(ctx context.Context, env watch.Env, from string) (watch.Page, error) {
	var at cursor
	if err := json.Unmarshal([]byte(from), &at); err != nil {
		return watch.Page{}, fmt.Errorf("read the cursor: %w", err)
	}
	r, err := s.open(ctx, env)
	if err != nil {
		return watch.Page{}, err
	}
	r.at, r.page.More = at, true
	if at.Gap != nil {
		err = r.readGap(ctx)
	} else {
		err = r.readHistory(ctx)
	}
	r.page.Cursor = r.at.String()
	if err != nil && len(r.page.Events)+len(r.page.Skipped) == 0 {
		return watch.Page{}, err
	}
	return r.page, err
}

// Subscribe implements [watch.Subscriber].
func (s Source) Subscribe(ctx context.Context, env watch.Env) (time.Time, error) {
	if s.Topic == "" {
		return time.Time{}, nil
	}
	connection, err := connect(ctx, env, s.Mailbox, s.TokenFile)
	if err != nil {
		return time.Time{}, err
	}
	// Gmail has one subscription for each mailbox, which all its watches share, so the
	// request names no labels. The history ID in the reply is ignored: using it as the
	// cursor would skip unread mail.
	reply, err := connection.Watch(me, &api.WatchRequest{TopicName: s.Topic}).Context(ctx).Do()
	if err != nil {
		return time.Time{}, fmt.Errorf("%w; the topic must be in the OAuth client's project and let gmail-api-push@system.gserviceaccount.com publish",
			connection.explain("watch the mailbox", err))
	}
	return time.UnixMilli(reply.Expiration), nil
}

// Unsubscribe implements [watch.Subscriber].
func (s Source) Unsubscribe(ctx context.Context, env watch.Env) error {
	connection, err := connect(ctx, env, s.Mailbox, s.TokenFile)
	if err != nil {
		return err
	}
	if err := connection.Stop(me).Context(ctx).Do(); err != nil {
		return connection.explain("stop watching the mailbox", err)
	}
	return nil
}

// reader builds one page. It advances its cursor only past messages that are
// already on the page, so the page is still valid if an error such as a rate limit
// cuts it short.
type reader struct {
	*connection
	labels []string // IDs
	at     cursor
	page   watch.Page
}

// open connects to the mailbox, and resolves the source's labels to IDs.
func (s Source) open(ctx context.Context, env watch.Env) (*reader, error) {
	connection, err := connect(ctx, env, s.Mailbox, s.TokenFile)
	if err != nil {
		return nil, err
	}
	r := &reader{connection: connection}
	if len(s.Labels) == 0 {
		r.labels = []string{"INBOX"}
	}
	var known *api.ListLabelsResponse
	for _, name := range s.Labels {
		if id := strings.ToUpper(name); systemLabel.MatchString(id) {
			r.labels = append(r.labels, id)
			continue
		}
		if known == nil {
			if known, err = connection.Labels.List(me).Context(ctx).Do(); err != nil {
				return nil, connection.explain("list the labels", err)
			}
		}
		i := slices.IndexFunc(known.Labels, func(label *api.Label) bool { return label.Id == name || strings.EqualFold(label.Name, name) })
		if i < 0 {
			var names []string
			for _, label := range known.Labels {
				names = append(names, label.Name)
			}
			return nil, fmt.Errorf("%s has no label %q: %s", s.Mailbox, name, suggest.For(name, names))
		}
		r.labels = append(r.labels, known.Labels[i].Id)
	}
	return r, nil
}

// readHistory adds the next page of the mailbox's history. If Gmail no longer has
// the history at the cursor, it starts to search the gap instead.
func (r *reader) readHistory(ctx context.Context) error {
	now := r.env.Now().Unix()
	call := r.History.List(me).StartHistoryId(r.at.HistoryID).HistoryTypes("messageAdded").MaxResults(pageSize).Context(ctx)
	list, err := call.Do()
	for err == nil && len(list.History) == 0 && list.NextPageToken != "" {
		list, err = call.PageToken(list.NextPageToken).Do()
	}
	if status(err) == http.StatusNotFound {
		r.beginGap(now)
		return r.readGap(ctx)
	} else if err != nil {
		return r.explain("list the history", err)
	}

	var ids []string
	for _, record := range list.History {
		for _, added := range record.MessagesAdded {
			if added.Message != nil {
				ids = append(ids, added.Message.Id)
			}
		}
	}
	unseen, err := r.env.Unseen(ctx, ids)
	if err != nil {
		return err
	}
	for _, record := range list.History {
		for _, added := range record.MessagesAdded {
			if added.Message == nil || !slices.Contains(unseen, added.Message.Id) {
				continue
			}
			message, err := r.get(ctx, added.Message.Id)
			if err != nil {
				return err
			}
			// Also pass the labels that the message had on arrival, so that it is reported
			// even if it has been archived since.
			if err := r.add(ctx, added.Message.Id, message, added.Message.LabelIds); err != nil {
				return err
			}
		}
		r.at.HistoryID = max(r.at.HistoryID, record.Id)
	}
	// list.HistoryId is the latest ID in the whole mailbox. Moving the cursor there
	// before the last page would skip the remaining pages.
	if list.NextPageToken == "" {
		r.at.HistoryID, r.at.Synced, r.page.More = max(r.at.HistoryID, list.HistoryId), now, false
	}
	return nil
}

// get returns a message's metadata, or nil if it has been deleted.
func (s *connection) get(ctx context.Context, id string) (*api.Message, error) {
	message, err := s.Messages.Get(me, id).Format("metadata").MetadataHeaders("From", "To", "Subject", "Date", mailio.DigestHeader).Context(ctx).Do()
	if err != nil && status(err) != http.StatusNotFound {
		return nil, s.explain("read message "+id, err)
	}
	return message, nil
}

func headerOf(message *api.Message) (header mail.Header) {
	if message != nil && message.Payload != nil {
		for _, field := range slices.Backward(message.Payload.Headers) {
			header.Add(field.Name, field.Value)
		}
	}
	return header
}

// add puts a message on the page, as an event if it should be reported and
// otherwise as skipped. A nil message is always skipped.
func (r *reader) add(ctx context.Context, id string, message *api.Message, formerLabels []string) (err error) {
	has := func(wanted []string) bool {
		return slices.ContainsFunc(slices.Concat(message.LabelIds, formerLabels), func(label string) bool { return slices.Contains(wanted, label) })
	}
	header := headerOf(message)
	if message == nil || !has(r.labels) || has(ignoredLabel) || header.Has(mailio.DigestHeader) {
		r.page.Skipped = append(r.page.Skipped, id)
		return nil
	}
	event := mailio.Event(header, time.UnixMilli(message.InternalDate).UTC())
	event.ID, event.Thread, event.Snippet = id, message.ThreadId, html.UnescapeString(message.Snippet)
	if r.env.WantsText {
		if event.Text, err = r.text(ctx, id); err != nil {
			return err
		}
	}
	r.page.Events = append(r.page.Events, event)
	return nil
}

// text returns the whole text of a message, or "" if it has been deleted.
func (s *connection) text(ctx context.Context, id string) (string, error) {
	message, err := s.Messages.Get(me, id).Format("raw").Context(ctx).Do()
	if status(err) == http.StatusNotFound {
		return "", nil
	} else if err != nil {
		return "", s.explain("read message "+id, err)
	}
	raw, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(message.Raw, "="))
	return mailio.Text(raw), err
}
