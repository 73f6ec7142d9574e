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

// token is the content of a token file. It is an [oauth2.Token] plus the client
// details that are needed to refresh it, which [Authorize] adds.
type token struct {
	oauth2.Token
	ClientID     string `json:"client_id,omitempty"`
	ClientSecret string `json:"client_secret,omitempty"`
	TokenURL     string `json:"token_uri,omitempty"`
	// Scope lists the scopes that the user granted, separated by spaces.
	Scope string `json:"scope,omitempty"`

	path string
}

// refreshed caches the latest access token for each refresh token; see cacheKey.
// Google does not rotate refresh tokens, so the token file never has to be
// rewritten and can be a read-only secret.
var refreshed sync.Map

func (t *token) cacheKey() [4]string {
	return [4]string{t.TokenURL, t.ClientID, t.ClientSecret, t.RefreshToken}
}

func readToken(env watch.Env, file string) (*token, error) {
	t := &token{path: env.Path(file)}
	text, err := env.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: %s", t.path, t.advice())
	} else if err != nil {
		return nil, err
	}
	// Do not pass on the decoder's error, because it could quote the token.
	if json.Unmarshal([]byte(text), t) != nil || t.AccessToken == "" && t.RefreshToken == "" {
		return nil, fmt.Errorf("%s is not an OAuth token in JSON: %s", t.path, t.advice())
	}
	return t, nil
}

// advice tells the user how to get a new token.
func (t *token) advice() string {
	return fmt.Sprintf(`run "belay watch auth gmail --client CLIENT.json --token-file %s"`, t.path)
}

func (t *token) refreshable() bool { return t.RefreshToken != "" && t.ClientID != "" }

// access returns an access token. If possible, it refreshes one that expires
// within five minutes, so that the token lasts for all the calls of a connection.
func (t *token) access(ctx context.Context) (*oauth2.Token, error) {
	if !t.refreshable() {
		if !t.Valid() {
			return nil, fmt.Errorf("the token in %s has expired, and lacks the refresh_token and client_id to renew it: %s", t.path, t.advice())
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
		t.path, cmp.Or(refusal.ErrorCode, refusal.Response.Status), t.advice())
}

// discardAccess drops the cached access token, so that the next call to access
// refreshes it. It reports false if the token cannot be refreshed.
func (t *token) discardAccess() bool {
	if t.refreshable() {
		refreshed.Store(t.cacheKey(), &oauth2.Token{})
	}
	return t.refreshable()
}
