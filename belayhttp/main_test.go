package belayhttp

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/watch"
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

// The tokens of the tests: the owner of the runs, a colleague, and a user of
// another tenant who has the owner's name.
const (
	ada      = "ada"
	bob      = "bob"
	stranger = "stranger"
)

var hugePage = "<!DOCTYPE html><script>alert(1)</script>" + strings.Repeat("line\n", 40_000)

func calls(tool string, arguments map[string]any) script.Reply {
	return script.Reply{ToolCalls: []script.Call{{Name: tool, Arguments: arguments}}}
}

// plays is chosen from by a run's input.
var plays = script.Script{
	Replies: []script.Reply{{Text: "One\n\ndata: two", Repeat: 9}},
	Conversations: []script.Conversation{
		{When: "refund", Replies: []script.Reply{calls("refund", nil), {Text: "Dealt with.", Repeat: 9}}},
		{When: "page", Replies: []script.Reply{calls("page", nil), calls("refund", nil), {Text: "Dealt with."}}},
		{When: "wire", Replies: []script.Reply{calls("wire", nil), {Text: "Sent."}}},
		{When: "question", Replies: []script.Reply{calls("request_input", map[string]any{"question": "Which?", "choices": []string{"a", "b"}}), {Text: "Thanks."}}},
		{When: "delegate", Replies: []script.Reply{calls("task", map[string]any{"prompt": "Help."}), {Text: "Helped."}}},
	},
}

// site is the API over a real worker. Every response is checked against the
// OpenAPI document.
type site struct {
	*temporaltest.Rig
	t       *testing.T
	server  *httptest.Server
	refunds atomic.Int32
	revoked atomic.Bool
}

func newSite(t *testing.T, adjust func(*Options)) *site {
	t.Parallel()
	s := &site{t: t}
	tool := func(name string, class approvals.Class, run func() (string, error)) harness.Tool {
		return harness.NewTool(name, "A tool.", class, func(context.Context, struct{}) (string, error) { return run() })
	}
	watches := belay.WatchOptions{Adapters: watch.Adapters{Sources: []watch.Source{mailtest.Quiet{}}}}
	s.Rig = temporaltest.New(t, belay.WorkerOptions{Providers: temporaltest.Script(plays), Watches: watches, Harnesses: []harness.Definition{{
		ID: "desk", Budgets: budgets.Limits{ModelCalls: new(12), ToolCalls: new(100), Tokens: new(1_000_000)},
		Abilities: []harness.Ability{
			tool("refund", approvals.Destructive, func() (string, error) { s.refunds.Add(1); return "ok", nil }),
			tool("wire", approvals.Destructive, func() (string, error) { return "", harness.ErrUncertain }),
			tool("page", approvals.ReadOnly, func() (string, error) { return hugePage, nil }),
			agent.RequestInput{}, agent.Subagents{},
		},
	}}})
	options := Options{Authenticate: s.authenticate, Harnesses: []string{"desk"}, Template: belay.Request{Model: temporaltest.Scripted}, RequestsPerMinute: 1e6}
	if adjust != nil {
		adjust(&options)
	}
	api, err := NewHandler(s.Client, options)
	require.NoError(t, err)
	api.(*handler).keepAlive, api.(*handler).callTimeout = 50*time.Millisecond, 3*time.Minute
	s.server = httptest.NewServer(api)
	t.Cleanup(s.server.Close)
	return s
}

func (s *site) authenticate(_ context.Context, token string) (tenant, user string, err error) {
	switch {
	case s.revoked.Load():
	case token == ada, token == bob:
		return s.Tenant, token, nil
	case token == stranger:
		return s.Tenant + "-other", ada, nil
	case token == "no-user":
		return s.Tenant, "", nil
	case token == "no-tenant":
		return "", ada, nil
	}
	return s.Tenant, ada, errors.New("unknown token")
}

type answer struct {
	status int
	header http.Header
	body   []byte
}

func decoded[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(data, &value), "%s", data)
	return value
}

// open sends a request such as "GET /v1/runs". Headers are names and values by turns.
func (s *site) open(token, request, body string, headers ...string) *http.Response {
	s.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	r, err := http.NewRequestWithContext(s.Ctx, method, s.server.URL+path, strings.NewReader(body))
	require.NoError(s.t, err)
	if token != "" {
		r.Header.Set("Authorization", "Bearer "+token)
	}
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	response, err := s.server.Client().Do(r)
	require.NoError(s.t, err)
	return response
}

func (s *site) do(token, request, body string, headers ...string) answer {
	s.t.Helper()
	response := s.open(token, request, body, headers...)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(s.t, err)
	a := answer{response.StatusCode, response.Header, data}
	checkExchange(s.t, response.Request, body, a)
	return a
}

// must requires a success, for ada.
func (s *site) must(request, body string, headers ...string) answer {
	s.t.Helper()
	a := s.do(ada, request, body, headers...)
	require.Less(s.t, a.status, 300, "%s: %s", request, a.body)
	return a
}

// refusal returns the status and code, such as "404 not_found".
func (s *site) refusal(token, request, body string, headers ...string) string {
	s.t.Helper()
	a := s.do(token, request, body, headers...)
	require.GreaterOrEqual(s.t, a.status, 400, "%s %s: %s", request, body, a.body)
	return strconv.Itoa(a.status) + " " + decoded[errorBody](s.t, a.body).Error.Code
}

func (s *site) start(body string) *belay.Run {
	s.t.Helper()
	run, err := s.Run(s.Ctx, decoded[belay.Info](s.t, s.must("POST /v1/runs", body).body).ID)
	require.NoError(s.t, err)
	return run
}

func (s *site) show(id string) belay.Info {
	s.t.Helper()
	return decoded[belay.Info](s.t, s.must("GET /v1/runs/"+id, "").body)
}

type sent struct{ id, name, data string }

// stream reads server-sent events.
type stream struct {
	io.Closer
	t     *testing.T
	lines *bufio.Scanner
}

func (s *site) follow(token, path string, headers ...string) stream {
	s.t.Helper()
	response := s.open(token, "GET "+path, "", headers...)
	s.t.Cleanup(func() { _ = response.Body.Close() })
	require.Equal(s.t, http.StatusOK, response.StatusCode)
	checkExchange(s.t, response.Request, "", answer{status: response.StatusCode, header: response.Header})
	return stream{response.Body, s.t, bufio.NewScanner(response.Body)}
}

// until returns the events up to the first of a name, or to the end.
func (s stream) until(name harness.EventType) (events []sent) {
	s.t.Helper()
	var event sent
	for s.lines.Scan() {
		switch field, value, _ := strings.Cut(s.lines.Text(), ": "); {
		case field == "id":
			event.id = value
		case field == "event":
			event.name = value
		case field == "data":
			event.data += value
		case s.lines.Text() == "" && event.data != "":
			schema := "Event"
			if event.name == "event_gap" {
				schema = "Gap"
			}
			checkSchema(s.t, "#/components/schemas/"+schema, []byte(event.data))
			if events = append(events, event); event.name == string(name) {
				return events
			}
			event = sent{}
		}
	}
	require.NoError(s.t, s.lines.Err())
	return events
}
