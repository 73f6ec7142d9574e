package localhost

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/belay/belay/internal/suspend"
)

const serverName = "localhost"

// Credential holds the secrets with which the host and its clients authenticate each
// other. It is stored in the home, so it stays the same across restarts.
//
// The client and the server present the same self-signed certificate. Anyone who can
// read its private key is treated as the home's owner.
type Credential struct {
	// Token authenticates clients that present no certificate, such as Temporal's own
	// CLI.
	Token string

	cert tls.Certificate
	pool *x509.CertPool
}

type storedCredential struct {
	Token string `json:"token"`
	Cert  []byte `json:"certificate"`
	Key   []byte `json:"key"`
}

// ClientTLS returns a client configuration that presents the home's certificate, and
// trusts only a server that presents the same one.
func (c *Credential) ClientTLS() *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS13,
		Certificates: []tls.Certificate{c.cert},
		RootCAs:      c.pool,
		ServerName:   serverName,
	}
}

// ServerTLS returns a configuration for one of the host's listeners. The only client
// certificate that it accepts is the home's own.
func (c *Credential) ServerTLS(clients tls.ClientAuthType) *tls.Config {
	return &tls.Config{
		MinVersion:   tls.VersionTLS12,
		Certificates: []tls.Certificate{c.cert},
		ClientCAs:    c.pool,
		ClientAuth:   clients,
	}
}

// loadCredential reads the credential of home, and creates it if it does not exist.
func loadCredential(home string) (*Credential, error) {
	path := filepath.Join(home, credentialFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = createCredential(path)
	}
	if err != nil {
		return nil, fmt.Errorf("load the local host's credential: %w", err)
	}
	c, err := parseCredential(data)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged (%w): stop the local host and delete the file to get a new one", path, err)
	}
	return c, nil
}

func parseCredential(data []byte) (*Credential, error) {
	var stored storedCredential
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, err
	}
	if stored.Token == "" {
		return nil, errors.New("no token")
	}
	leaf, err := x509.ParseCertificate(stored.Cert)
	if err != nil {
		return nil, err
	}
	key, err := x509.ParseECPrivateKey(stored.Key)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	pool.AddCert(leaf)
	cert := tls.Certificate{Certificate: [][]byte{stored.Cert}, PrivateKey: key, Leaf: leaf}
	return &Credential{Token: stored.Token, cert: cert, pool: pool}, nil
}

func createCredential(path string) ([]byte, error) {
	defer suspend.Postpone()()
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()
	if data, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "Belay local host"},
		DNSNames:    []string{serverName},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		// The certificate is trusted because it is in the home, so it never needs to
		// expire, and a wrong clock must not make it invalid.
		NotBefore:   time.Unix(0, 0),
		NotAfter:    time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	stored := storedCredential{Token: rand.Text()}
	if stored.Cert, err = x509.CreateCertificate(rand.Reader, template, template, key.Public(), key); err != nil {
		return nil, err
	}
	if stored.Key, err = x509.MarshalECPrivateKey(key); err != nil {
		return nil, err
	}
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, err
	}
	return data, writeFile(path, data)
}

// exportCert writes the certificate where [Env] tells other programs to find it.
func (c *Credential) exportCert(home string) error {
	return writeFile(filepath.Join(home, certFile), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.cert.Leaf.Raw}))
}

// sign returns a digest of text that only a holder of token can make.
func sign(token, text string) string {
	mac := hmac.New(sha256.New, []byte(token))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
