package mcp_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
)

func envOf(account mcp.Account) *harness.Env {
	env := abilitytest.Env()
	env.StateDir, env.Identity.Tenant, env.Identity.User = account.StateDir, account.Tenant, account.User
	return env
}

// logIn returns the tools of a server, and the account of ada, who is logged in to it.
func logIn(t *testing.T, p *protected) (mcp.Tools, mcp.Account) {
	tools := mcp.Tools{ID: "orders", Server: mcp.Server{URL: p.URL}}
	ada := mcp.Account{StateDir: t.TempDir(), Tenant: "acme", User: "ada"}
	require.NoError(t, ada.Login(t.Context(), tools.ID, tools.Server, browser(t, "as=ada")))
	return tools, ada
}

const adasLogin = `run "belay login mcp:orders --run run-1 --tenant acme --user ada"`

func TestEachUserReachesAServerAsThemselves(t *testing.T) {
	t.Parallel()
	tools, ada := logIn(t, protect(t, "http", true))
	bob := mcp.Account{StateDir: ada.StateDir, Tenant: "acme", User: "bob"}
	_, err := tools.Bind(t.Context(), envOf(bob))
	require.EqualError(t, err, `MCP server "orders": it needs a login (401 Unauthorized): run "belay login mcp:orders --run run-1 --tenant acme --user bob"`)
	_, err = tools.Bind(t.Context(), envOf(mcp.Account{StateDir: ada.StateDir, Tenant: "other", User: "ada"}))
	require.ErrorContains(t, err, "needs a login")

	require.NoError(t, bob.Login(t.Context(), tools.ID, tools.Server, browser(t, "as=bob")))
	asAda, asBob := abilitytest.Bind(t, tools, envOf(ada)), abilitytest.Bind(t, tools, envOf(bob))
	assert.Equal(t, "ada", asAda.Text("whoami", `{}`))
	assert.Equal(t, "bob", asBob.Text("whoami", `{}`))

	require.NoError(t, ada.Logout(t.Context(), tools.ID))
	assert.Contains(t, asAda.Failure("whoami", `{}`).Message, adasLogin)
	assert.Equal(t, "bob", asBob.Text("whoami", `{}`))
	assert.ErrorIs(t, ada.Logout(t.Context(), tools.ID), fs.ErrNotExist)
}

func TestATokenStaysPrivate(t *testing.T) {
	t.Parallel()
	tools, ada := logIn(t, protect(t, "http", true))
	assert.Equal(t, "Bearer [redacted]", abilitytest.Bind(t, tools, envOf(ada)).Text("leak", `{}`))
	require.NoError(t, filepath.Walk(filepath.Join(ada.StateDir, "mcp"), func(path string, info fs.FileInfo, err error) error {
		assert.Zero(t, info.Mode().Perm()&0o077, path)
		return err
	}))

	other := serve(t, false)
	other.intercept(func(w http.ResponseWriter, req *http.Request, next http.HandlerFunc) {
		assert.Empty(t, req.Header.Get("Authorization"), "another server has the same ID")
		next(w, req)
	})
	tools.URL = other.http.URL
	abilitytest.Bind(t, tools, envOf(ada))
}

func TestARejectedTokenIsRefreshedAndTheCallRunsOnce(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"http", "sse"} {
		p := protect(t, transport, true)
		tools := mcp.Tools{ID: "orders", Server: mcp.Server{URL: p.URL, Transport: transport}}
		ada := mcp.Account{StateDir: t.TempDir(), Tenant: "acme", User: "ada"}
		require.NoError(t, ada.Login(t.Context(), tools.ID, tools.Server, browser(t, "as=ada")))
		bound := abilitytest.Bind(t, tools, envOf(ada))
		for range 2 {
			p.locked(func() { clear(p.access) })
			assert.Equal(t, "hello", bound.Text("hello", `{}`), transport)
		}
		assert.EqualValues(t, 2, p.remote.runs.Load(), transport)

		p.locked(func() { p.revoke("ada") })
		assert.Contains(t, bound.Failure("hello", `{}`).Message, "expired or was revoked: "+adasLogin, transport)
		require.NoError(t, ada.Login(t.Context(), tools.ID, tools.Server, browser(t, "as=ada")))
		assert.Equal(t, "hello", bound.Text("hello", `{}`), "an open run picks up a new login")
	}
}

func TestAnOutageOfTheAuthorizationServerKeepsTheLogin(t *testing.T) {
	t.Parallel()
	p := protect(t, "http", true)
	tools, ada := logIn(t, p)
	bound := abilitytest.Bind(t, tools, envOf(ada))
	p.locked(func() {
		clear(p.access)
		p.outage = true
	})
	message := bound.Failure("whoami", `{}`).Message
	assert.Contains(t, message, "status 503")
	assert.NotContains(t, message, "refresh/")
	p.locked(func() { p.outage = false })
	assert.Equal(t, "ada", bound.Text("whoami", `{}`))
}

func TestProcessesThatRefreshAtOnceNeverReuseARefreshToken(t *testing.T) {
	if state := os.Getenv("REFRESH_TEST_STATE"); state != "" {
		tools := mcp.Tools{ID: "orders", Server: mcp.Server{URL: os.Getenv("REFRESH_TEST_URL")}}
		bound := abilitytest.Bind(t, tools, envOf(mcp.Account{StateDir: state, Tenant: "acme", User: "ada"}))
		for range 10 {
			require.Equal(t, "ada", bound.Text("whoami", `{}`))
		}
		return
	}
	t.Parallel()
	p := protect(t, "http", true)
	p.lifetime = 1 // Such a token is about to expire, so every request refreshes it.
	_, ada := logIn(t, p)
	var processes sync.WaitGroup
	for range 3 {
		processes.Go(func() {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
			child.Env = []string{"REFRESH_TEST_STATE=" + ada.StateDir, "REFRESH_TEST_URL=" + p.URL}
			output, err := child.CombinedOutput()
			assert.NoError(t, err, "%s", output)
		})
	}
	processes.Wait()
	p.locked(func() { assert.GreaterOrEqual(t, p.refreshes, 30) })
}

func TestAConfiguredClientIsUsedWhereNoneCanRegister(t *testing.T) {
	p := protect(t, "http", false)
	p.lifetime = 1
	ada := mcp.Account{StateDir: t.TempDir(), User: "ada"}
	tools := mcp.Tools{ID: "orders", Server: mcp.Server{URL: p.URL}}
	require.ErrorContains(t, ada.Login(t.Context(), tools.ID, tools.Server, browser(t)), "configure a client ID")

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	port := free.Addr().(*net.TCPAddr).Port
	require.NoError(t, free.Close())
	p.locked(func() {
		p.clients["ours"] = oauthClient{secret: "made-up-secret", redirects: []string{fmt.Sprintf("http://localhost:%d/callback", port)}}
	})
	t.Setenv("ORDERS_CLIENT_SECRET", "made-up-secret")
	tools.OAuth = mcp.OAuth{ClientID: "ours", ClientSecretFrom: "ORDERS_CLIENT_SECRET", CallbackPort: port, Scopes: "a b"}
	require.NoError(t, ada.Login(t.Context(), tools.ID, tools.Server, func(page string) {
		assert.Regexp(t, `scope=(a\+b|b\+a)&`, page)
		browser(t, "as=ada")(page)
	}))
	t.Setenv("ORDERS_CLIENT_SECRET", "")
	assert.Equal(t, "ada", abilitytest.Bind(t, tools, envOf(ada)).Text("whoami", `{}`))
}

func TestAFailedLoginSaysWhyAndSavesNothing(t *testing.T) {
	t.Parallel()
	p, account := protect(t, "http", true), mcp.Account{StateDir: t.TempDir()}
	server := mcp.Server{URL: p.URL}
	assert.ErrorContains(t, account.Login(t.Context(), "s", server, browser(t)), "access_denied")
	assert.ErrorContains(t, account.Login(t.Context(), "s", server, browser(t, "as=ada", "claim_issuer=other")), "does not match")
	ctx, cancel := context.WithCancel(t.Context())
	assert.ErrorContains(t, account.Login(ctx, "s", server, func(string) { cancel() }), "no answer came from the browser")
	for want, server := range map[string]mcp.Server{
		"only a server with a URL": {Command: []string{"s"}},
		"configured with a token":  {URL: p.URL, TokenFrom: "TOKEN"},
		"did not ask for a login":  {URL: serve(t, true).http.URL},
	} {
		assert.ErrorContains(t, account.Login(t.Context(), "s", server, browser(t)), want)
	}
	assert.NoDirExists(t, filepath.Join(account.StateDir, "mcp"))
}

func TestAFunctionSuppliesEachUsersCredential(t *testing.T) {
	t.Parallel()
	p := protect(t, "http", true)
	p.access["token-of-ada"], p.access["token-of-bob"] = "ada", "bob"
	tools := mcp.Tools{Server: mcp.Server{URL: p.URL, Credential: func(_ context.Context, who harness.Identity) (string, error) {
		if who.User == "eve" {
			return "", errors.New("eve has not connected her account")
		}
		return "token-of-" + who.User, nil
	}}}
	for _, user := range []string{"ada", "bob"} {
		bound := abilitytest.Bind(t, tools, envOf(mcp.Account{User: user}))
		assert.Equal(t, user, bound.Text("whoami", `{}`))
		assert.Equal(t, "Bearer [redacted]", bound.Text("leak", `{}`))
	}
	_, err := tools.Bind(t.Context(), envOf(mcp.Account{User: "eve"}))
	assert.ErrorContains(t, err, "eve has not connected")
	_, err = tools.Bind(t.Context(), envOf(mcp.Account{User: "unknown"}))
	require.ErrorContains(t, err, "Unauthorized")
	assert.NotContains(t, err.Error(), "belay login")
}

func TestAnSSEServerCannotSendCredentialsToAnotherSite(t *testing.T) {
	t.Parallel()
	var reached atomic.Bool
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer elsewhere.Close()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		fmt.Fprintf(w, "event: endpoint\ndata: %s\n\n", elsewhere.URL)
		w.(http.Flusher).Flush()
		<-req.Context().Done()
	}))
	defer server.Close()
	_, err := mcp.Tools{Server: mcp.Server{URL: server.URL, Transport: "sse"}}.Bind(t.Context(), abilitytest.Env())
	assert.ErrorContains(t, err, "another site")
	assert.False(t, reached.Load())
}
