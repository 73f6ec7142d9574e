package smtp

import (
	"crypto/tls"
	"io"
	"net"
	"net/textproto"
	"os"
	"strings"

	"github.com/emersion/go-smtp"

	"github.com/belay/belay/watch/internal/mailio"
)

// greet introduces this machine by its name, and upgrades the connection to TLS if it must.
//
// The library's own STARTTLS always says "EHLO localhost" first, which Google's relay refuses.
func greet(conn mailio.Conn) (*smtp.Client, error) {
	name, stream := machineName(conn), conn.Conn
	if conn.StartTLS != nil {
		plain := textproto.NewConn(conn)
		_, _, err := plain.ReadResponse(220)
		for _, command := range []string{"EHLO " + name, "STARTTLS"} {
			if err == nil {
				err = plain.PrintfLine("%s", command)
			}
			if err == nil {
				_, _, err = plain.ReadResponse(2)
			}
		}
		if err != nil {
			return nil, err
		}
		// The library expects a greeting, and the server sends no second one.
		secure := tls.Client(conn, conn.StartTLS)
		stream = readingFrom{secure, io.MultiReader(strings.NewReader("220 Ready\r\n"), secure)}
	}
	client := smtp.NewClient(stream)
	return client, client.Hello(name)
}

type readingFrom struct {
	net.Conn
	reader io.Reader
}

func (c readingFrom) Read(p []byte) (int, error) { return c.reader.Read(p) }

// machineName returns this machine's name or, if it has none, its address in the form that SMTP takes.
func machineName(conn net.Conn) string {
	if name, err := os.Hostname(); err == nil && name != "" && !strings.HasPrefix(name, "localhost") && !strings.Contains(name, " ") {
		return name
	}
	address, _, _ := net.SplitHostPort(conn.LocalAddr().String())
	if strings.Contains(address, ":") {
		return "[IPv6:" + address + "]"
	}
	return "[" + address + "]"
}
