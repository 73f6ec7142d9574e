// Package host finds, starts and stops the local host, and holds the host's own
// side of that protocol. It does not link the Temporal server; package local
// does.
//
// The two sides meet in the home folder. File locks, which the kernel drops
// when a process dies, say who is alive; a pid is only ever informative.
package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// The files of a home.
const (
	ownerLock = "host.lock"  // held by the host for its whole life
	readyLock = "ready.lock" // held by the host while it answers
	startLock = "start.lock" // held by a client that starts or stops the host

	stateFile      = "host.json"
	stoppedFile    = "stopped" // exists if the last host was stopped on purpose
	credentialFile = "credential.json"
	certFile       = "cert.pem"
	logFile        = "host.log"
)

// Home returns the absolute path of the local host's folder, made private as by
// [Prepare]: BELAY_HOME, or else "belay" in the user's state directory.
func Home() (string, error) {
	if dir := os.Getenv("BELAY_HOME"); dir != "" {
		return Prepare(dir)
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return Prepare(filepath.Join(dir, "belay"))
	}
	dir, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no folder for Belay's state (%w): set BELAY_HOME", err)
	}
	return Prepare(filepath.Join(dir, ".local", "state", "belay"))
}

// Prepare creates dir if need be, closes it to other users and returns its
// absolute path. It refuses a folder that is shared or is someone else's.
func Prepare(dir string) (string, error) {
	home, err := filepath.Abs(dir)
	if err == nil {
		err = makePrivate(home)
	}
	if err != nil {
		return "", fmt.Errorf("cannot keep Belay's state in %q (%w): set BELAY_HOME to a folder of your own", dir, err)
	}
	return home, nil
}

func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Stat(dir)
	switch {
	case err != nil:
		return err
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return errors.New("it belongs to another user")
	case info.Mode()&fs.ModeSticky != 0:
		return errors.New("it is shared with other users")
	case info.Mode().Perm()&0o077 != 0:
		return os.Chmod(dir, 0o700)
	}
	return nil
}

// StorePath returns the path of Belay's own SQLite store in home.
func StorePath(home string) string { return filepath.Join(home, "belay.db") }

// LogPath returns the path of the background host's log in home.
func LogPath(home string) string { return filepath.Join(home, logFile) }

// writeFile replaces a file in one step, with one that only its owner can read.
func writeFile(path string, data []byte) error {
	f, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
