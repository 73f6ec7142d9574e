// Package mailtest runs real mail servers, and a webhook receiver, on loopback
// for the length of a test.
package mailtest

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/watch"
)

// The one account on each server.
const (
	Username = "me@example.com"
	Password = "correct horse battery"
)

// account writes the password, a certificate for 127.0.0.1 and its key to dir. It
// returns the client options that name the password and the certificate.
func account(t testing.TB, dir string) (options watch.MailServer, keyFile string, config *tls.Config) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	certificate := donor.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	require.NoError(t, err)
	options = watch.MailServer{Host: "127.0.0.1", Username: Username, PasswordFile: write(t, dir, "password", Password+"\n"),
		CAFile: write(t, dir, "cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})))}
	keyFile = write(t, dir, "key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	return options, keyFile, &tls.Config{Certificates: []tls.Certificate{certificate}}
}

func write(t testing.TB, dir, name, text string) string {
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

func listen(t testing.TB) (net.Listener, int) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	return listener, listener.Addr().(*net.TCPAddr).Port
}
