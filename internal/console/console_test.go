package console

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/offer"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/watch"
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

const task = "A confidential task"

// site is a console in which ada has a watch, and a run that waits for cy's approval.
type site struct {
	*temporaltest.Rig
	t       *testing.T
	console *Console
	run     *belay.Run
	request harness.Request
}

func newSite(t *testing.T) *site {
	t.Parallel()
	pay := harness.NewTool("pay", "Pay.", harness.Destructive, func(context.Context, struct{}) (string, error) { return "paid", nil })
	s := &site{t: t, Rig: temporaltest.New(t, belay.WorkerOptions{
		Providers: temporaltest.Script(script.Script{Replies: []script.Reply{{ToolCalls: []script.Call{{Name: "pay"}}}, {Text: "Paid."}}}),
		Watches:   belay.WatchOptions{Adapters: watch.Adapters{Sources: []watch.Source{mailtest.Quiet{}}}},
		Harnesses: []harness.Definition{{ID: "desk", Abilities: []harness.Ability{pay}, Policies: []approvals.Policy{
			approvals.Rules{{Action: approvals.Ask, Approvers: approvals.UsersOf("cy")}},
		}}},
	})}
	offered := offer.Offer{Harnesses: []string{"desk"}, Template: belay.Request{Model: temporaltest.Scripted}}
	s.console = New(Config{
		Client: s.Client, Base: "/console", Offer: func() (offer.Offer, error) { return offered, nil },
		SignIn: SignIn{Authenticate: s.authenticate, AcceptsTokens: true},
	})
	require.Equal(t, http.StatusSeeOther, s.send("ada", "POST /new", url.Values{"id": {"r"}, "input": {task}}).Code)
	var err error
	s.run, err = s.Run(s.Ctx, "r")
	require.NoError(t, err)
	s.request = temporaltest.Data[harness.Request](t, s.Await(s.run, harness.ApprovalRequested, 1))
	_, err = s.As(s.Tenant, "ada").AddWatch(s.Ctx, mailtest.NewHook(t).QuietWatch("confidential"))
	require.NoError(t, err)
	_, err = s.As(s.Tenant, "ada").AddSchedule(s.Ctx, belay.ScheduleDefinition{ID: "confidential", Cron: "@yearly", Run: belay.Request{Input: task}})
	require.NoError(t, err)
	return s
}

// authenticate takes a user's name as their token. The stranger is another tenant's ada.
func (s *site) authenticate(_ context.Context, token string) (tenant, user string, err error) {
	switch token {
	case "ada", "bob", "cy":
		return s.Tenant, token, nil
	case "stranger":
		return "other", "ada", nil
	}
	return "", "", errors.New("unknown token")
}

// send sends a request such as "GET /runs". Headers are names and values by turns.
func (s *site) send(token, request string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(request, " ")
	r := httptest.NewRequestWithContext(s.Ctx, method, "/console"+path, strings.NewReader(form.Encode()))
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	r.AddCookie(&http.Cookie{Name: sessionCookie, Value: token})
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	s.console.ServeHTTP(w, r)
	return w
}

func (s *site) approval() url.Values {
	return url.Values{"request": {s.request.ID}, "hash": {s.request.Hash}, "choice": {"approve"}}
}

func (s *site) lastSeq() int64 {
	info, err := s.run.Info(s.Ctx)
	require.NoError(s.t, err)
	return info.LastSeq
}

func TestEveryRouteRefusesOtherUsersOtherTenantsAndOtherSites(t *testing.T) {
	s := newSite(t)
	before := s.lastSeq()
	for _, r := range routes {
		request := r.method + " " + strings.NewReplacer("{$}", "", "{run}", "r", "{watch}", "confidential", "{schedule}", "confidential", "{artifact}", "a").Replace(r.path)
		for _, token := range []string{"", "wrong"} {
			assert.Equal(t, http.StatusUnauthorized, s.send(token, request, s.approval()).Code, request)
		}
		for _, token := range []string{"bob", "stranger"} {
			answer := s.send(token, request, s.approval())
			assert.NotContains(t, answer.Body.String(), task, request)
			assert.Equal(t, securityPolicy, answer.Header().Get("Content-Security-Policy"))
			if strings.Contains(r.path, "{run}") || strings.Contains(r.path, "{watch}") || strings.Contains(r.path, "{schedule}") {
				assert.Equal(t, http.StatusNotFound, answer.Code, "%s as %s", request, token)
			} else {
				assert.NotContains(t, answer.Body.String(), "confidential", request)
			}
		}
		if r.method == http.MethodPost {
			for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://example.com:81"}} {
				assert.Equal(t, http.StatusForbidden, s.send("cy", request, s.approval(), header...).Code, "%s with %s", request, header)
			}
		}
	}
	s.send("cy", "GET /runs/r/answer?"+s.approval().Encode(), nil)
	assert.Equal(t, before, s.lastSeq(), "nothing has reached the run")
}

func TestOnlyAnApproverCanApproveAndOnlyTheOwnerCanSteer(t *testing.T) {
	s := newSite(t)
	const button = `value="approve"`
	assert.NotContains(t, s.send("ada", "GET /", nil).Body.String(), button)
	assert.Equal(t, http.StatusForbidden, s.send("ada", "POST /runs/r/answer", s.approval()).Code)

	assert.Contains(t, s.send("cy", "GET /", nil).Body.String(), button)
	assert.Contains(t, s.send("cy", "GET /runs/r", nil).Body.String(), button)
	assert.Equal(t, http.StatusForbidden, s.send("cy", "POST /runs/r/message", url.Values{"choice": {"steer"}, "text": {"Stop."}}).Code)
	assert.Equal(t, http.StatusForbidden, s.send("cy", "POST /runs/r/control", url.Values{"choice": {"cancel"}}).Code)
	assert.Equal(t, http.StatusSeeOther, s.send("cy", "POST /runs/r/answer", s.approval()).Code)
	assert.Equal(t, "Paid.", s.Result(s.run).Text)

	assert.Equal(t, http.StatusForbidden, s.send("ada", "POST /new", url.Values{"input": {"Pay."}, "approve": {"all"}}).Code)
}

func TestSigningInLeadsOnlyToTheConsolesOwnPages(t *testing.T) {
	s := newSite(t)
	assert.Equal(t, http.StatusUnauthorized, s.send("", "POST /sign-in", url.Values{"token": {"wrong"}}).Code)
	for next, want := range map[string]string{
		"/console/runs/r": "/console/runs/r", "//example.org": "/console/", "https://example.org/console/": "/console/",
		"/console/../..//example.org": "/console/", `/console/\example.org`: "/console/",
	} {
		answer := s.send("", "POST /sign-in", url.Values{"token": {" ada\n"}, "next": {next}})
		assert.Equal(t, want, answer.Header().Get("Location"))
		assert.Regexp(t, `^belay_console=ada; Path=/console/; .*HttpOnly; SameSite=Lax$`, answer.Header().Get("Set-Cookie"))
	}
}

func TestMarkdownCannotProduceActiveContent(t *testing.T) {
	for source, want := range map[string]string{
		"<b onclick=x>a</b>":                "&lt;b onclick=x&gt;a&lt;/b&gt;",
		"<script>\nx\n</script>":            "&lt;script&gt;",
		"[a](javascript:x)":                 "a",
		"![a](https://example.com/a.png)":   "a",
		"```\"><img src=x>\n<i>\n```":       "&lt;i&gt;",
		`[a](https://example.com/"onload=)`: `href="https://example.com/`,
	} {
		html := string(markdown(source))
		assert.Contains(t, html, want)
		assert.NotRegexp(t, `<(b|i|img|script)\b|href="[^h]|"onload`, html)
	}
}

func TestATeamsPageShowsItsAnswerAndOffersNoFork(t *testing.T) {
	t.Parallel()
	driver, err := graph.Team{Mode: graph.Broadcast, Members: []graph.Member{{Name: "ann"}}}.Driver()
	require.NoError(t, err)
	s := &site{t: t, Rig: temporaltest.New(t, belay.WorkerOptions{
		Providers: temporaltest.Script(script.Script{
			Replies: []script.Reply{{Text: "A member's view."}},
			Control: []script.Reply{{Text: "The leader sums up."}},
		}),
		Harnesses: []harness.Definition{{ID: "panel", Driver: driver}},
	})}
	s.console = New(Config{Client: s.Client, Base: "/console", SignIn: SignIn{Authenticate: s.authenticate, AcceptsTokens: true}})
	run, err := s.As(s.Tenant, "ada").Start(s.Ctx, belay.Request{ID: "r", Harness: "panel", Model: temporaltest.Scripted, Input: task})
	require.NoError(t, err)
	require.Equal(t, "The leader sums up.", s.Result(run).Text)
	page := s.send("ada", "GET /runs/r", nil).Body.String()
	assert.Contains(t, page, "The leader sums up.")
	assert.NotContains(t, page, "Fork a new session")
}
