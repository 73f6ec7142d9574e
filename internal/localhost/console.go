package localhost

import (
	"crypto/hmac"
	"crypto/rand"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// The host serves the HTTP API and the console under these paths, on the port of the Temporal UI.
const (
	APIPath     = "/v1/"
	ConsolePath = "/console/"
	// ConsoleLoginPath exchanges a ticket for a session.
	ConsoleLoginPath = ConsolePath + "login"
)

// WebURL returns the scheme and address of the host's HTTP server.
func (s State) WebURL() string {
	ui, _ := url.Parse(s.UIURL) // The host wrote the URL, so it is valid.
	return ui.Scheme + "://" + ui.Host
}

// ConsoleBase returns the path of the console. Browsers send the cookies of 127.0.0.1 to every port,
// so the console's cookie is limited to a path that other users cannot guess. Unlike that of the
// Temporal UI, it stays the same when the host restarts, and so do open pages and the links in notices.
func (s State) ConsoleBase() string { return ConsolePath + sign(s.Token, "console")[:16] }

// ConsoleLoginURL returns a link that signs one browser in to the console, as a user. Its ticket
// ends after ten minutes, or when the host stops.
func (s State) ConsoleLoginURL(tenant, user string) string {
	return s.WebURL() + ConsoleLoginPath + "?ticket=" + url.QueryEscape(s.issue("ticket"+s.UIURL, tenant, user, loginTokenLifetime))
}

// CheckTicket returns the user of a ticket. The caller must make sure that each is used only once.
func (s State) CheckTicket(ticket string, now time.Time) (tenant, user string, err error) {
	return s.verify("ticket"+s.UIURL, ticket, now)
}

// UserToken returns a token with which a user reaches the API and the console.
func (s State) UserToken(tenant, user string, lifetime time.Duration) string {
	return s.issue("user", tenant, user, lifetime)
}

// CheckUserToken returns the user of a token.
func (s State) CheckUserToken(token string, now time.Time) (tenant, user string, err error) {
	return s.verify("user", token, now)
}

// issue returns a signed token, which is valid for one purpose. Valid names contain no slash.
func (s State) issue(purpose, tenant, user string, lifetime time.Duration) string {
	payload := strings.Join([]string{tenant, user, strconv.FormatInt(time.Now().Add(lifetime).Unix(), 10), rand.Text()[:8]}, "/")
	return payload + "/" + sign(s.Token, purpose+" "+payload)
}

func (s State) verify(purpose, token string, now time.Time) (tenant, user string, err error) {
	parts := strings.Split(token, "/")
	if len(parts) != 5 || !hmac.Equal([]byte(parts[4]), []byte(sign(s.Token, purpose+" "+strings.Join(parts[:4], "/")))) {
		return "", "", errors.New("the token is not one of this host's")
	}
	if expiry, err := strconv.ParseInt(parts[2], 10, 64); err != nil || now.Unix() >= expiry {
		return "", "", errors.New("the token has expired")
	}
	return parts[0], parts[1], nil
}
