package host

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// A Claim is a process's exclusive hold on a home, as its host. The host calls
// [Claim.Announce] when it knows its ports, [Claim.Ready] when it answers, and
// [Claim.Release] when it has stopped.
type Claim struct {
	Credential *Credential
	Gate       *Gate
	// Previous is the state of the home's last host, if there was one.
	Previous State

	home         string
	owner, ready *flock.Flock
	control      *http.Server
	record       record
}

// NewClaim takes home, or fails if another host has it. A background host is
// one that clients may replace or kill.
func NewClaim(ctx context.Context, home string, background bool) (_ *Claim, err error) {
	c := &Claim{
		Gate:  newGate(),
		home:  home,
		owner: flock.New(filepath.Join(home, ownerLock)),
		ready: flock.New(filepath.Join(home, readyLock)),
	}
	// Probes take the lock for an instant, and a killed host needs one to let go.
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
		TemporalAddress: c.Previous.TemporalAddress, // still preferred if this start fails
		UIURL:           c.Previous.UIURL,
		Home:            home,
		StartedAt:       time.Now().UTC().Truncate(time.Second),
		Background:      background,
	}
	if err := c.save(); err != nil {
		return nil, err
	}
	if err := os.Remove(filepath.Join(home, stoppedFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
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
	if c.record.Fingerprint, err = takeFingerprint(c.Credential.Token, os.Environ(), binary); err != nil {
		return nil, err
	}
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
	c.control = &http.Server{
		Handler:           c.controlHandler(),
		ReadHeaderTimeout: 10 * time.Second,
		ErrorLog:          log.New(io.Discard, "", 0), // strangers' handshakes
	}
	guarded := tls.NewListener(listener, c.Credential.ServerTLS(tls.RequireAndVerifyClientCert))
	go func() { _ = c.control.Serve(guarded) }() // until Release
	return nil
}

// Announce writes the state file and returns the state. From here clients made
// with [ClientOptions] reach the host, but [Find] does not yet report it.
func (c *Claim) Announce(temporalAddress, uiURL string) (State, error) {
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

// Lost reports whether the home was deleted or replaced under the host, which
// no client can then find or stop.
func (c *Claim) Lost() bool {
	locked, err := c.owner.Stat()
	if err != nil {
		return false
	}
	current, err := os.Stat(c.owner.Path())
	return errors.Is(err, fs.ErrNotExist) || err == nil && !os.SameFile(locked, current)
}

// Withdraw makes [Find] stop reporting the host. If nobody has asked the host
// to go, its own program has decided to, which counts as a stop for [Revive].
func (c *Claim) Withdraw() error {
	var err error
	if c.Gate.Shut() && c.ready.Locked() {
		err = markStopped(c.home)
	}
	return errors.Join(err, c.ready.Close())
}

// Release gives the home up to the next host.
func (c *Claim) Release() {
	if c.control != nil {
		_ = c.control.Close()
	}
	_ = c.ready.Close()
	_ = c.owner.Close()
}

func markStopped(home string) error {
	return os.WriteFile(filepath.Join(home, stoppedFile), nil, 0o600)
}
