// Package feed reads an RSS or Atom feed for a watch. Use [Source] as the watch's Source.
package feed

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/mmcdole/gofeed"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/busy"
	"github.com/belay/belay/watch/internal/endpoint"
	"github.com/belay/belay/watch/internal/eventid"
	"github.com/belay/belay/watch/internal/pagetext"
)

const maxFeedBytes = 16 << 20

var client = &http.Client{Timeout: time.Minute}

// Source is a feed. Set exactly one of its fields.
type Source struct {
	// URL is stored with the watch. If it contains a token, prefer URLFile or URLEnv, which name a
	// file or an environment variable that the worker reads.
	URL     string `json:"url,omitempty"`
	URLFile string `json:"url_file,omitempty"`
	URLEnv  string `json:"url_env,omitempty"`
}

var _ watch.Source = Source{}

// cursor lets the server answer that the feed has not changed. Entries are told apart by their IDs
// alone, because their order and their dates are not reliable.
type cursor struct {
	ETag     string `json:"etag,omitempty"`
	Modified string `json:"modified,omitempty"`
}

// Type returns "feed".
func (Source) Type() string { return "feed" }

func (s Source) String() string { return "feed " + endpoint.Endpoint(s).String() }

// Validate implements [watch.Adapter].
func (s Source) Validate() error { return endpoint.Endpoint(s).Validate() }

// Start implements [watch.Source].
func (s Source) Start(ctx context.Context, env watch.Env) (watch.Position, error) {
	page, err := s.Read(ctx, env, "{}")
	position := watch.Position{Stream: eventid.Of(s.URL, s.URLFile, s.URLEnv), Cursor: page.Cursor}
	for _, event := range page.Events {
		position.Past = append(position.Past, event.ID)
	}
	return position, err
}

// Read implements [watch.Source].
func (s Source) Read(ctx context.Context, env watch.Env, from string) (watch.Page, error) {
	var at cursor
	if err := json.Unmarshal([]byte(from), &at); err != nil {
		return watch.Page{}, fmt.Errorf("read the cursor: %w", err)
	}
	target, err := endpoint.Endpoint(s).Resolve(env)
	if err != nil {
		return watch.Page{}, err
	}
	response, err := get(ctx, target, at)
	if err != nil {
		return watch.Page{}, &watch.BusyError{Err: fmt.Errorf("cannot reach the feed at %s: %w", target.Host, endpoint.WithoutURL(err))}
	}
	defer response.Body.Close()
	refusal := fmt.Errorf("the feed at %s answered %d %s", target.Host, response.StatusCode, http.StatusText(response.StatusCode))
	switch code := response.StatusCode; {
	case code == http.StatusNotModified:
		return watch.Page{Cursor: from, KeepIDs: true}, nil
	case code == http.StatusTooManyRequests, code >= 500:
		return watch.Page{}, busy.Error(refusal, response.Header)
	case code != http.StatusOK:
		return watch.Page{}, fmt.Errorf("%w: check its URL", refusal)
	}

	parsed, err := parse(http.MaxBytesReader(nil, response.Body, maxFeedBytes))
	if err != nil {
		return watch.Page{}, fmt.Errorf("what %s gave is not an RSS or Atom feed of at most 16 MB: %w", target.Host, err)
	}
	next, err := json.Marshal(cursor{ETag: response.Header.Get("ETag"), Modified: response.Header.Get("Last-Modified")})
	page := watch.Page{Cursor: string(next), KeepIDs: true}
	for _, item := range slices.Backward(parsed.Items) { // Most feeds put the newest first.
		page.Events = append(page.Events, eventOf(parsed, item, target, env.Now()))
	}
	slices.SortStableFunc(page.Events, func(a, b watch.Event) int { return a.Date.Compare(b.Date) })
	return page, err
}

// parse turns a panic into an error. The library panics on some feeds, such as a JSON feed with a null item.
func parse(body io.Reader) (_ *gofeed.Feed, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("it is malformed")
		}
	}()
	return gofeed.NewParser().Parse(body)
}

func get(ctx context.Context, target *url.URL, at cursor) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return nil, err
	}
	for name, value := range map[string]string{"User-Agent": "Belay", "If-None-Match": at.ETag, "If-Modified-Since": at.Modified} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return client.Do(request)
}

func eventOf(feed *gofeed.Feed, item *gofeed.Item, address *url.URL, now time.Time) watch.Event {
	event := watch.Event{
		ID:   eventid.Of(cmp.Or(item.GUID, item.Link+item.Title, item.Description)),
		From: feed.Title, Subject: html.UnescapeString(item.Title), URL: item.Link, Date: *cmp.Or(item.PublishedParsed, item.UpdatedParsed, &now),
		Text: pagetext.OfHTML(cmp.Or(item.Content, item.Description)),
	}
	// A link may be relative to the site. The rest of the feed's address may be a secret.
	if link, err := (&url.URL{Scheme: address.Scheme, Host: address.Host}).Parse(item.Link); err == nil && item.Link != "" {
		event.URL = link.String()
	}
	event.Snippet = pagetext.Snippet(event.Text)
	return event
}
