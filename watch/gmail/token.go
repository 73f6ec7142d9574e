package gmail

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync"
	"time"

	"golang.org/x/oauth2"

	"github.com/belay/belay/watch"
)

const googleTokenURL = "https://oauth2.googleapis.com/token"

// token is a token file: an [oauth2.Token], beside which [Authorize] puts what
// it takes to refresh it.
type token struct {
	oauth2.Token
	ClientID     string `json:"client_id,omitempty"`
	ClientSecret string `json:"client_secret,omitempty"`
	TokenURL     string `json:"token_uri,omitempty"`
	// Scope lists what the user granted.
	Scope string `json:"scope,omitempty"`

	path string
}

// refreshed maps a token file's content to its latest access token. Google
// keeps a refresh token unchanged, so the file need never be written, and can be
// a read-only secret.
var refreshed sync.Map

func (t *token) cacheKey() [4]string {
	return [4]string{t.TokenURL, t.ClientID, t.ClientSecret, t.RefreshToken}
}

func readToken(env watch.Env, file string) (*token, error) {
	t := &token{path: env.Path(file)}
	text, err := env.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: %s", t.path, t.fix())
	} else if err != nil {
		return nil, err
	}
	// The decoder's own message could quote the token.
	if json.Unmarshal([]byte(text), t) != nil || t.AccessToken == "" && t.RefreshToken == "" {
		return nil, fmt.Errorf("%s is not an OAuth token in JSON: %s", t.path, t.fix())
	}
	return t, nil
}

func (t *token) fix() string {
	return fmt.Sprintf(`run "belay watch auth gmail --client CLIENT.json --token-file %s"`, t.path)
}

func (t *token) refreshable() bool { return t.RefreshToken != "" && t.ClientID != "" }

// access returns a token that will last for the calls of one session.
func (t *token) access(ctx context.Context) (*oauth2.Token, error) {
	if !t.refreshable() {
		if !t.Valid() {
			return nil, fmt.Errorf("the token in %s has expired, and lacks the refresh_token and client_id to renew it: %s", t.path, t.fix())
		}
		return &t.Token, nil
	}
	current := &t.Token
	if cached, ok := refreshed.Load(t.cacheKey()); ok {
		current = cached.(*oauth2.Token)
	}
	if current.AccessToken != "" && (current.Expiry.IsZero() || time.Until(current.Expiry) > 5*time.Minute) {
		return current, nil
	}
	config := oauth2.Config{ClientID: t.ClientID, ClientSecret: t.ClientSecret,
		Endpoint: oauth2.Endpoint{TokenURL: cmp.Or(t.TokenURL, googleTokenURL), AuthStyle: oauth2.AuthStyleInParams}}
	fresh, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: t.RefreshToken}).Token()
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		refreshed.Store(t.cacheKey(), fresh)
		return fresh, nil
	case !answered:
		return nil, &watch.BusyError{Err: fmt.Errorf("refresh the token in %s: %w", t.path, err)}
	case refusal.Response.StatusCode >= 500, refusal.Response.StatusCode == http.StatusTooManyRequests:
		return nil, &watch.BusyError{Err: fmt.Errorf("refresh the token in %s: Google answered %d", t.path, refusal.Response.StatusCode)}
	}
	return nil, fmt.Errorf("the token in %s is revoked or expired (%.40s): %s. An OAuth app in Testing status loses its tokens after seven days",
		t.path, cmp.Or(refusal.ErrorCode, refusal.Response.Status), t.fix())
}

// discardAccess has the next session refresh the token, if it can be.
func (t *token) discardAccess() bool {
	if t.refreshable() {
		refreshed.Store(t.cacheKey(), &oauth2.Token{})
	}
	return t.refreshable()
}
