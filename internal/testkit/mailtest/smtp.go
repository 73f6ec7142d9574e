package mailtest

import (
	"crypto/tls"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/belay/belay/watch"
)

// SMTP is a mail server that requires a login, and accepts mail only for example.com.
type SMTP struct {
	watch.MailServer

	mu       sync.Mutex
	messages []string
	script   []int
}

// LoseReply is a step of [SMTP.Script]. The server accepts a message and then drops
// the connection without replying.
const LoseReply = -1

// NewSMTP starts a server with a kind of TLS: implicit, starttls or none.
func NewSMTP(t testing.TB, kind string) *SMTP {
	options, _, config := account(t, t.TempDir())
	listener, port := listen(t)
	options.Port, options.TLS = port, kind
	s := &SMTP{MailServer: options}
	server := smtp.NewServer(smtp.BackendFunc(func(conn *smtp.Conn) (smtp.Session, error) {
		if conn.Hostname() == "localhost" { // Google's relay refuses this name.
			return nil, &smtp.SMTPError{Code: 421, Message: "try again later"}
		}
		return &session{server: s, conn: conn}, nil
	}))
	switch kind {
	case "implicit":
		listener = tls.NewListener(listener, config)
	case "starttls":
		server.TLSConfig = config
	default:
		server.AllowInsecureAuth = true
	}
	go server.Serve(listener) //nolint:errcheck // It ends with Close.
	t.Cleanup(func() { _ = server.Close() })
	return s
}

// Script sets the codes with which the next messages are refused.
func (s *SMTP) Script(codes ...int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = codes
}

// Messages returns the messages that the server has accepted.
func (s *SMTP) Messages() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.messages)
}

type session struct {
	server   *SMTP
	conn     *smtp.Conn
	loggedIn bool
}

func (*session) Reset()                   {}
func (*session) Logout() error            { return nil }
func (*session) AuthMechanisms() []string { return []string{sasl.Plain} }

func (s *session) Auth(string) (sasl.Server, error) {
	return sasl.NewPlainServer(func(_, username, password string) error {
		s.loggedIn = username == Username && password == Password
		if !s.loggedIn {
			return &smtp.SMTPError{Code: 535, Message: "bad password " + password}
		}
		return nil
	}), nil
}

func (s *session) Mail(string, *smtp.MailOptions) error {
	if !s.loggedIn {
		return smtp.ErrAuthRequired
	}
	return nil
}

func (*session) Rcpt(to string, _ *smtp.RcptOptions) error {
	if !strings.HasSuffix(to, "@example.com") {
		return &smtp.SMTPError{Code: 550, Message: "no such user"}
	}
	return nil
}

func (s *session) Data(r io.Reader) error {
	message, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	s.server.mu.Lock()
	defer s.server.mu.Unlock()
	code := next(&s.server.script)
	if code > 0 {
		return &smtp.SMTPError{Code: code, Message: "not now"}
	}
	s.server.messages = append(s.server.messages, string(message))
	if code == LoseReply {
		return s.conn.Conn().Close()
	}
	return nil
}

func next(script *[]int) (code int) {
	if len(*script) > 0 {
		code, *script = (*script)[0], (*script)[1:]
	}
	return code
}
