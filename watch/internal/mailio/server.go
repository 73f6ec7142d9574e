package mailio

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/oauthtoken"
)

// The kinds of TLS.
const (
	implicit = "implicit"
	startTLS = "starttls"
	noTLS    = "none"
)

// Server is a mail server with its defaults filled in.
type Server struct{ watch.MailServer }

// NewServer fills in the default kind of TLS and the default port. implicitPort
// and otherPort are the protocol's standard ports with and without implicit TLS.
func NewServer(s watch.MailServer, implicitPort, otherPort int) Server {
	s.Host, s.TLS = strings.ToLower(s.Host), strings.ToLower(s.TLS)
	if s.TLS == implicit || s.TLS == "" && cmp.Or(s.Port, implicitPort) == implicitPort {
		s.TLS, s.Port = implicit, cmp.Or(s.Port, implicitPort)
	}
	s.TLS, s.Port = cmp.Or(s.TLS, startTLS), cmp.Or(s.Port, otherPort)
	return Server{s}
}

// Address returns the host and port.
func (s Server) Address() string { return net.JoinHostPort(s.Host, strconv.Itoa(s.Port)) }

// Validate checks the options.
func (s Server) Validate() error {
	ip := net.ParseIP(s.Host)
	hasPassword := s.PasswordFile != "" || s.PasswordEnv != "" || s.TokenFile != ""
	switch {
	case s.Host == "" || ip == nil && strings.ContainsAny(s.Host, ":/@ \t\r\n"):
		return fielderr.At(errors.New("must be a host's name alone, such as mail.example.com; the port goes in port"), "host")
	case s.Port < 1 || s.Port > 65535:
		return fielderr.At(fmt.Errorf("%d is not between 1 and 65535", s.Port), "port")
	case s.TLS != implicit && s.TLS != startTLS && s.TLS != noTLS:
		return fielderr.At(fmt.Errorf("%.40q is not a kind of TLS: use implicit, starttls or none", s.TLS), "tls")
	case s.PasswordFile != "" && s.PasswordEnv != "":
		return fielderr.At(errors.New("give password_file or password_env, not both"), "password_env")
	case s.TokenFile != "" && s.PasswordFile+s.PasswordEnv != "":
		return fielderr.At(errors.New("give a token or a password, not both"), "token_file")
	case hasPassword != (s.Username != ""):
		return fielderr.At(errors.New("goes together with password_file, password_env or token_file: give both or neither"), "username")
	case hasPassword && s.TLS == noTLS && s.Host != "localhost" && !ip.IsLoopback():
		return fielderr.At(errors.New("none would show the password to the network: use implicit or starttls"), "tls")
	}
	return nil
}

// Conn is a connection to a mail server. It is closed when the context that was
// passed to Dial is done.
type Conn struct {
	net.Conn
	// StartTLS, if set, means that the connection is not yet encrypted. The caller
	// must upgrade it with STARTTLS, using this configuration.
	StartTLS *tls.Config
	// Password is the password or, if OAuth is set, the access token.
	Password string
	OAuth    *oauthtoken.File
	// Release closes the connection.
	Release func()
}

// Dial reads the password or the token and the CA file, if the server has them, and connects.
func (s Server) Dial(ctx context.Context, env watch.Env) (conn Conn, err error) {
	if s.TokenFile != "" {
		if conn.OAuth, err = oauthtoken.Read(env, s.TokenFile, "get a new token from your mail provider"); err != nil {
			return conn, err
		}
		token, err := conn.OAuth.Access(ctx)
		if err != nil {
			return conn, err
		}
		conn.Password = token.AccessToken
	} else if s.Username != "" {
		if conn.Password, err = env.Secret(s.PasswordFile, s.PasswordEnv); err != nil {
			return conn, err
		}
	}
	config := &tls.Config{ServerName: s.Host}
	if s.CAFile != "" {
		pem, err := env.ReadFile(s.CAFile)
		if err != nil {
			return conn, err
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM([]byte(pem)) {
			return conn, fmt.Errorf("%s holds no PEM certificate", env.Path(s.CAFile))
		}
	}
	dialer := &net.Dialer{Timeout: 30 * time.Second}
	dial := dialer.DialContext
	switch s.TLS {
	case implicit:
		dial = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext
	case startTLS:
		conn.StartTLS = config
	}
	raw, err := dial(ctx, "tcp", s.Address())
	if err != nil {
		return conn, s.Unreachable(err)
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	conn.Conn, conn.Release = raw, func() { stop(); _ = raw.Close() }
	return conn, nil
}

// Unreachable wraps a connection error with advice on which options to check.
func (s Server) Unreachable(err error) error {
	return fmt.Errorf("cannot reach %s with tls: %s; check host, port, tls and ca_file: %w", s.Address(), s.TLS, err)
}

// LoginRefused returns the error for a rejected login. It removes the password
// from the server's message, in case the server echoed it.
func (s Server) LoginRefused(conn Conn, err error) error {
	advice := "the password, which may have to be an app password"
	if conn.OAuth != nil {
		conn.OAuth.DiscardAccess()
		advice = "that the token allows this use of the mailbox"
	}
	return fmt.Errorf("%s refused the login of %s: check the username and %s (%s)",
		s.Address(), s.Username, advice, strings.ReplaceAll(err.Error(), conn.Password, "…"))
}

// XOAuth2 is the way of logging in with an access token that Google and Microsoft both take.
type XOAuth2 struct{ Username, Token string }

// Start implements the interface Client of package sasl.
func (x XOAuth2) Start() (mechanism string, response []byte, _ error) {
	return "XOAUTH2", fmt.Appendf(nil, "user=%s\x01auth=Bearer %s\x01\x01", x.Username, x.Token), nil
}

// Next acknowledges the description of an error, after which the server refuses the login.
func (XOAuth2) Next([]byte) ([]byte, error) { return []byte{}, nil }
