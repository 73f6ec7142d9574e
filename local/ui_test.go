package local

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/testkit/testenv"
)

type browser struct {
	t *testing.T
	http.Client
}

func newBrowser(t *testing.T) *browser {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return &browser{t, http.Client{Jar: jar}}
}

// do sends a request, with a header for each name and value in pairs.
func (b *browser) do(method, url string, pairs ...string) (int, string) {
	req, err := http.NewRequestWithContext(b.t.Context(), method, url, strings.NewReader("{}"))
	require.NoError(b.t, err)
	for i := 0; i < len(pairs); i += 2 {
		req.Header.Set(pairs[i], pairs[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := b.Do(req)
	require.NoError(b.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(b.t, err)
	return resp.StatusCode, string(body)
}

func (b *browser) status(method, url string, pairs ...string) int {
	code, _ := b.do(method, url, pairs...)
	return code
}

func TestUIAdmitsOnlyTheOwnersOwnPages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	state := r.ensure("OPENAI_API_KEY=k")
	run := r.start(r.client(), keyOnSignal)
	ui, err := url.Parse(state.UIURL)
	require.NoError(t, err)
	origin := "http://" + ui.Host
	workflow := state.UIURL + "api/v1/namespaces/default/workflows/" + run.GetID()
	signal := workflow + "/signal/go"

	owner, stranger := newBrowser(t), newBrowser(t)
	login := localhost.LoginURL(state)
	assert.NotContains(t, login, state.Token)
	assert.NotContains(t, login, ui.Path)
	code, page := owner.do(http.MethodGet, login)
	require.Equal(t, http.StatusOK, code)
	assert.Contains(t, page, "content-security-policy")
	code, body := owner.do(http.MethodGet, workflow)
	require.Equal(t, http.StatusOK, code)
	assert.Contains(t, body, "keyOnSignal")
	_, body = owner.do(http.MethodGet, workflow+"/run/"+run.GetRunID()+"/history.json")
	assert.Contains(t, body, "keyOnSignal")

	for _, url := range []string{login, origin + "/login?ticket=9999999999-a.b", origin + "/", state.UIURL, workflow} {
		code, body := stranger.do(http.MethodGet, url)
		assert.Equal(t, http.StatusUnauthorized, code, url)
		assert.NotContains(t, body, ui.Path)
	}
	assert.Equal(t, http.StatusUnauthorized, stranger.status(http.MethodPost, signal, "Cookie", sessionCookie+"="))
	assert.Empty(t, owner.Jar.Cookies(&url.URL{Scheme: "http", Host: "127.0.0.1:1", Path: "/"}), "another port gets no cookie")

	assert.Equal(t, http.StatusForbidden, owner.status(http.MethodPost, signal, "Origin", "https://example.com"))
	assert.Equal(t, http.StatusForbidden, owner.status(http.MethodPost, signal, "Origin", "http://127.0.0.1:1", "Sec-Fetch-Site", "same-site"))
	assert.Equal(t, http.StatusForbidden, owner.status(http.MethodGet, workflow, "Host", "example.com:"+ui.Port()))
	_, history := owner.do(http.MethodGet, workflow+"/history")
	assert.NotContains(t, history, "SIGNALED")

	require.Equal(t, http.StatusOK, owner.status(http.MethodPost, signal, "Origin", origin, "Sec-Fetch-Site", "same-origin"))
	assert.Equal(t, "k", result[string](r, run))
	_, history = owner.do(http.MethodGet, workflow+"/history")
	assert.Contains(t, history, "SIGNALED")
}

func TestUIListsWorkflowsInARealBrowser(t *testing.T) {
	chromium := testenv.Program(t, "chromium")
	t.Parallel()
	r := newRig(t)
	state := r.ensure()
	run := r.start(r.client(), rounds, 1)
	require.NoError(t, run.Get(r.ctx, nil))

	cmd := exec.CommandContext(r.ctx, chromium, "--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir="+t.TempDir(),
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--window-size=1400,900", "--virtual-time-budget=10000", "--dump-dom", localhost.LoginURL(state))
	page, err := cmd.Output()
	require.NoError(t, err)
	assert.True(t, strings.Contains(string(page), run.GetID()), "the page lists the workflow")
}
