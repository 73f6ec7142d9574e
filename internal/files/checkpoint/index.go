package checkpoint

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/belay/belay/internal/exec/git"
)

const indexFile = "belay-index"

// index is the latest checkpoint that differed from the one before, with the entries that
// its scan found.
type index struct {
	Checkpoint
	Entries []entry
	Tracked tracked
}

// tracked lists the files that the user's repository tracks, although its rules would ignore them.
// Git does not ignore such files, so checkpoints do not either.
type tracked struct {
	Paths []string
	// IndexTime is when the repository's own index had last changed, in Unix nanoseconds.
	IndexTime int64
}

// current returns the list for the folder as it is now.
func (t tracked) current(ctx context.Context, folderPath string) tracked {
	r, found := git.Find(folderPath)
	if !found {
		return tracked{}
	}
	info, err := os.Stat(filepath.Join(r.Dir, "index"))
	if err != nil || info.ModTime().UnixNano() == t.IndexTime {
		return t
	}
	paths, err := r.TrackedDespiteRules(ctx, folderPath)
	if err != nil {
		return t // Any other such file is left out, and reported if it changes.
	}
	return tracked{paths, info.ModTime().UnixNano()}
}

// loadIndex returns the zero index if there is none that can be read. Every file is then read again.
func (r repository) loadIndex() (x index) {
	opened, err := os.Open(r.path(indexFile))
	if err != nil {
		return index{}
	}
	defer opened.Close()
	if gob.NewDecoder(bufio.NewReader(opened)).Decode(&x) != nil {
		return index{}
	}
	return x
}

func (r repository) saveIndex(x index) error {
	temp, err := os.Create(r.path(indexFile + ".tmp"))
	if err != nil {
		return err
	}
	if err := errors.Join(gob.NewEncoder(temp).Encode(x), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), r.path(indexFile))
}

// compare returns the index's entries that no longer hold, and those of a new scan that must
// be stored.
func (x index) compare(scanned []entry) (outdated, fresh []*entry) {
	known := make(map[string]*entry, len(x.Entries))
	for i := range x.Entries {
		known[x.Entries[i].Path] = &x.Entries[i]
	}
	for i := range scanned {
		now := &scanned[i]
		if old := known[now.Path]; old != nil && *old == *now && !x.tooRecent(old) {
			delete(known, now.Path)
		} else {
			fresh = append(fresh, now)
		}
	}
	for _, old := range known {
		outdated = append(outdated, old)
	}
	return outdated, fresh
}

// tooRecent reports whether a file was changed so shortly before the index's scan that a later
// change could have got the same times. Some file systems count only whole seconds.
func (x index) tooRecent(e *entry) bool {
	tick := 20 * time.Millisecond
	if e.Changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return e.version().hasContent() && e.Changed > x.Time-int64(tick)
}
