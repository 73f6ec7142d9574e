package process

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Retention is how long a command's record is kept after it was last written.
const Retention = 7 * 24 * time.Hour

const pruneInterval = time.Hour

// Spool is a folder of records of commands. Any number of processes on one
// machine may share it.
type Spool struct{ Dir string }

// Marker returns a string that identifies this spool and the present time. Store it
// before starting a command, and give it to [Spool.HasRecordsSince] later.
func (s Spool) Marker() (string, error) {
	id, err := s.identity()
	return fmt.Sprintf("%s@%d", id, time.Now().Unix()), err
}

// HasRecordsSince reports whether this spool made the marker, and still has the
// record of every command that was started since. If not, [ErrNotStarted] proves
// nothing: the command may have run on another machine, or its record may have been
// removed.
func (s Spool) HasRecordsSince(marker string) bool {
	issuer, seconds, _ := strings.Cut(marker, "@")
	issued, err := strconv.ParseInt(seconds, 10, 64)
	if err != nil || time.Since(time.Unix(issued, 0)) >= Retention {
		return false
	}
	id, err := s.identity()
	return err == nil && id == issuer
}

// IsForeign reports whether another spool made the marker.
func (s Spool) IsForeign(marker string) bool {
	issuer, _, isMarker := strings.Cut(marker, "@")
	id, err := s.identity()
	return isMarker && err == nil && id != issuer
}

// identity returns the spool's random ID, and creates it at first use. It is stored
// as the target of a symbolic link, because creating a link is atomic.
func (s Spool) identity() (string, error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return "", err
	}
	link := filepath.Join(s.Dir, ".id")
	// A library for UUIDs would import packages that delay the start of each supervisor.
	if err := os.Symlink(fmt.Sprintf("%016x%016x", rand.Uint64(), rand.Uint64()), link); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", err
	}
	return os.Readlink(link)
}

// pruneIfDue removes old records. What it cannot remove is left for next time.
func (s Spool) pruneIfDue() {
	stamp := filepath.Join(s.Dir, ".pruned")
	if youngerThan(stamp, pruneInterval) || os.WriteFile(stamp, []byte{'\n'}, 0o600) != nil {
		return
	}
	entries, _ := os.ReadDir(s.Dir)
	for _, entry := range entries {
		dir := filepath.Join(s.Dir, entry.Name())
		if !entry.IsDir() || youngerThan(dir, Retention) || youngerThan(filepath.Join(dir, stateFile), Retention) {
			continue
		}
		r, err := s.open(entry.Name())
		if err != nil {
			continue
		}
		if idle, _ := r.tryLock(); idle {
			_ = os.RemoveAll(dir)
		}
		r.close()
	}
}

func youngerThan(path string, age time.Duration) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()) < age
}
