package local

import (
	"crypto/rand"
	"crypto/subtle"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/host"
)

const sessionCookie = "belay_session"

// doorman lets only the owner's browser through to the UI.
//
// A cookie alone would not do: browsers send the cookies of 127.0.0.1 to every
// port, so another user's server would collect it. The cookie is therefore
// confined to a secret path, which only a login reveals. Both are new at each
// start, since whoever takes the port after the host hears from its open tabs.
type doorman struct {
	state   host.State
	base    string
	session string
	gate    *host.Gate
	ui      http.Handler

	spentTickets sync.Map // only the owner can add to it
}

func newDoorman(state host.State, base string, gate *host.Gate, ui http.Handler) http.Handler {
	// SameSite does not tell ports apart; this does.
	return http.NewCrossOriginProtection().Handler(&doorman{state: state, base: base, session: rand.Text(), gate: gate, ui: ui})
}

func (d *doorman) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("X-Frame-Options", "SAMEORIGIN")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	switch {
	case !namesLoopback(r.Host):
		http.Error(w, "The Temporal UI answers only to 127.0.0.1 and localhost.", http.StatusForbidden)
	case r.URL.Path == host.LoginPath:
		d.login(w, r)
	case strings.HasPrefix(r.URL.Path, d.base+"/") && d.hasSession(r):
		d.gate.Use()
		d.ui.ServeHTTP(w, r)
	default:
		http.Error(w, `Run "belay ui" to open the Temporal UI.`, http.StatusUnauthorized)
	}
}

// namesLoopback defeats DNS rebinding. Any port will do, for SSH tunnels.
func namesLoopback(hostPort string) bool {
	name, _, _ := net.SplitHostPort(hostPort)
	return name == loopback || name == "localhost"
}

func (d *doorman) login(w http.ResponseWriter, r *http.Request) {
	ticket := r.URL.Query().Get("ticket")
	if !host.ValidTicket(d.state, ticket, time.Now()) || !d.spend(ticket) {
		http.Error(w, `This link has expired or been used. Run "belay ui" for a new one.`, http.StatusUnauthorized)
		return
	}
	http.SetCookie(w, &http.Cookie{Name: sessionCookie, Value: d.session, Path: d.base + "/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
	http.Redirect(w, r, d.base+"/", http.StatusSeeOther)
}

func (d *doorman) spend(ticket string) bool {
	_, spent := d.spentTickets.LoadOrStore(ticket, true)
	return !spent
}

func (d *doorman) hasSession(r *http.Request) bool {
	// Another port may have planted a cookie of the same name.
	return slices.ContainsFunc(r.CookiesNamed(sessionCookie), func(c *http.Cookie) bool {
		return subtle.ConstantTimeCompare([]byte(c.Value), []byte(d.session)) == 1
	})
}
