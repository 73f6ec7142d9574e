package localhost

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/providers/keyring"
)

// A Claim is a process's exclusive right to be the host of a home. After [NewClaim],
// the host calls these methods in order:
//
//  1. [Claim.PublishAddresses], when it knows its ports.
//  2. [Claim.Ready], when it can accept clients.
//  3. [Claim.BeginShutdown], before it stops its worker and server.
//  4. [Claim.Release], when they have stopped.
type Claim struct {
	Credential *Credential
	Gate       *Gate
	// Previous is the state of the home's last host, if there was one.
	Previous State

	home         string
	owner, ready *flock.Flock
	stopControl  func()
	record       record
	ring         keyring.Ring
}

// NewClaim locks home and opens the control port. It fails if another host holds the
// lock. If background is set, clients may replace or kill this host.
func NewClaim(ctx context.Context, home string, background bool) (_ *Claim, err error) {
	c := &Claim{
		Gate:  newGate(),
		home:  home,
		owner: flock.New(filepath.Join(home, ownerLock)),
		ready: flock.New(filepath.Join(home, readyLock)),
	}
	// Retry for a second. A client holds the lock briefly when it checks for a host,
	// and a host that was just killed may not have released it yet.
	brief, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if _, err := c.owner.TryLockContext(brief, pollInterval); err != nil {
		if ctx.Err() == nil && brief.Err() != nil {
			return nil, fmt.Errorf(`a local host is already running for %s: run "belay stop" first, or set another BELAY_HOME`, home)
		}
		return nil, fmt.Errorf("lock %s: %w", home, err)
	}
	defer func() {
		if err != nil {
			c.Release()
		}
	}()

	if previous, err := readRecord(home); err == nil {
		c.Previous = previous.State
	}
	c.record.State = State{
		PID:             os.Getpid(),
		TemporalAddress: c.Previous.TemporalAddress, // kept for the next host in case this start fails
		UIURL:           c.Previous.UIURL,
		Home:            home,
		StartedAt:       time.Now().UTC().Truncate(time.Second),
		Background:      background,
	}
	if err := c.save(); err != nil {
		return nil, err
	}
	if err := clearStopped(home); err != nil {
		return nil, err
	}
	if c.Credential, err = loadCredential(home); err != nil {
		return nil, err
	}
	if err := c.Credential.exportCert(home); err != nil {
		return nil, err
	}
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	settings, _ := readSettings(home) // The worker reports a mistake in the file.
	if c.record.Fingerprint, err = takeFingerprint(c.Credential.Token, settings, binary); err != nil {
		return nil, err
	}
	c.record.Environment, c.record.HoldsKeys = hashEnvironment(c.Credential.Token, os.Environ()), true
	rings.Store(home, &c.ring)
	return c, c.serveControl()
}

// BinaryChecksum identifies the program that holds the claim.
func (c *Claim) BinaryChecksum() string { return c.record.Fingerprint[binaryName] }

func (c *Claim) serveControl() error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("open the control port: %w", err)
	}
	c.record.ControlAddress = listener.Addr().String()
	guarded := tls.NewListener(listener, c.Credential.ServerTLS(tls.RequireAndVerifyClientCert))
	// Log nothing, because other programs may connect and fail the handshake.
	c.stopControl = httpserver.Start(&http.Server{Handler: c.controlHandler()}, guarded, 0, zap.NewNop())
	return nil
}

// PublishAddresses saves the host's addresses in host.json and returns its state. After
// this, clients made with [ClientOptions] can connect, but [Find] does not report the
// host until [Claim.Ready] is called.
func (c *Claim) PublishAddresses(temporalAddress, uiURL string) (State, error) {
	c.record.TemporalAddress, c.record.UIURL, c.record.Token = temporalAddress, uiURL, c.Credential.Token
	return c.record.State, c.save()
}

func (c *Claim) save() error {
	data, err := json.MarshalIndent(c.record, "", "  ")
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(c.home, stateFile), data)
}

// Ready makes [Find] report the host.
func (c *Claim) Ready() error { return c.ready.Lock() }

// Lost reports whether the home has been deleted or replaced while the host was
// running. No client can find or stop such a host, so it must stop itself.
func (c *Claim) Lost() bool { return isLost(c.owner) }

// isLost reports whether the file of a held lock has been deleted or replaced.
func isLost(lock *flock.Flock) bool {
	locked, err := lock.Stat()
	if err != nil {
		return false
	}
	current, err := os.Stat(lock.Path())
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(locked, current)
}

// BeginShutdown shuts the gate and makes [Find] stop reporting the host. If the gate of
// a ready host was still open, the host's own program decided to stop, as it does on
// SIGTERM. That is recorded as a deliberate stop, so that [Revive] does not restart the
// host. Under a service it is not recorded, because the end of a login session sends
// SIGTERM to a host that was started in that session.
func (c *Claim) BeginShutdown() error {
	var err error
	if c.Gate.Shut() && c.ready.Locked() && !HasService(c.home) {
		err = markStopped(c.home)
	}
	return errors.Join(err, c.ready.Close())
}

// Release closes the control port and unlocks the home, so that another host can start.
func (c *Claim) Release() {
	rings.CompareAndDelete(c.home, &c.ring)
	if c.stopControl != nil {
		c.stopControl()
	}
	_ = c.ready.Close()
	_ = c.owner.Close()
}

func markStopped(home string) error {
	return os.WriteFile(filepath.Join(home, stoppedFile), nil, 0o600)
}

func clearStopped(home string) error {
	if err := os.Remove(filepath.Join(home, stoppedFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
