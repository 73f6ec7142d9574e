package gmail_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakegmail"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
)

var env = watch.Env{Access: watch.Access{All: true}, Now: time.Now}

func newFake(t *testing.T) *fakegmail.Server {
	fake := fakegmail.New(t)
	t.Setenv("GMAIL_BASE_URL", fake.URL)
	return fake
}

func visit(t *testing.T, address string) int {
	response, err := http.Get(address)
	require.NoError(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func TestAuthorizeAsksForLittleAndKeepsTheTokenPrivate(t *testing.T) {
	fake, dir := newFake(t), t.TempDir()
	file := filepath.Join(dir, "token.json")
	require.NoError(t, os.WriteFile(file, []byte("old"), 0o644))
	for send, scope := range map[bool]string{false: fakegmail.ReadScope, true: fakegmail.ReadScope + " " + fakegmail.ComposeScope} {
		mailbox, err := gmail.Authorize(t.Context(), gmail.AuthOptions{ClientFile: fake.WriteClient(t, dir), TokenFile: file, Send: send, Visit: func(address string) {
			page, err := url.Parse(address)
			require.NoError(t, err)
			assert.Equal(t, scope, page.Query().Get("scope"))
			assert.Equal(t, http.StatusBadRequest, visit(t, page.Query().Get("redirect_uri")+"?code=x&state=stale"))
			assert.Equal(t, http.StatusOK, visit(t, address))
		}})
		require.NoError(t, err)
		assert.Equal(t, fakegmail.Mailbox, mailbox)
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())

		_, err = gmail.Source{Mailbox: mailbox, TokenFile: file}.Start(t.Context(), env)
		require.NoError(t, err)
		if err := (gmail.Destination{Mailbox: mailbox, TokenFile: file}).Check(t.Context(), env); send {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, "with --send")
		}
	}
}

func TestAFailedAuthorizationChangesNoFile(t *testing.T) {
	fake, dir := newFake(t), t.TempDir()
	options := gmail.AuthOptions{ClientFile: fake.WriteClient(t, dir), TokenFile: fake.WriteToken(t, dir), Visit: func(address string) {
		page, err := url.Parse(address)
		require.NoError(t, err)
		visit(t, page.Query().Get("redirect_uri")+"?error=access_denied&state="+page.Query().Get("state"))
	}}
	_, err := gmail.Authorize(t.Context(), options)
	assert.ErrorContains(t, err, "access_denied")

	_, err = gmail.Authorize(t.Context(), gmail.AuthOptions{ClientFile: options.ClientFile, TokenFile: options.TokenFile})
	assert.ErrorContains(t, err, "Visit is not set")
	_, err = gmail.Source{Mailbox: fakegmail.Mailbox, TokenFile: options.TokenFile}.Start(t.Context(), env)
	assert.NoError(t, err)

	options.TokenFile = options.ClientFile
	_, err = gmail.Authorize(t.Context(), options)
	assert.ErrorContains(t, err, "name another token file")
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, files, 2)
}

func TestStartExplainsAWrongAccount(t *testing.T) {
	fake, dir := newFake(t), t.TempDir()
	token, expired := fake.WriteToken(t, dir), filepath.Join(dir, "expired.json")
	require.NoError(t, os.WriteFile(expired, []byte(`{"access_token": "a", "expiry": "2020-01-01T00:00:00Z"}`), 0o600))
	for want, source := range map[string]gmail.Source{
		"is the token of me@example.com, not of you@example.com": {Mailbox: "you@example.com", TokenFile: token},
		`no label "Invoice": did you mean "Invoices"?`:           {Mailbox: "Me@Example.com", TokenFile: token, Labels: []string{"inbox", "Invoice"}},
		`does not exist: run "belay watch auth gmail`:            {Mailbox: fakegmail.Mailbox, TokenFile: token + "x"},
		"is not an OAuth token":                                  {Mailbox: fakegmail.Mailbox, TokenFile: fake.WriteClient(t, dir)},
		"has expired":                                            {Mailbox: fakegmail.Mailbox, TokenFile: expired},
	} {
		_, err := source.Start(t.Context(), env)
		assert.ErrorContains(t, err, want)
	}
}
