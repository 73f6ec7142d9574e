package belayhttp

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/offer"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

func TestEveryRouteRefusesAMissingTokenAndSomeoneElses(t *testing.T) {
	s := newSite(t, nil)
	run := s.start(`{"id": "r", "session": "s", "input": "page"}`)
	artifact := temporaltest.Data[harness.ToolResult](t, s.Await(run, harness.ToolFinished, 1)).Output
	s.Await(run, harness.ApprovalRequested, 1)
	s.addWatch()
	before := s.show("r")

	// These routes name no run and no watch, so they serve every caller their own.
	own := map[string]func(token string){
		"GET /v1/openapi.json": func(string) {},
		"GET /v1/runs": func(token string) {
			for _, listed := range decoded[page](t, s.do(token, "GET /v1/runs?session=s", "").body).Runs {
				assert.NotEqual(t, before.WorkflowID, listed.WorkflowID)
			}
		},
		"GET /v1/inbox": func(token string) { assert.Zero(t, decoded[inboxPage](t, s.do(token, "GET /v1/inbox", "").body).Total) },
		"GET /v1/sessions": func(token string) {
			assert.NotContains(t, string(s.do(token, "GET /v1/sessions", "").body), before.WorkflowID)
		},
		"GET /v1/watches": func(token string) {
			assert.Empty(t, decoded[watchesBody](t, s.do(token, "GET /v1/watches", "").body).Watches)
		},
		"POST /v1/sessions/s/uploads": func(token string) {
			theirs := s.do(token, "POST /v1/sessions/s/uploads", "theirs", "Content-Type", "text/plain")
			require.Equal(t, http.StatusOK, theirs.status)
			assert.Equal(t, "404 not_found", s.refusal(ada, "GET /v1/runs/r/artifacts/"+decoded[offer.Attachment](t, theirs.body).Artifact, ""))
		},
		"POST /v1/runs": func(token string) {
			assert.NotContains(t, string(s.do(token, "POST /v1/runs", `{"id": "r", "session": "s", "input": "Hello."}`).body), before.WorkflowID)
		},
	}
	request := func(r route) string {
		return r.method + " " + strings.NewReplacer("{run}", "r", "{artifact}", artifact, "{session}", "s", "{watch}", "w").Replace(r.path)
	}
	for _, r := range routes {
		for _, token := range []string{"", "wrong", "no-user", "no-tenant"} {
			assert.Equal(t, "401 unauthenticated", s.refusal(token, request(r), "{}"), "%s with %q", request(r), token)
		}
		assert.Equal(t, "401 unauthenticated", s.refusal("", request(r), "{}", "Authorization", "Basic "+ada))
		if !strings.Contains(r.path, "{run}") && !strings.Contains(r.path, "{watch}") {
			require.Contains(t, own, request(r))
			continue
		}
		for _, token := range []string{stranger, bob} {
			assert.Equal(t, "404 not_found", s.refusal(token, request(r), "{}"), "%s with %q", request(r), token)
		}
	}
	for _, check := range own {
		check(stranger)
		check(bob)
	}
	assert.Equal(t, before, s.show("r"))

	download := s.must("GET /v1/runs/r/artifacts/"+artifact, "")
	assert.True(t, hugePage == string(download.body))
	assert.Equal(t, "attachment", download.header.Get("Content-Disposition"))
	assert.Equal(t, "nosniff", download.header.Get("X-Content-Type-Options"))
	assert.Equal(t, "404 not_found", s.refusal(stranger, "GET /v1/runs/r/artifacts/"+artifact, ""), "nor through a run of the same ID and session")
}

func TestAReviewerCanOnlyReadAndDecide(t *testing.T) {
	s := newSite(t, nil)
	run := s.start(`{"id": "r", "input": "page", "reviewers": ["bob"]}`)
	artifact := temporaltest.Data[harness.ToolResult](t, s.Await(run, harness.ToolFinished, 1)).Output
	s.follow(bob, "/v1/runs/r/events").until(harness.ApprovalRequested)

	assert.Equal(t, "403 wrong_reviewer", s.refusal(bob, "POST /v1/runs/r/steer", `{"text": "Stop."}`))
	assert.Equal(t, "403 wrong_reviewer", s.refusal(bob, "POST /v1/runs/r/cancel", ""))
	assert.Equal(t, "404 not_found", s.refusal(bob, "GET /v1/runs/r/artifacts/"+artifact, ""))
	assert.Equal(t, "400 invalid_request", s.refusal(bob, "POST /v1/runs", `{"id": "r", "input": "Mine."}`))
	assert.Equal(t, http.StatusNoContent, s.do(bob, "POST /v1/runs/r/approve", "").status)
	assert.Equal(t, bob, temporaltest.Data[harness.Decision](t, s.Await(run, harness.ApprovalDecided, 1)).By)
}

func TestABodyCannotReachPastTheOperator(t *testing.T) {
	s := newSite(t, func(o *Options) {
		o.Template.Ceiling = budgets.Limits{ToolCalls: new(5), ModelCalls: new(50)}
		o.Template.Grants.Tools = []string{"page"}
	})
	for refusal, fields := range map[string][]string{
		"400 invalid_request": {
			`"tenant": "other"`, `"user": "bob"`, `"sandbox": "off"`, `"allow_network": true`, `"verify": "true"`, `"task_queue": "q"`,
			`"prices": {}`, `"definition": {}`, `"budgets": {"max_tokens": -1}`, `"budgets": {"finishing_calls": 9}`,
			`"timeout_seconds": 9999999999999`, `"reviewers": ["a/b"]`, `"approve": "maybe"`, `"id": "a/b"`, `"session": ".."`,
			`"effort": "extreme"`, `"temperature": 3`, `"max_output_tokens": -1`, `"output_schema": {"type": 3}`,
			`"output_schema": {"items": {"$ref": "#"}}`,
		},
		"403 forbidden": {`"approve": "all"`, `"approve": "edits"`, `"workspace": "/etc"`, `"model": "script/file.yaml"`, `"harness": "coder"`},
	} {
		for _, field := range fields {
			assert.Equal(t, refusal, s.refusal(ada, "POST /v1/runs", `{"input": "Hello.", `+field+`}`), field)
		}
	}
	assert.Empty(t, decoded[page](t, s.must("GET /v1/runs", "").body).Runs)

	run := s.start(`{"input": "refund", "grants": {"tools": ["*"]}, "budgets": {"max_model_calls": 40, "max_tool_calls": 40, "max_tokens": 90000}}`)
	budget := s.Result(run).Budget
	assert.Equal(t, 12, *budget.ModelCalls.Limit, "the harness's")
	assert.Equal(t, 5, *budget.ToolCalls.Limit, "the operator's")
	assert.Equal(t, 90_000, *budget.Tokens.Limit, "the caller's")
	assert.False(t, temporaltest.Data[harness.ToolResult](t, s.Await(run, harness.ToolFinished, 1)).OK)
	assert.Zero(t, s.refunds.Load())
}

func TestUnsafeOptionsAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Options){
		"Authenticate":       func(o *Options) { o.Authenticate = nil },
		"harnesses is empty": func(o *Options) { o.Harnesses = nil },
		"cannot set":         func(o *Options) { o.Template.Session = "shared" },
		"absolute path":      func(o *Options) { o.Workspaces = map[string]string{"w": "work"} },
		"no placeholder but": func(o *Options) { o.Template.Workspace = "/work/{tennant}" },
		"slash between":      func(o *Options) { o.Template.Workspace = "/work/{tenant}-{user}" },
		"is not an origin":   func(o *Options) { o.CORSOrigins = []string{"*"} },
		"sandbox":            func(o *Options) { o.Template.Sandbox = "on" },
	} {
		options := Options{Harnesses: []string{"a"}, Authenticate: func(context.Context, string) (string, string, error) { return "", "", nil }}
		spoil(&options)
		_, err := NewHandler(nil, options)
		assert.ErrorContains(t, err, want)
	}
}

func TestEachUserHasARate(t *testing.T) {
	s := newSite(t, func(o *Options) { o.RequestsPerMinute = 1 })
	s.must("GET /v1/runs", "")
	limited := s.do(ada, "GET /v1/runs", "")
	assert.Equal(t, http.StatusTooManyRequests, limited.status)
	assert.Equal(t, "60", limited.header.Get("Retry-After"))
	assert.Equal(t, http.StatusOK, s.do(stranger, "GET /v1/runs", "").status)
}

func TestOnlyTheListedOriginsGetCORSHeaders(t *testing.T) {
	const listed = "https://app.example.com"
	s := newSite(t, func(o *Options) { o.CORSOrigins = []string{listed} })
	for origin, want := range map[string]string{listed: listed, listed + ".example.org": "", "null": "", "": ""} {
		preflight := s.open("", "OPTIONS /v1/runs", "", "Origin", origin)
		require.NoError(t, preflight.Body.Close())
		assert.Equal(t, want != "", preflight.StatusCode == http.StatusNoContent, origin)
		assert.Equal(t, want, preflight.Header.Get("Access-Control-Allow-Origin"))
		assert.Equal(t, want, s.must("GET /v1/runs", "", "Origin", origin).header.Get("Access-Control-Allow-Origin"))
	}
}
