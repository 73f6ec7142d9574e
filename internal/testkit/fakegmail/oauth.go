package fakegmail

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The scopes that the fake knows.
const (
	ReadScope    = "https://www.googleapis.com/auth/gmail.readonly"
	ComposeScope = "https://www.googleapis.com/auth/gmail.compose"
)

// The Pub/Sub subscription for which [Push] signs.
const (
	Audience       = "https://belay.example.com/gmail"
	ServiceAccount = "push@test.iam.gserviceaccount.com"
)

// SecretPrefix starts every secret that the fake issues, so that a test can
// search for leaks.
const SecretPrefix = "fake-secret-"

const (
	clientID     = "test.apps.googleusercontent.com"
	clientSecret = SecretPrefix + "client"
)

type oauth struct {
	// access and refresh map tokens to their scopes.
	access, refresh map[string]string
	// codes map authorization codes to the requests that they answer.
	codes map[string]url.Values
}

func issue(tokens map[string]string, scope string) string {
	token := SecretPrefix + rand.Text()
	tokens[token] = scope
	return token
}

func (s *Server) authorize(r *http.Request, scope string) *Fault {
	granted, ok := s.access[strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")]
	switch {
	case !ok:
		return &Fault{Status: http.StatusUnauthorized, Reason: "authError"}
	case scope != "" && !slices.Contains(strings.Fields(granted), scope):
		return &Fault{Status: http.StatusForbidden, Reason: "insufficientPermissions"}
	}
	return nil
}

func (s *Server) routeOAuth(mux *http.ServeMux) {
	s.oauth = oauth{map[string]string{}, map[string]string{}, map[string]url.Values{}}
	mux.HandleFunc("GET /auth", func(w http.ResponseWriter, r *http.Request) {
		request, code := r.URL.Query(), rand.Text()
		if request.Get("client_id") != clientID || request.Get("code_challenge_method") != "S256" || !strings.HasPrefix(request.Get("redirect_uri"), "http://127.0.0.1:") {
			http.Error(w, "invalid_request", http.StatusBadRequest)
			return
		}
		s.locked(func() { s.codes[code] = request })
		http.Redirect(w, r, request.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": {request.Get("state")}}.Encode(), http.StatusFound)
	})
	mux.HandleFunc("POST /token", func(w http.ResponseWriter, r *http.Request) {
		var reply object
		s.locked(func() { reply = s.token(r) })
		w.Header().Set("Content-Type", "application/json")
		if reply["error"] != nil {
			w.WriteHeader(http.StatusBadRequest)
		}
		_ = json.NewEncoder(w).Encode(reply)
	})
	mux.HandleFunc("GET /oauth2/v3/certs", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(object{"keys": []object{{"kid": "key", "kty": "RSA", "alg": "RS256", "e": "AQAB", "n": encode(signingKey().N.Bytes())}}})
	})
}

func (s *Server) token(r *http.Request) object {
	s.calls["token"]++
	if r.FormValue("client_id") != clientID || r.FormValue("client_secret") != clientSecret {
		return object{"error": "invalid_client"}
	}
	reply := object{"token_type": "Bearer", "expires_in": 3599}
	scope, ok := s.refresh[r.FormValue("refresh_token")]
	if request := s.codes[r.FormValue("code")]; request != nil {
		delete(s.codes, r.FormValue("code"))
		proof := sha256.Sum256([]byte(r.FormValue("code_verifier")))
		scope, ok = request.Get("scope"), encode(proof[:]) == request.Get("code_challenge") && r.FormValue("redirect_uri") == request.Get("redirect_uri")
		if ok && request.Get("access_type") == "offline" {
			reply["refresh_token"] = issue(s.refresh, scope)
		}
	}
	if !ok {
		return object{"error": "invalid_grant", "error_description": "Token has been expired or revoked."}
	}
	reply["access_token"], reply["scope"] = issue(s.access, scope), scope
	return reply
}

// ExpireAccess invalidates every access token.
func (s *Server) ExpireAccess() { s.locked(func() { clear(s.access) }) }

// Revoke invalidates every access token and refresh token.
func (s *Server) Revoke() { s.locked(func() { clear(s.access); clear(s.refresh) }) }

// WriteClient writes an OAuth client as Google's console gives it, as
// client.json in dir.
func (s *Server) WriteClient(t testing.TB, dir string) string {
	return write(t, filepath.Join(dir, "client.json"), object{"installed": object{
		"client_id": clientID, "client_secret": clientSecret, "auth_uri": s.URL + "/auth", "token_uri": s.URL + "/token"}})
}

// WriteToken writes a token that can read, send and be refreshed, as token.json
// in dir.
func (s *Server) WriteToken(t testing.TB, dir string) string {
	token := object{"client_id": clientID, "client_secret": clientSecret, "token_uri": s.URL + "/token", "expiry": time.Now().Add(time.Hour)}
	s.locked(func() {
		const scope = ReadScope + " " + ComposeScope
		token["access_token"], token["refresh_token"] = issue(s.access, scope), issue(s.refresh, scope)
	})
	return write(t, filepath.Join(dir, "token.json"), token)
}

func write(t testing.TB, path string, value object) string {
	require.NoError(t, os.WriteFile(path, marshal(value), 0o600))
	return path
}

func marshal(value object) []byte {
	data, _ := json.Marshal(value) // The fake's own values always encode.
	return data
}

var encode = base64.RawURLEncoding.EncodeToString

var signingKey = sync.OnceValue(func() *rsa.PrivateKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

// Push returns the request with which Pub/Sub tells an endpoint that a mailbox has
// changed. The given claims replace those in the request's token before it is signed.
func Push(t testing.TB, endpoint, mailbox string, claims map[string]any) *http.Request {
	payload := object{"iss": "https://accounts.google.com", "aud": Audience, "email": ServiceAccount, "email_verified": true,
		"iat": time.Now().Add(-50 * time.Minute).Unix(), "exp": time.Now().Add(10 * time.Minute).Unix()}
	maps.Copy(payload, claims)
	signed := encode(marshal(object{"alg": "RS256", "kid": "key", "typ": "JWT"})) + "." + encode(marshal(payload))
	hash := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, signingKey(), crypto.SHA256, hash[:])
	require.NoError(t, err)

	// The history ID is far ahead of the real one, so a watch that used it as its cursor
	// would lose mail.
	body := marshal(object{"subscription": "projects/test/subscriptions/belay",
		"message": object{"messageId": "1", "data": marshal(object{"emailAddress": mailbox, "historyId": 999_999_999})}})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, endpoint, strings.NewReader(string(body)))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+signed+"."+encode(signature))
	return request
}
