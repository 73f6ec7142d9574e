package localhost

import (
	"crypto/hmac"
	"crypto/rand"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// LoginPath is the path at which the UI exchanges a login token for a session cookie.
const LoginPath = "/login"

// loginTokenLifetime is how long the link from [LoginURL] stays valid.
const loginTokenLifetime = 10 * time.Minute

// LoginURL returns a link that logs one browser in to the Temporal UI of a running
// host. Links end up in command lines and browser history, so this one contains neither
// the host's API token nor the UI's secret path. It carries a signed, single-use login
// token.
func LoginURL(s State) string {
	payload := fmt.Sprintf("%d-%s", time.Now().Add(loginTokenLifetime).Unix(), rand.Text()[:8])
	ui, _ := url.Parse(s.UIURL) // The host wrote the URL, so it is valid.
	ui.Path, ui.RawQuery = LoginPath, "ticket="+payload+"."+sign(s.Token, s.UIURL+payload)
	return ui.String()
}

// ValidLoginToken reports whether token was made by [LoginURL] since the host last
// started, and has not expired at now. The caller must make sure that each token is
// used only once.
func ValidLoginToken(s State, token string, now time.Time) bool {
	payload, signature, _ := strings.Cut(token, ".")
	expiry, _, _ := strings.Cut(payload, "-")
	seconds, err := strconv.ParseInt(expiry, 10, 64)
	return err == nil && now.Unix() < seconds && hmac.Equal([]byte(signature), []byte(sign(s.Token, s.UIURL+payload)))
}
