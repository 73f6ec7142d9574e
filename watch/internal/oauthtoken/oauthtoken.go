// Package oauthtoken reads and refreshes the OAuth token in a file that a watch names.
package oauthtoken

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

// GoogleURL refreshes a token whose file names no other address.
const GoogleURL = "https://oauth2.googleapis.com/token"

// File is the content of a token file. It is an [oauth2.Token] plus the client
// details that are needed to refresh it.
type File struct {
	oauth2.Token
	ClientID     string `json:"client_id,omitempty"`
	ClientSecret string `json:"client_secret,omitempty"`
	TokenURL     string `json:"token_uri,omitempty"`
	// Scope lists the scopes that the user granted, separated by spaces.
	Scope string `json:"scope,omitempty"`

	// Path is where the file is, and Advice tells the user how to get a new one.
	Path   string `json:"-"`
	Advice string `json:"-"`
}

// refreshed caches the latest access token for each refresh token; see cacheKey.
// The token file is never rewritten, so that it can be a read-only secret.
var refreshed sync.Map

func (t *File) cacheKey() [4]string {
	return [4]string{t.TokenURL, t.ClientID, t.ClientSecret, t.RefreshToken}
}

// Read reads a token file. Its errors, and those of the token, end with the advice.
func Read(env watch.Env, file, advice string) (*File, error) {
	t := &File{Path: env.Path(file), Advice: advice}
	text, err := env.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s does not exist: %s", t.Path, t.Advice)
	} else if err != nil {
		return nil, err
	}
	// Do not pass on the decoder's error, because it could quote the token.
	if json.Unmarshal([]byte(text), t) != nil || t.AccessToken == "" && t.RefreshToken == "" {
		return nil, fmt.Errorf("%s is not an OAuth token in JSON: %s", t.Path, t.Advice)
	}
	return t, nil
}

func (t *File) refreshable() bool { return t.RefreshToken != "" && t.ClientID != "" }

// Access returns an access token. If possible, it refreshes one that expires
// within five minutes, so that the token lasts for all the calls of a connection.
func (t *File) Access(ctx context.Context) (*oauth2.Token, error) {
	if !t.refreshable() {
		if !t.Valid() {
			return nil, fmt.Errorf("the token in %s has expired, and lacks the refresh_token and client_id to renew it: %s", t.Path, t.Advice)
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
		Endpoint: oauth2.Endpoint{TokenURL: cmp.Or(t.TokenURL, GoogleURL), AuthStyle: oauth2.AuthStyleInParams}}
	fresh, err := config.TokenSource(ctx, &oauth2.Token{RefreshToken: t.RefreshToken}).Token()
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case err == nil:
		refreshed.Store(t.cacheKey(), fresh)
		return fresh, nil
	case !answered:
		return nil, &watch.BusyError{Err: fmt.Errorf("refresh the token in %s: %w", t.Path, err)}
	case refusal.Response.StatusCode >= 500, refusal.Response.StatusCode == http.StatusTooManyRequests:
		return nil, &watch.BusyError{Err: fmt.Errorf("refresh the token in %s: the server answered %d", t.Path, refusal.Response.StatusCode)}
	}
	return nil, fmt.Errorf("the token in %s is revoked or expired (%.40s): %s. An OAuth app that Google has in Testing status loses its tokens after seven days",
		t.Path, cmp.Or(refusal.ErrorCode, refusal.Response.Status), t.Advice)
}

// DiscardAccess drops the cached access token, so that the next call to Access
// refreshes it. It reports false if the token cannot be refreshed.
func (t *File) DiscardAccess() bool {
	if t.refreshable() {
		refreshed.Store(t.cacheKey(), &oauth2.Token{})
	}
	return t.refreshable()
}
