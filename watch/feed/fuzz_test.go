package feed

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/watch"
)

func FuzzAnEntryKeepsItsIDAndCanBeStored(f *testing.F) {
	f.Add(`<rss><channel><item><title>a &amp;amp; b</title><link>?p=1</link><description>&lt;p>x&lt;br></description></item></channel></rss>`)
	f.Add(`<feed><entry><id>1</id><link href="../a"/><updated>9999-12-31T23:59:59-23:00</updated><content type="html">&lt;td>x</content></entry></feed>`)
	f.Add(`{"version": "1", "items": [{"id": 1, "url": "#a", "content_html": "<frameset><p>"}]}`)
	f.Add(`{"version": "1", "items": [null]}`)
	const secret = "s3cr3t"
	address := &url.URL{Scheme: "https", User: url.User(secret), Host: "example.com", Path: "/" + secret + "/feed", RawQuery: secret}
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parse(strings.NewReader(text))
		if err != nil || strings.Contains(text, secret) {
			t.Skip()
		}
		for _, item := range parsed.Items {
			event := eventOf(parsed, item, address, time.Unix(1, 0))
			assert.Equal(t, event.ID, eventOf(parsed, item, address, time.Unix(2, 0)).ID, "the next poll would announce it again")
			stored, err := json.Marshal(event.Clean(1024))
			require.NoError(t, err)
			assert.NotContains(t, string(stored), secret)
			assert.NoError(t, json.Unmarshal(stored, new(watch.Event)))
		}
	})
}
