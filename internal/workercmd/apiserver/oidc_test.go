package apiserver

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/oauth2"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/testenv"
)

// issuer is an identity provider that signs in ada. It requires PKCE and the client's secret.
type issuer struct {
	*httptest.Server
	key *rsa.PrivateKey
}

func newKey(t *testing.T) *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	return key
}

func newIssuer(t *testing.T) issuer {
	mux := http.NewServeMux()
	i := issuer{httptest.NewServer(mux), newKey(t)}
	t.Cleanup(i.Close)
	discovery := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: i.key.Public(), KeyID: "key", Algorithm: oidc.RS256}}}
	discovery.SetIssuer(i.URL)
	mux.Handle("/", discovery)
	// The code is the challenge itself, so the provider needs no memory.
	mux.HandleFunc("/auth", func(w http.ResponseWriter, r *http.Request) {
		answer := url.Values{"state": {r.FormValue("state")}, "code": {r.FormValue("code_challenge")}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		if _, secret, _ := r.BasicAuth(); secret != "made-up" || oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) != r.FormValue("code") {
			http.Error(w, "invalid_grant", http.StatusBadRequest)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(map[string]string{"access_token": "unused", "id_token": i.token(`"aud": "console"`)})
	})
	return i
}

// token returns a token for ada, in which the given claims override the usual ones.
func (i issuer) token(claims string) string {
	all := map[string]json.RawMessage{}
	usual := fmt.Sprintf(`{"iss": %q, "aud": "api", "exp": %d, "email": "ada@example.com", "org": "acme"}`, i.URL, time.Now().Add(time.Hour).Unix())
	for _, object := range []string{usual, "{" + claims + "}"} {
		_ = json.Unmarshal([]byte(object), &all)
	}
	payload, _ := json.Marshal(all)
	return oidctest.SignIDToken(i.key, "key", oidc.RS256, string(payload))
}

func TestAnIdentityProviderSignsUsersInBesideTheFileOfTokens(t *testing.T) {
	provider, dir, address := newIssuer(t), t.TempDir(), fmt.Sprint("127.0.0.1:", testenv.FreePort(t))
	write := func(name, text string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	server, err := New(Config{
		Listen: address, Harnesses: []string{"base"}, TokensFile: write("tokens.yaml", "tokens:\n"+entry(hashOf("one"), bob)),
		OIDC: &OIDCConfig{
			Issuer: provider.URL, Audience: "api", ClientID: "console", ClientSecretFile: write("secret", "made-up\r\n"), UserClaim: "email", TenantClaim: "org",
		},
	}, "http://"+address+"/console")
	require.NoError(t, err)
	client, err := belay.Connect(t.Context(), belay.Config{Database: storetest.SQLite(t), Home: t.TempDir()})
	require.NoError(t, err)
	defer client.Close()
	_, stop, err := server.Start(client, zap.NewNop())
	require.NoError(t, err)
	defer stop()
	get := func(browser *http.Client, path, token string) (status int, page string) {
		request, err := http.NewRequest(http.MethodGet, "http://"+address+path, nil)
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := browser.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(body)
	}

	for _, token := range []string{"one", provider.token("")} {
		status, _ := get(http.DefaultClient, "/v1/inbox", token)
		assert.Equal(t, http.StatusOK, status)
	}
	for fault, token := range map[string]string{
		"another audience": provider.token(`"aud": "other"`), "no audience": provider.token(`"aud": ""`),
		"another issuer": provider.token(`"iss": "https://example.org"`), "expired": provider.token(`"exp": 1`),
		"unverified": provider.token(`"email_verified": false`), "no tenant": provider.token(`"org": null`),
		"a tenant with a slash": provider.token(`"org": "a/b"`), "another key": issuer{provider.Server, newKey(t)}.token(""),
	} {
		status, _ := get(http.DefaultClient, "/v1/inbox", token)
		assert.Equal(t, http.StatusUnauthorized, status, fault)
	}

	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	browser := &http.Client{Jar: jar}
	_, page := get(browser, "/console/oidc?state=&code=", "")
	assert.Contains(t, page, "begun in another browser")
	_, page = get(browser, "/console/sign-in?next=/console/runs", "")
	assert.Contains(t, page, "No runs yet")
	assert.Contains(t, page, "ada@example.com")
}

func TestUnsafeSettingsOfAnIdentityProviderAreRefused(t *testing.T) {
	for want, config := range map[string]OIDCConfig{
		"https:// address":            {Issuer: "http://example.com", Audience: "a", Tenant: "t"},
		"client_id or an audience":    {Issuer: "https://example.com", Tenant: "t"},
		"a tenant or a tenant_claim":  {Issuer: "https://example.com", Audience: "a"},
		"client_id needs console_url": {Issuer: "https://example.com", ClientID: "c", Tenant: "t"},
	} {
		_, err := New(Config{OIDC: &config, Harnesses: []string{"base"}}, "")
		assert.ErrorContains(t, err, want)
	}
}
