package feed_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/feed"
)

var feeds = map[string]string{
	"/rss": "<?xml version='1.0' encoding='ISO-8859-1'?><rss version='2.0'><channel><title>News</title>" +
		"<item><guid>2</guid><title>Caf\xe9</title><link>https://example.com/2</link><pubDate>Tue, 05 Jan 2027 09:00:00 GMT</pubDate><description>&lt;p&gt;It is &lt;b&gt;open&lt;/b&gt;.&lt;/p&gt;</description></item>" +
		"<item><guid>1</guid><title>Old</title><pubDate>Mon, 04 Jan 2027 09:00:00 GMT</pubDate></item></channel></rss>",
	"/atom": "\ufeff<feed xmlns='http://www.w3.org/2005/Atom'><title>News</title>" +
		"<entry><id>1</id><title>Old</title><updated>2027-01-04T09:00:00Z</updated></entry>" +
		"<entry><id>2</id><title>Café</title><link href='https://example.com/2'/><updated>2027-01-05T09:00:00Z</updated><summary>It is open.</summary></entry></feed>",
	"/secret-page": "<html>Log in</html>",
}

func TestAFeedGivesItsEntriesOldestFirst(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-None-Match") == `"v1"` {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		w.Header().Set("ETag", `"v1"`)
		_, _ = io.WriteString(w, feeds[r.URL.Path])
	}))
	defer server.Close()
	env := watch.Env{Now: time.Now}

	for _, path := range []string{"/rss", "/atom"} {
		source := feed.Source{URL: server.URL + path}
		start, err := source.Start(t.Context(), env)
		require.NoError(t, err)
		page, err := source.Read(t.Context(), env, "{}")
		require.NoError(t, err)
		require.Len(t, page.Events, 2)
		assert.Equal(t, watch.Event{
			ID: start.Past[1], From: "News", Subject: "Café", URL: "https://example.com/2", Snippet: "It is open.", Text: "It is open.",
			Date: time.Date(2027, 1, 5, 9, 0, 0, 0, time.UTC),
		}, page.Events[1])

		unchanged, err := source.Read(t.Context(), env, page.Cursor)
		require.NoError(t, err)
		assert.Equal(t, watch.Page{Cursor: page.Cursor, KeepIDs: true}, unchanged)
	}

	_, err := feed.Source{URL: server.URL + "/secret-page"}.Start(t.Context(), env)
	require.ErrorContains(t, err, "not an RSS or Atom feed")
	assert.NotContains(t, err.Error(), "secret-page")
}
