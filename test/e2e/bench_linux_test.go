package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/model"
)

// seeded is a machine whose store is filled directly, because real runs would take too long.
type seeded struct {
	*machine
	store *store.Store
	host  localhost.State
}

func newSeeded(b *testing.B) seeded {
	m := newMachine(b)
	m.ok("env")
	host, err := localhost.Find(m.home)
	require.NoError(b, err)
	return seeded{m, storetest.Open(b, localhost.StorePath(m.home)), host}
}

func (s seeded) addRun(id, user string, fill func(context.Context, *store.RunTx) error) {
	ctx, key := s.t.Context(), runid.NewKey("default", id)
	require.NoError(s.t, s.store.CreateRun(ctx, store.NewRun{
		Key: key, Identity: harness.Identity{Tenant: "default", User: user, Session: id},
		Spec: store.Spec{Harness: "coder", Input: model.NewMessage(model.User, "The task of run "+id).Parts},
	}))
	require.NoError(s.t, s.store.UpdateRun(ctx, key, func(tx *store.RunTx) error { return fill(ctx, tx) }))
}

// get returns the body of a page, which the caller must close.
func (s seeded) get(client *http.Client, user, url string) io.ReadCloser {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	require.NoError(s.t, err)
	request.Header.Set("Authorization", "Bearer "+s.host.UserToken("default", user, time.Hour))
	response, err := client.Do(request)
	require.NoError(s.t, err)
	require.Equal(s.t, http.StatusOK, response.StatusCode, url)
	return response.Body
}

// BenchmarkInbox times pages of the console and of the API, with 10,000 runs stored and 2,000 waiting.
func BenchmarkInbox(b *testing.B) {
	s := newSeeded(b)
	for i := range 10_000 {
		id := fmt.Sprint("run-", i)
		s.addRun(id, "default", func(ctx context.Context, tx *store.RunTx) error {
			if i%5 != 0 {
				tx.Run.Status, tx.Run.FinishedAt = harness.Completed, store.Now()
				return nil
			}
			tx.Run.Status = harness.AwaitingInput
			return tx.OpenRequest(ctx, harness.Request{
				ID: "approval", Kind: harness.ApprovalRequest, Tenant: "default", User: "default", RunID: id, CreatedAt: store.Now(),
				Tool: "shell", Summary: "make deploy", Arguments: []byte(`{"command": "make deploy"}`), Detail: strings.Repeat("a line of a diff\n", 60),
			})
		})
	}
	jar, err := cookiejar.New(nil)
	require.NoError(b, err)
	client := &http.Client{Jar: jar}
	require.NoError(b, s.get(client, "default", s.ok("console")).Close())
	console := s.host.ConsoleBase()
	for _, page := range [][2]string{
		{"console/inbox", console + "/"}, {"console/runs", console + "/runs"}, {"console/search", console + "/runs?q=run-0"},
		{"api/inbox", "/v1/inbox"}, {"api/runs", "/v1/runs"},
	} {
		b.Run(page[0], func(b *testing.B) {
			for b.Loop() {
				body := s.get(client, "default", s.host.WebURL()+page[1])
				_, err := io.Copy(io.Discard, body)
				require.NoError(b, err)
				require.NoError(b, body.Close())
			}
		})
	}
}

// BenchmarkOpenRun times how long Chromium takes to load the page of a real run of 10,000 events.
func BenchmarkOpenRun(b *testing.B) {
	m := newMachine(b)
	m.runLong(1700)
	require.GreaterOrEqual(b, m.info("long").LastSeq, int64(10_000))
	browser := m.openConsole()
	for b.Loop() {
		browser.open("/runs/long")
		browser.see("That was the last reply.")
	}
}

// follow opens streams on runs that it makes with fill, and reads none of them. Each user has ten.
func (s seeded) follow(streams, perRun int, fill func(context.Context, *store.RunTx) error) {
	for i := range streams {
		id, user := fmt.Sprint("run-", i/perRun), fmt.Sprint("user-", i/10)
		if i%perRun == 0 {
			s.addRun(id, user, fill)
		}
		body := s.get(http.DefaultClient, user, s.host.WebURL()+"/v1/runs/"+id+"/events")
		s.t.Cleanup(func() { _ = body.Close() })
	}
}

func (s seeded) hostStat() procfs.ProcStat {
	process, err := procfs.NewProc(s.host.PID)
	require.NoError(s.t, err)
	stat, err := process.Stat()
	require.NoError(s.t, err)
	return stat
}

// BenchmarkIdleReaders reports the share of a core that the whole host uses, Temporal included, without
// readers and with 500 that each wait on a run of their own.
func BenchmarkIdleReaders(b *testing.B) {
	s := newSeeded(b)
	load := func() float64 {
		const interval = 20 * time.Second
		time.Sleep(3 * time.Second)
		before := s.hostStat().CPUTime()
		time.Sleep(interval)
		return 100 * (s.hostStat().CPUTime() - before) / interval.Seconds()
	}
	alone := load()
	s.follow(500, 1, func(context.Context, *store.RunTx) error { return nil })
	b.ReportMetric(alone, "%core-without")
	b.ReportMetric(load(), "%core-with")
}

// BenchmarkStalledReaders reports the memory that 300 readers add, who have stopped reading runs with
// 17 MB of events.
func BenchmarkStalledReaders(b *testing.B) {
	s := newSeeded(b)
	before := s.hostStat().ResidentMemory()
	s.follow(300, 10, func(ctx context.Context, tx *store.RunTx) (err error) {
		for i := 0; i < 300 && err == nil; i++ {
			err = tx.Emit(ctx, harness.TextDelta, harness.Delta{Text: strings.Repeat("x", 57_000)})
		}
		return err
	})
	time.Sleep(10 * time.Second)
	b.ReportMetric(float64(s.hostStat().ResidentMemory()-before)/1e6, "MB")
}
