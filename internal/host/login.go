package host

import (
	"crypto/hmac"
	"crypto/rand"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// LoginPath is where the UI trades a ticket for its cookie.
const LoginPath = "/login"

// ticketLife is how long the link from [LoginURL] stays valid.
const ticketLife = 10 * time.Minute

// LoginURL returns a link that lets one browser into the Temporal UI of a
// running host. A link passes through command lines and browser history, so it
// holds a ticket that works once, and neither the token nor the UI's path.
func LoginURL(s State) string {
	claim := fmt.Sprintf("%d-%s", time.Now().Add(ticketLife).Unix(), rand.Text()[:8])
	ui, _ := url.Parse(s.UIURL) // the host wrote it
	ui.Path, ui.RawQuery = LoginPath, "ticket="+claim+"."+sign(s.Token, s.UIURL+claim)
	return ui.String()
}

// ValidTicket reports whether ticket comes from [LoginURL] for this start of
// the host and is still valid at now. The caller sees to it that a ticket is
// used only once.
func ValidTicket(s State, ticket string, now time.Time) bool {
	claim, signature, _ := strings.Cut(ticket, ".")
	expiry, _, _ := strings.Cut(claim, "-")
	seconds, err := strconv.ParseInt(expiry, 10, 64)
	return err == nil && now.Unix() < seconds && hmac.Equal([]byte(signature), []byte(sign(s.Token, s.UIURL+claim)))
}
