// Package localhost finds, starts and stops the local host: the process that runs Temporal
// and a worker on one machine. It has both sides of that protocol. Clients start with
// [Ensure], and the host starts with [NewClaim]. The Temporal server itself is in
// package local, so that clients do not have to link it.
//
// The two sides coordinate through files in the host's folder, called its home. Four
// file locks show the state of the host. The kernel releases a lock when its process
// dies, so unlike a saved process ID, a lock is never out of date:
//
//   - The host holds host.lock for its whole life, so a home has at most one host.
//   - The host holds ready.lock while it accepts clients. If only host.lock is held,
//     the host is starting or stopping.
//   - A client holds start.lock while it starts or stops the host, so that clients take
//     turns. The holder may be suspended, so the others wait for it only briefly.
//   - The system service, if there is one, holds service.lock while it runs [Keep].
package localhost

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// These are the names of the files in a home. The package comment explains the locks.
const (
	ownerLock   = "host.lock"
	readyLock   = "ready.lock"
	startLock   = "start.lock"
	serviceLock = "service.lock"

	stateFile      = "host.json"
	stoppedFile    = "stopped" // exists if the last host was stopped on purpose
	credentialFile = "credential.json"
	certFile       = "cert.pem"
	logFile        = "host.log"
)

// maxHomeLength is the most bytes that the path of a home may have. SQLite takes paths
// of up to 512 bytes, which must also hold the name of a database and of its journal.
const maxHomeLength = 470

// Home returns the absolute path of the local host's folder, after passing it to
// [Prepare]. The folder is BELAY_HOME or, if that is not set, "belay" in the user's
// state directory.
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

// Prepare creates dir if necessary, makes it inaccessible to other users, and returns
// its absolute path. It refuses a shared folder, such as /tmp, a folder that belongs to
// another user, and a path that is too long for SQLite.
func Prepare(dir string) (string, error) {
	home, err := filepath.Abs(dir)
	if length := len(resolveLinks(home)); length > maxHomeLength {
		return "", fmt.Errorf("the path of Belay's folder is too long for SQLite (%d bytes with links followed, and the limit is %d): "+
			"set BELAY_HOME to a shorter path than %q", length, maxHomeLength, dir)
	}
	if err == nil {
		err = makePrivate(home)
	}
	if err != nil {
		return "", fmt.Errorf("cannot keep Belay's state in %q (%w): set BELAY_HOME to a folder of your own", dir, err)
	}
	return home, nil
}

// resolveLinks follows the symbolic links in an absolute path, as SQLite does. The end
// of the path need not exist.
func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(resolveLinks(parent), filepath.Base(path))
	}
	return path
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

// writeFile atomically creates or replaces a file. Only its owner can read the new
// file.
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
