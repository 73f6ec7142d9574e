package mailio

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/emersion/go-message/mail"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/watch"
)

func FuzzAnyMailBecomesASmallPrintableEvent(f *testing.F) {
	f.Add("=?iso-8859-1?q?=93Caf=E9=1B?=", "Mon, 2 Jan 2006 15:04:05 EST", []byte("Content-Type: text/html\n\n<p>a<br>b&#27;</p><table><td hidden>c"))
	f.Add("\xe9t\xe9", "9999-12-31T23:59:59-23:59", []byte("Content-Type: message/rfc822\n\nContent-Transfer-Encoding: base64\n\naGk="))
	f.Add("", "", []byte("Content-Type: multipart/alternative; boundary=b\n\n--b\n\n \n--b\nContent-Type: text/html; charset=utf-16\n\n<li>a\n--b--"))
	const maxBytes = 1024
	f.Fuzz(func(t *testing.T, subject, date string, message []byte) {
		var header mail.Header
		header.Set("Subject", subject)
		header.Set("Date", date)
		event := Event(header, time.Unix(1, 0))
		event.Text = Text(message)
		event = event.Clean(maxBytes)

		shown := event.Subject + strings.ReplaceAll(event.Text, "\n", "")
		assert.True(t, utf8.ValidString(shown) && !strings.ContainsFunc(shown, unicode.IsControl), "%q", shown)
		assert.LessOrEqual(t, len(event.Text), watch.MaxBodyBytes)
		event.Text = ""
		stored, err := json.Marshal(event)
		require.NoError(t, err)
		assert.LessOrEqual(t, len(stored), maxBytes)
		assert.NoError(t, json.Unmarshal(stored, new(watch.Event)), "the event cannot be read back")
	})
}
