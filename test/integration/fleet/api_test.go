package fleet_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/gittest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
)

func TestWorkerServesTheAPIAndTheConsoleAndEndsItsStreamsToDrain(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	c := newCluster(t, temporaltest.Server(t))
	address, root := fmt.Sprint("127.0.0.1:", testenv.FreePort(t)), t.TempDir()
	workspace := folder(t, root, "acme", "ada")
	server := gittest.Start(t, "")
	repositories := fmt.Sprintf("repositories: {site: {url: %q, token_file: %q, tenants: [acme], push: true}}\n", server.URL, server.TokenFile)
	w := c.newWorker(repositories+fmt.Sprintf("api: {listen: %q, tokens_file: tokens.yaml, model: %q, budgets: {max_tool_calls: 3}, workspaces: {own: %q}}",
		address, c.model(replies(call("write_file", "path", "a.txt", "content", "written"))), root+"/{tenant}/{user}"),
		"BELAY_WORKSPACE_ROOTS="+root+"/{tenant}")
	write(t, filepath.Join(w.dir, "tokens.yaml"), fmt.Sprintf("tokens: [{sha256: %x, tenant: acme, user: ada}]", sha256.Sum256([]byte("the-token"))))
	w.start().awaitReadiness(http.StatusOK)
	send := func(status int, token, method, path, body string) io.Reader {
		t.Helper()
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+address+path, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		require.Equal(t, status, response.StatusCode)
		return response.Body
	}

	const task = `{"id": "r", "harness": "coder", "workspace": "own", "input": "Write it."}`
	send(http.StatusUnauthorized, "another", http.MethodPost, "/v1/runs", task)
	send(http.StatusOK, "the-token", http.MethodPost, "/v1/runs", task)
	run, err := c.connect().As("acme", "ada").Run(t.Context(), "r")
	require.NoError(t, err)
	eventually(t, "the run asks", func() bool { return info(t, run).Status != harness.Running })
	stream := send(http.StatusOK, "the-token", http.MethodGet, "/v1/runs/r/events", "")
	require.NoError(t, w.end(syscall.SIGTERM))
	sent, err := io.ReadAll(stream)
	require.NoError(t, err, "the stream is ended, not cut")
	assert.NotContains(t, string(sent), harness.RunFinished)

	w.start().awaitReadiness(http.StatusOK)
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	signedIn, err := (&http.Client{Jar: jar}).PostForm("http://"+address+"/console/sign-in", url.Values{"token": {"the-token"}})
	require.NoError(t, err)
	defer signedIn.Body.Close()
	inbox, err := io.ReadAll(signedIn.Body)
	require.NoError(t, err)
	assert.Contains(t, string(inbox), "Approve <code>write_file</code>?")

	send(http.StatusNoContent, "the-token", http.MethodPost, "/v1/runs/r/approve", "")
	_, err = io.ReadAll(send(http.StatusOK, "the-token", http.MethodGet, "/v1/runs/r/events", ""))
	require.NoError(t, err)
	var shown belay.Info
	require.NoError(t, json.NewDecoder(send(http.StatusOK, "the-token", http.MethodGet, "/v1/runs/r", "")).Decode(&shown))
	assert.Equal(t, harness.Completed, shown.Status)
	assert.Equal(t, 3, *shown.Budget.ToolCalls.Limit)
	assert.Equal(t, "written", read(filepath.Join(workspace, "a.txt")))

	send(http.StatusBadRequest, "the-token", http.MethodPost, "/v1/runs", `{"repository": "site", "workspace": "own", "input": "Write it."}`)
	send(http.StatusOK, "the-token", http.MethodPost, "/v1/runs", `{"id": "c", "harness": "coder", "repository": "site", "input": "Write it."}`)
	cloned, err := c.connect().As("acme", "ada").Run(t.Context(), "c")
	require.NoError(t, err)
	eventually(t, "the run asks", func() bool { return info(t, cloned).Status != harness.Running })
	send(http.StatusNoContent, "the-token", http.MethodPost, "/v1/runs/c/approve", "")
	require.Equal(t, harness.Completed, statusOf(t, cloned))
	server.Down.Store(true)
	refusal, err := io.ReadAll(send(http.StatusConflict, "the-token", http.MethodPost, "/v1/runs/c/push", ""))
	require.NoError(t, err)
	assert.Regexp(t, "push_failed.*503", string(refusal))
	server.Down.Store(false)
	var pushed belay.Pushed
	require.NoError(t, json.NewDecoder(send(http.StatusOK, "the-token", http.MethodPost, "/v1/runs/c/push", "")).Decode(&pushed))
	assert.Equal(t, "written", server.Run("git show "+pushed.Branch+":a.txt"))
	assert.NotContains(t, w.log(), "the-token")
	assert.NotContains(t, w.log(), gittest.Token)
}
