package console

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/runid"
)

const (
	// The session cookie holds the user's token itself, which is checked at every request. So any
	// worker can serve any session, and a token that is revoked ends its sessions.
	sessionCookie = "belay_console"
	// SessionLifetime is how long a browser keeps the cookie.
	SessionLifetime = 30 * 24 * time.Hour

	// loginCookie ties the answer of an identity provider to the browser that asked.
	loginCookie   = "belay_login"
	loginLifetime = 10 * time.Minute
)

// SignIn says how users sign in.
type SignIn struct {
	// Authenticate returns the tenant and the user of a token.
	Authenticate func(ctx context.Context, token string) (tenant, user string, err error)
	// AcceptsTokens offers a form into which users paste their token.
	AcceptsTokens bool
	// Provider, if set, offers single sign-on.
	Provider IdentityProvider
	// Advice, if set, tells users another way to sign in; see [Console.StartSession].
	Advice string
	// Secure keeps cookies to HTTPS, even if a proxy passes requests on without TLS.
	Secure bool
}

// IdentityProvider is an OpenID Connect provider. It sends users back to the path /oidc.
type IdentityProvider interface {
	// LoginURL returns the page on which a user signs in. verifier is that of PKCE.
	LoginURL(ctx context.Context, state, verifier string) (string, error)
	// Exchange returns the user's token for the code that the provider has sent back.
	Exchange(ctx context.Context, code, verifier string) (token string, err error)
}

func (c *Console) identify(r *http.Request) (_ httpserver.Caller, signedIn bool) {
	// A server on another port may have set a cookie with the same name.
	for _, cookie := range r.CookiesNamed(sessionCookie) {
		if who, valid := c.check(r.Context(), cookie.Value); valid {
			return who, true
		}
	}
	return httpserver.Caller{}, false
}

func (c *Console) check(ctx context.Context, token string) (_ httpserver.Caller, valid bool) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	tenant, user, err := c.Authenticate(ctx, token)
	return httpserver.Caller{Tenant: tenant, User: user}, token != "" && err == nil && runid.Valid(tenant) && runid.Valid(user)
}

// setCookie sets a cookie or, with a negative lifetime, removes it. Browsers send it along with a
// link from another site, as in a notice, but with no other request from there.
func (c *Console) setCookie(w http.ResponseWriter, r *http.Request, name, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: name, Value: value, Path: c.Base + "/", MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, Secure: c.Secure || r.TLS != nil, SameSite: http.SameSiteLaxMode,
	})
}

// StartSession signs a browser in with a token, and sends it to the page next. If that is not one of
// the console's, it goes to the inbox.
func (c *Console) StartSession(w http.ResponseWriter, r *http.Request, token, next string) {
	if !strings.HasPrefix(next, c.Base+"/") || strings.Contains(next, "/.") || strings.Contains(next, `\`) {
		next = c.Base + "/"
	}
	c.setCookie(w, r, sessionCookie, token, SessionLifetime)
	http.Redirect(w, r, next, http.StatusSeeOther)
}

func (c *Console) handleSignIn(mux *http.ServeMux) {
	handle := func(method, path string, serve func(*call)) {
		mux.HandleFunc(method+" "+c.Base+path, func(w http.ResponseWriter, r *http.Request) { serve(c.newCall(w, r)) })
	}
	handle(http.MethodPost, "/sign-out", func(c *call) {
		c.setCookie(c.w, c.r, sessionCookie, "", -time.Second)
		http.Redirect(c.w, c.r, c.Base+"/", http.StatusSeeOther)
	})
	if c.AcceptsTokens {
		handle(http.MethodPost, "/sign-in", func(c *call) { c.signInWith(strings.TrimSpace(c.r.PostFormValue("token")), c.r.PostFormValue("next")) })
	}
	if c.Provider != nil {
		handle(http.MethodGet, "/sign-in", (*call).leaveForProvider)
		handle(http.MethodGet, "/oidc", (*call).returnFromProvider)
	}
}

func (c *call) signInWith(token, next string) {
	if _, valid := c.check(c.ctx, token); !valid {
		c.askToSignIn(next, "That token was not accepted.")
		return
	}
	c.StartSession(c.w, c.r, token, next)
}

type signInView struct {
	links
	SignIn
	Next, Problem string
}

func (c *call) askToSignIn(next, problem string) {
	if c.wantsJSON() {
		c.fail(&failure{http.StatusUnauthorized, "You are signed out. Reload the page to sign in."})
	} else if err := c.render(http.StatusUnauthorized, "signin", "Sign in", signInView{c.links(), c.SignIn, next, problem}); err != nil {
		c.fail(err)
	}
}

func (c *call) leaveForProvider() {
	state, verifier, next := rand.Text(), rand.Text()+rand.Text(), c.r.FormValue("next")
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	address, err := c.Provider.LoginURL(ctx, state, verifier)
	if err != nil {
		c.Logger.Error("the identity provider cannot be reached", zap.Error(err))
		c.askToSignIn(next, "The identity provider cannot be reached. Try again later.")
		return
	}
	c.setCookie(c.w, c.r, loginCookie, state+"."+verifier+"."+base64.RawURLEncoding.EncodeToString([]byte(next)), loginLifetime)
	http.Redirect(c.w, c.r, address, http.StatusSeeOther)
}

func (c *call) returnFromProvider() {
	var parts []string
	if cookie, err := c.r.Cookie(loginCookie); err == nil {
		parts = strings.Split(cookie.Value, ".")
	}
	if len(parts) != 3 || parts[0] != c.r.FormValue("state") {
		c.askToSignIn("", "That sign-in has expired, or was begun in another browser.")
		return
	}
	c.setCookie(c.w, c.r, loginCookie, "", -time.Second)
	next, _ := base64.RawURLEncoding.DecodeString(parts[2]) // StartSession checks the path.
	ctx, cancel := context.WithTimeout(c.ctx, callTimeout)
	defer cancel()
	token, err := c.Provider.Exchange(ctx, c.r.FormValue("code"), parts[1])
	if err != nil {
		c.Logger.Warn("a sign-in failed", zap.Error(err))
		c.askToSignIn(string(next), "The identity provider did not sign you in. The worker's log says why.")
		return
	}
	c.signInWith(token, string(next))
}
