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

	"github.com/belay/belay/internal/localhost"
)

const sessionCookie = "belay_session"

// uiAuth is HTTP middleware that lets only the home's owner use the Temporal UI. A
// browser logs in with a single-use link from [host.LoginURL], and gets a session
// cookie.
//
// An ordinary cookie would leak: browsers send the cookies of 127.0.0.1 to every port,
// including a port where another user runs a server. So the UI is served under a secret
// path, which a browser learns only by logging in, and the cookie is limited to that
// path. The path and the cookie are new at each start, because open browser tabs keep
// sending both to whichever program listens on the port after the host has stopped.
type uiAuth struct {
	state   localhost.State
	base    string
	session string
	gate    *localhost.Gate
	ui      http.Handler

	// usedTokens holds the login tokens that have been used. It needs no size limit,
	// because only valid tokens are added and only the owner can create those.
	usedTokens sync.Map
}

func newUIAuth(state localhost.State, base string, gate *localhost.Gate, ui http.Handler) http.Handler {
	// A SameSite cookie is still sent by pages on other ports of 127.0.0.1.
	// Cross-origin protection refuses writes from those pages.
	return http.NewCrossOriginProtection().Handler(&uiAuth{state: state, base: base, session: rand.Text(), gate: gate, ui: ui})
}

func (a *uiAuth) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("X-Frame-Options", "SAMEORIGIN")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	w.Header().Set("Cross-Origin-Resource-Policy", "same-origin")
	switch {
	case !namesLoopback(r.Host):
		http.Error(w, "The Temporal UI answers only to 127.0.0.1 and localhost.", http.StatusForbidden)
	case r.URL.Path == localhost.LoginPath:
		a.login(w, r)
	case strings.HasPrefix(r.URL.Path, a.base+"/") && a.hasSession(r):
		a.gate.Use()
		a.ui.ServeHTTP(w, r)
	default:
		http.Error(w, `Run "belay ui" to open the Temporal UI.`, http.StatusUnauthorized)
	}
}

// namesLoopback reports whether a Host header names this machine. Refusing other names
// prevents DNS rebinding attacks. Any port is accepted, so that SSH tunnels work.
func namesLoopback(hostPort string) bool {
	name, _, _ := net.SplitHostPort(hostPort)
	return name == loopback || name == "localhost"
}

func (a *uiAuth) login(w http.ResponseWriter, r *http.Request) {
	token := r.URL.Query().Get("ticket")
	if !localhost.ValidLoginToken(a.state, token, time.Now()) || !a.markUsed(token) {
		http.Error(w, `This link has expired or been used. Run "belay ui" for a new one.`, http.StatusUnauthorized)
		return
	}
	http.SetCookie(w, &http.Cookie{Name: sessionCookie, Value: a.session, Path: a.base + "/", HttpOnly: true, SameSite: http.SameSiteStrictMode})
	// The parameter next names a page of the UI. Whatever it holds, the path stays on this host.
	http.Redirect(w, r, a.base+"/"+strings.NewReplacer("..", "", `\`, "").Replace(r.URL.Query().Get("next")), http.StatusSeeOther)
}

// markUsed records that a login token has been used, and reports whether this was its
// first use.
func (a *uiAuth) markUsed(token string) bool {
	_, used := a.usedTokens.LoadOrStore(token, true)
	return !used
}

func (a *uiAuth) hasSession(r *http.Request) bool {
	// Check every cookie with this name, because a server on another port may have set
	// one too.
	return slices.ContainsFunc(r.CookiesNamed(sessionCookie), func(c *http.Cookie) bool {
		return subtle.ConstantTimeCompare([]byte(c.Value), []byte(a.session)) == 1
	})
}
