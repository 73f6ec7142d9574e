package notify

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/model"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/smtp"
)

const secret = "whsec_bWFkZS11cC1zZWNyZXQ="

// loseReply makes the receiver accept a request, and then break the connection.
const loseReply = -1

type received struct {
	watch.Notice
	Text, Key string
}

// rig is a notifier with a clock of its own, and a webhook that checks signatures.
type rig struct {
	*Notifier
	t   *testing.T
	now time.Time

	mu      sync.Mutex
	status  int
	notices []received
}

// newRig takes the options of the one route, in YAML.
func newRig(t *testing.T, database, options string) *rig {
	r := &rig{t: t, now: time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)}
	hook := httptest.NewServer(r)
	t.Cleanup(hook.Close)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "secret"), []byte(secret+"\r\n"), 0o600))
	routes, err := readRoutes("[{type: webhook, url: "+hook.URL+", secret_file: secret, "+options+"}]", dir)
	require.NoError(t, err)
	r.Notifier = &Notifier{
		Store: storetest.Open(t, database), Logger: zap.NewNop(), ConsoleURL: "https://belay.example.com/console", Lease: time.Minute,
		Now: func() time.Time { return r.now },
	}
	require.NoError(t, r.SetRoutes(routes))
	r.Store.Observe(r.Record)
	return r
}

func readRoutes(yaml, dir string) ([]watch.NoticeRoute, error) {
	root, err := yamlfile.Parse("config.yaml", []byte("notify: "+yaml))
	if err != nil {
		return nil, err
	}
	return ReadRoutes(root.At("notify"), dir)
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body)
	verifier, _ := standardwebhooks.NewWebhook(secret)
	assert.NoError(r.t, verifier.Verify(body, request.Header))
	notice := received{Key: request.Header.Get("Idempotency-Key")}
	assert.NoError(r.t, json.Unmarshal(body, &notice))
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.status > 0 {
		w.WriteHeader(r.status)
		return
	}
	if r.notices = append(r.notices, notice); r.status == loseReply {
		panic(http.ErrAbortHandler)
	}
}

func (r *rig) respondWith(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

// after moves the clock on, lets several workers send what is due at once, and returns what arrived.
func (r *rig) after(d time.Duration) (notices []received) {
	r.now = r.now.Add(d)
	var workers sync.WaitGroup
	for range 3 {
		workers.Go(func() { _ = r.sendDue(r.t.Context(), r.routes[0]) })
	}
	workers.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	notices, r.notices = r.notices, nil
	return notices
}

func (r *rig) update(id string, change func(context.Context, *store.RunTx) error) {
	ctx := r.t.Context()
	require.NoError(r.t, r.Store.UpdateRun(ctx, runid.NewKey("acme", id), func(tx *store.RunTx) error { return change(ctx, tx) }))
}

// ask stores a run that waits for an approval.
func (r *rig) ask(id string) {
	require.NoError(r.t, r.Store.CreateRun(r.t.Context(), store.NewRun{
		Key: runid.NewKey("acme", id), Identity: harness.Identity{Tenant: "acme", User: "ada", Session: id},
		Spec: store.Spec{Harness: "base", Input: model.NewMessage(model.User, "Tell <!channel>.").Parts},
	}))
	r.update(id, func(ctx context.Context, tx *store.RunTx) error {
		return tx.OpenRequest(ctx, harness.Request{ID: "q", Kind: harness.ApprovalRequest, Tenant: "acme", RunID: id, Tool: "shell", Summary: "make deploy", Approvers: []string{"cy"}})
	})
}

func (r *rig) approve(id string) {
	r.update(id, func(ctx context.Context, tx *store.RunTx) error {
		request, err := tx.Request(ctx, tx.Run.Key, "q")
		require.NoError(r.t, err)
		return tx.Decide(ctx, request, harness.Decision{Approved: true})
	})
}

func TestEachNoticeGoesOutOnceAndAReminderOnlyIfTheRunStillWaits(t *testing.T) {
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		r := newRig(t, database(t), "remind_after: 2h")
		r.ask("a")
		notices := r.after(0)
		require.Len(t, notices, 1)
		assert.Equal(t, watch.Notice{Event: "waiting", RunID: "a", Tenant: "acme", User: "ada", RequestID: "q", URL: r.ConsoleURL + "/runs/a"}, notices[0].Notice)
		assert.Equal(t, "Belay run a needs an answer\nTask: Tell &lt;!channel&gt;.\nTo approve: shell make deploy\n"+notices[0].URL, strings.TrimSpace(notices[0].Text))

		r.ask("b")
		assert.Len(t, r.after(time.Hour), 1)
		r.approve("b")
		reminders := r.after(time.Hour)
		require.Len(t, reminders, 1)
		assert.True(t, reminders[0].Reminder)
		assert.NotEqual(t, notices[0].Key, reminders[0].Key)
		assert.Empty(t, r.after(24*time.Hour))
	})
}

func TestADestinationThatIsDownGetsItsNoticeLater(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), "")
	r.respondWith(http.StatusTooManyRequests)
	r.ask("a")
	assert.Empty(t, r.after(0))
	r.respondWith(0)
	assert.Empty(t, r.after(time.Second), "it waits before it tries again")
	assert.Len(t, r.after(time.Minute), 1)
	assert.Empty(t, r.after(time.Hour))
}

func TestANoticeFollowsItsDestinationThroughAChangeOfOptions(t *testing.T) {
	database := storetest.SQLite(t)
	wrong := newRig(t, database, "")
	wrong.respondWith(http.StatusNotFound)
	wrong.ask("a")
	assert.Empty(t, wrong.after(0))

	corrected := newRig(t, database, "")
	require.NoError(t, corrected.adopt(t.Context()))
	assert.Len(t, corrected.after(time.Minute), 1)
}

func TestANoticeThatMayHaveArrivedIsSentAgainOnlyIfThatIsHarmless(t *testing.T) {
	for options, repeats := range map[string]int{"": 0, "idempotent: true": 1} {
		r := newRig(t, storetest.SQLite(t), options)
		r.respondWith(loseReply)
		r.ask("a")
		first := r.after(0)
		require.NotEmpty(t, first)
		r.respondWith(0)
		again := r.after(time.Hour)
		require.Len(t, again, repeats, options)
		for _, notice := range again {
			assert.Equal(t, first[0].Key, notice.Key)
		}
	}
}

func TestQuietHoursHoldBackWhatIsStillTrueAtTheirEnd(t *testing.T) {
	r := newRig(t, storetest.SQLite(t), `quiet_hours: {start: "20:00", end: "22:00"}, time_zone: Asia/Tokyo`)
	r.ask("a")
	r.ask("b")
	assert.Empty(t, r.after(0))
	r.approve("a")
	assert.Empty(t, r.after(59*time.Minute))
	notices := r.after(time.Minute)
	require.Len(t, notices, 1)
	assert.Equal(t, "b", notices[0].RunID)
}

func TestARouteGetsOnlyWhatItAsksFor(t *testing.T) {
	for options, want := range map[string]int{"events: [finished]": 0, "events: [Waiting]": 1, "users: [bob]": 0, "users: [cy]": 1, "tenants: [other]": 0, "tenants: [acme]": 1} {
		r := newRig(t, storetest.SQLite(t), options)
		r.ask("a")
		assert.Len(t, r.after(0), want, options)
	}
}

func TestAMistakeInARouteIsNamed(t *testing.T) {
	for yaml, want := range map[string]string{
		"{type: desktop}":                        "expected a list",
		"[{type: webhok}]":                       `did you mean "webhook"`,
		"[{type: desktop, events: [done]}]":      `events[0]: "done" is not an event`,
		"[{type: desktop, events: []}]":          "events: is empty",
		"[{type: desktop, remind_after: soon}]":  "remind_after",
		"[{type: desktop, time_zone: Atlantis}]": "time_zone",
		"[{type: desktop, event: [waiting]}]":    `did you mean "events"`,
		"[{type: webhook}]":                      "url",
	} {
		_, err := readRoutes(yaml, "")
		assert.ErrorContains(t, err, want, yaml)
	}
}

func TestANoticeGoesByMailAndToTheDesktop(t *testing.T) {
	programs, server := t.TempDir(), mailtest.NewSMTP(t, "starttls")
	shown := filepath.Join(programs, "shown")
	require.NoError(t, os.WriteFile(filepath.Join(programs, desktopCommand("", "")[0]), []byte("#!/bin/sh\nprintf '%s|' \"$@\" > "+shown), 0o700))
	t.Setenv("PATH", programs)
	r := newRig(t, storetest.SQLite(t), "")
	r.routes = nil
	require.NoError(t, r.SetRoutes([]watch.NoticeRoute{
		{To: smtp.Destination{MailServer: server.MailServer, From: "belay@example.com", To: "ada@example.com"}}, {To: desktop{}},
	}))
	r.ask("a")
	for _, route := range r.routes {
		require.NoError(t, Check(t.Context(), route.NoticeRoute))
		require.NoError(t, r.sendDue(t.Context(), route))
	}

	require.Len(t, server.Messages(), 1)
	assert.Regexp(t, `(?s)Subject: .*Belay run a needs an answer.*make deploy.*/console/runs/a`, server.Messages()[0])
	arguments, err := os.ReadFile(shown)
	require.NoError(t, err)
	assert.Contains(t, string(arguments), "--|Belay run a needs an answer|Task: Tell ")
}
