package watch_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/watch"
)

func TestCleanLeavesOneLineOfPrintableText(t *testing.T) {
	event := watch.Event{Subject: "Hi\r\nBcc: x@example.org\x1b[2J\x00 \u202egpj.exe\u2028請求書 \xff"}.Clean(8192)
	assert.Equal(t, "Hi Bcc: x@example.org [2J gpj.exe 請求書 \ufffd", event.Subject)
}

func TestCleanCutsOnlyTheLongFields(t *testing.T) {
	event := watch.Event{ID: "1", From: "ada@example.org", To: strings.Repeat("<ü>", 1<<18), Subject: "short", Date: time.Unix(1<<40, 0)}.Clean(1024)
	data, err := json.Marshal(event)
	require.NoError(t, err)
	assert.InDelta(t, 924, len(data), 100)
	assert.Equal(t, []string{"ada@example.org", "short"}, []string{event.From, event.Subject})
}

func TestAFilterThatFailsHidesNothing(t *testing.T) {
	filter, err := watch.CompileFilter(`int(event.subject) > 5`)
	require.NoError(t, err)
	for subject, want := range map[string]bool{"9": true, "1": false, "words": true} {
		match, err := filter.Match(t.Context(), watch.Event{Subject: subject})
		assert.Equal(t, want, match, subject)
		assert.Equal(t, subject == "words", err != nil, subject)
	}
}
