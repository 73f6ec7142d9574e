package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/privatefile"
)

const (
	// defaultName is the tenant and the user of a run that names neither.
	defaultName = "default"
	// oauthTimeout bounds each request to an authorization server.
	oauthTimeout = 30 * time.Second
	lockInterval = 20 * time.Millisecond
)

// caller says for whom a connection is made.
type caller struct {
	serverID string
	identity harness.Identity
	runID    string
	stateDir string
}

// usesLogin reports whether the server's token comes from [Account.Login].
func (s Server) usesLogin() bool { return s.Credential == nil && !s.hasFixedToken() }

// userToken returns the bearer token of the caller, or "" if there is none.
// rejected, if set, is a token that the server has just refused.
func (s Server) userToken(ctx context.Context, rejected string) (string, error) {
	if s.Credential != nil {
		token, err := s.Credential(ctx, s.caller.identity)
		if err != nil {
			return "", fmt.Errorf("get the user's credential: %w", err)
		}
		return strings.TrimSpace(token), nil
	}
	if !s.usesLogin() || s.caller.stateDir == "" {
		return "", nil
	}
	account := Account{StateDir: s.caller.stateDir, Tenant: s.caller.identity.Tenant, User: s.caller.identity.User}
	token, err := account.logins(s.caller.serverID).accessToken(ctx, connections(s.vars()), s.URL, rejected)
	switch {
	case errors.Is(err, fs.ErrNotExist) && rejected == "":
		return "", nil // The server may not need a login.
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errLoginEnded):
		return "", s.loginNeeded(errLoginEnded.Error())
	}
	return token, err
}

// loginNeededError tells the user which command logs them in. It holds no secret.
type loginNeededError struct{ reason, command string }

func (e *loginNeededError) Error() string { return fmt.Sprintf("%s: run %q", e.reason, e.command) }

func needsLogin(err error) bool { return errors.As(err, new(*loginNeededError)) }

func (s Server) loginNeeded(reason string) error {
	c := s.caller
	rootRun, _, _ := strings.Cut(c.runID, "/")
	command := fmt.Sprintf("belay login mcp:%s --run %s", c.serverID, rootRun)
	if tenant := cmp.Or(c.identity.Tenant, defaultName); tenant != defaultName {
		command += " --tenant " + tenant
	}
	if user := cmp.Or(c.identity.User, defaultName); user != defaultName {
		command += " --user " + user
	}
	return &loginNeededError{reason: reason, command: command}
}

var errLoginEnded = errors.New("the login has expired or was revoked")

// savedLogin is the content of a login's file: the tokens, and all that is
// needed to refresh them.
type savedLogin struct {
	Token        *oauth2.Token    `json:"token"`
	TokenURL     string           `json:"token_url"`
	ClientID     string           `json:"client_id"`
	ClientSecret string           `json:"client_secret,omitempty"`
	AuthStyle    oauth2.AuthStyle `json:"auth_style"`
	// Resource names the server to the authorization server, as in RFC 8707.
	Resource string `json:"resource"`
}

// loginFolder is the folder that holds one user's logins for one server ID. It
// has a file for each URL, so a token is never sent to another server that has
// been given the same ID.
//
// A file is always replaced in one step, so reading needs no lock. Every change
// holds a file lock, because several processes may share the folder.
type loginFolder string

func (a Account) logins(serverID string) loginFolder {
	owner := fmt.Sprintf("%q", []string{cmp.Or(a.Tenant, defaultName), cmp.Or(a.User, defaultName), serverID})
	return loginFolder(filepath.Join(a.StateDir, "mcp", "logins", hashName(owner)))
}

func hashName(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func (f loginFolder) path(serverURL string) string {
	return filepath.Join(string(f), hashName(serverURL)+".json")
}

func (f loginFolder) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(string(f)), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(string(f) + ".lock")
	if _, err := lock.TryLockContext(ctx, lockInterval); err != nil {
		return nil, fmt.Errorf("lock the saved login: %w", err)
	}
	return func() { _ = lock.Close() }, nil // Closing the file always releases the lock.
}

func (f loginFolder) read(serverURL string) (login savedLogin, err error) {
	data, err := os.ReadFile(f.path(serverURL))
	if err != nil {
		return login, err
	}
	if json.Unmarshal(data, &login) != nil || login.Token == nil {
		return login, errLoginEnded
	}
	return login, nil
}

func (f loginFolder) write(serverURL string, login savedLogin) error {
	data, err := json.Marshal(login)
	if err != nil {
		return err
	}
	return privatefile.Write(f.path(serverURL), data)
}

// accessToken returns a token that has not expired and is not the rejected one.
//
// A refresh token may work only once, and using it twice may revoke the login.
// So a refresh holds the lock, and first reads the file again in case another
// process has refreshed the token in the meantime.
func (f loginFolder) accessToken(ctx context.Context, transport http.RoundTripper, serverURL, rejected string) (string, error) {
	login, err := f.read(serverURL)
	if err != nil {
		return "", err
	}
	if login.isUsable(rejected) {
		return login.Token.AccessToken, nil
	}
	unlock, err := f.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if login, err = f.read(serverURL); err != nil {
		return "", err
	}
	if login.isUsable(rejected) {
		return login.Token.AccessToken, nil
	}
	// Cancelling now could lose the only copy of the new refresh token.
	if login.Token, err = login.refresh(context.WithoutCancel(ctx), transport); err != nil {
		return "", err
	}
	return login.Token.AccessToken, f.write(serverURL, login)
}

func (l savedLogin) isUsable(rejected string) bool {
	return l.Token.Valid() && l.Token.AccessToken != rejected
}

func (l savedLogin) refresh(ctx context.Context, transport http.RoundTripper) (*oauth2.Token, error) {
	if l.Token.RefreshToken == "" {
		return nil, errLoginEnded
	}
	// MCP requires the resource parameter, which oauth2.Config cannot send with a
	// refresh. This type allows any parameters, the grant type included.
	request := clientcredentials.Config{
		ClientID: l.ClientID, ClientSecret: l.ClientSecret, TokenURL: l.TokenURL, AuthStyle: l.AuthStyle,
		EndpointParams: url.Values{"grant_type": {"refresh_token"}, "refresh_token": {l.Token.RefreshToken}, "resource": {l.Resource}},
	}
	client := &http.Client{
		Transport: transport, Timeout: oauthTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	token, err := request.Token(context.WithValue(ctx, oauth2.HTTPClient, client))
	if err == nil {
		token.RefreshToken = cmp.Or(token.RefreshToken, l.Token.RefreshToken)
		return token, nil
	}
	answer, ok := errors.AsType[*oauth2.RetrieveError](err)
	if !ok {
		return nil, fmt.Errorf("refresh the login: %w", err)
	}
	// The body of the answer is left out, because it may repeat the token.
	if status := answer.Response.StatusCode; status >= http.StatusInternalServerError || status == http.StatusTooManyRequests {
		return nil, fmt.Errorf("refresh the login: the authorization server answered with status %d", status)
	}
	return nil, errLoginEnded
}
