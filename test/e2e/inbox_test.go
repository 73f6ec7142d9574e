package e2e

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/watch"
)

func TestAReviewerIsNotifiedOnceAcrossACrashAndApprovesWithEdits(t *testing.T) {
	t.Parallel()
	var (
		up      atomic.Bool
		mu      sync.Mutex
		notices []watch.Notice
	)
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var notice watch.Notice
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&notice))
		mu.Lock()
		defer mu.Unlock()
		if up.Load() {
			notices = append(notices, notice)
		} else {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	t.Cleanup(hook.Close)
	received := func() []watch.Notice {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(notices)
	}

	m := newMachine(t)
	m.fakeModel(answerByTask(map[string]fakellm.Reply{"append": callShell("echo asked >> log")}))
	require.NoError(t, os.MkdirAll(m.home, 0o700))
	// Unless the webhook is idempotent, a kill in the middle of a try would rightly lose the notice.
	settings := []byte("notify: [{type: webhook, idempotent: true, url: " + hook.URL + "}]")
	require.NoError(t, os.WriteFile(filepath.Join(m.home, "config.yaml"), settings, 0o600))
	assert.Equal(t, "[]", m.ok("inbox", "--json"))
	m.ok("run", "--detach", "--id", "r", "--user", "ada", "--reviewer", "bob", "--approval-timeout", "2d", "append")
	m.await("the first try", func() bool {
		log, _ := os.ReadFile(localhost.LogPath(m.home))
		return bytes.Contains(log, []byte("a notice was not sent"))
	})
	m.killHost()
	up.Store(true)
	m.ok("env") // This starts the host again.
	m.await("the notice", func() bool { return len(received()) > 0 })
	page, err := http.Get(received()[0].URL)
	require.NoError(t, err)
	require.NoError(t, page.Body.Close())
	assert.Equal(t, http.StatusUnauthorized, page.StatusCode, "the link signs nobody in")

	pid := m.hostPID()
	require.NoError(t, os.WriteFile(filepath.Join(m.home, "config.yaml"), []byte("notify: [{type: desktop, events: [wating]}]"), 0o600))
	m.ok("console")
	assert.Equal(t, pid, m.hostPID(), "a mistake in the settings leaves the host alone")
	require.NoError(t, os.WriteFile(filepath.Join(m.home, "config.yaml"), settings, 0o600))

	assert.Regexp(t, `r +approval +.*shell echo asked`, m.ok("inbox", "--user", "bob"))
	assert.Equal(t, "[]", m.ok("inbox", "--user", "cy", "--json"))
	expiry := m.info("r").Pending[0].ExpiresAt
	assert.WithinDuration(t, time.Now().Add(48*time.Hour), expiry, time.Hour)
	assert.Contains(t, m.ok("show", "r"), "it expires at "+expiry.Local().Format(time.DateOnly))

	assert.Contains(t, m.run("approve", "r", "--arguments", "echo").exits(2).stderr, "must be a JSON object")
	m.ok("approve", "r", "--user", "bob", "--reason", "Reworded.", "--arguments", `{"command": "echo edited >> log"}`)
	m.ok("attach", "r")
	assert.Equal(t, "edited\n", m.read("log"))
	assert.Regexp(t, `bob +approved with edits +shell .*echo edited.* Reworded`, m.ok("decisions"))
	var records []belay.DecisionRecord
	m.decode(&records, "decisions", "r", "--json")
	require.Len(t, records, 1)
	assert.JSONEq(t, `{"command": "echo edited >> log"}`, string(records[0].Decision.Arguments))

	m.await("the second notice", func() bool { return len(received()) > 1 })
	require.Len(t, received(), 2)
	assert.Equal(t, []watch.NoticeEvent{watch.RunWaiting, watch.RunFinished}, []watch.NoticeEvent{received()[0].Event, received()[1].Event})
}

func TestAReviewerCannotEditACommandOutOfTheSandbox(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(answerByTask(map[string]fakellm.Reply{"append": callShell("echo asked >> log")}))
	m.ok("run", "--detach", "--id", "r", "--user", "ada", "--reviewer", "bob", "append")
	first := m.awaitRequest("r")
	m.ok("approve", "r", "--user", "bob", "--arguments", `{"command": "echo edited >> log", "outside_sandbox": true, "reason": "Why not."}`)
	second := m.awaitRequest("r")
	require.NotEqual(t, first.ID, second.ID)
	assert.Contains(t, m.run("approve", "r", "--user", "bob").stderr, "only ada may approve")
	assert.Empty(t, m.read("log"))
	assert.Contains(t, m.ok("show", "r"), "approve r "+second.ID+" --user ada")
	m.ok("approve", "r", "--user", "ada")
	m.ok("attach", "r")
	assert.Equal(t, "edited\n", m.read("log"))
}
