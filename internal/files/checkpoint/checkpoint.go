// Package checkpoint records the state of a folder, says what changed between two states,
// and reverts such changes.
//
// A checkpoint is a tree in a git repository of Belay's own, which lies outside the folder.
// The user's repository, if there is one, is never written to. Belay lists the files itself
// and gives git only their bytes, because "git add" would leave out nested repositories and
// empty folders, lose most of a file's mode, and run the repository's filters.
//
// The tree has one subtree for each kind of entry and mode, such as "file-644" or
// "folder-755"; see [version.location]. A difference between two trees therefore says all
// that changed, including a mode.
//
// # Invariants
//
//  1. Every path in the folder is either recorded, or left out, or inside a folder that is
//     left out. Pipes, sockets and devices are the exception, and are never touched. So a
//     file that merely stops being ignored cannot look new, and be deleted by an undo.
//  2. A path that is left out, before a change or after it, is never written or deleted.
//  3. Checkpoints of one folder are taken under a lock, and their times increase.
//  4. A checkpoint is on disk before [Folder.Take] returns, and stays there until [Sweep] is
//     told that its owner is gone.
//
// To make a checkpoint cheap, an index keeps each file's size and times from the last one,
// and only the files that differ are read.
package checkpoint

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/belay/belay/internal/exec/git"
)

const (
	// MaxFileBytes is the size above which a file is left out.
	MaxFileBytes = 16 << 20
	// A folder with more than this has no checkpoints. It is probably a home folder.
	maxEntries    = 200_000
	maxTotalBytes = 2 << 30

	lockPoll = 5 * time.Millisecond
)

// ErrTooLarge means that a folder has too much in it to be recorded.
var ErrTooLarge = fmt.Errorf("the workspace has over %d files, or over %d GiB, that are not ignored", maxEntries, maxTotalBytes>>30)

// Checkpoint is the state of a folder at one time. The zero value is no checkpoint.
type Checkpoint struct {
	Tree string `json:"tree"`
	// Time is in Unix nanoseconds.
	Time int64 `json:"time"`
}

// Span is a period in which every change to the folder is taken to be a run's.
type Span struct {
	Before Checkpoint `json:"before"`
	After  Checkpoint `json:"after,omitzero"`
}

// Folder is a folder whose state can be recorded. Any number of processes may use it at once.
type Folder struct {
	// Path is the folder's absolute path.
	Path string
	// Storage is the folder that holds the repositories of all such folders.
	Storage string
	// Skip lists folders that are left out without being looked at, such as one with credentials.
	Skip []string
	// Owner names whoever needs the checkpoints that are taken; see [Sweep].
	Owner string
}

func (f Folder) repository() repository { return repository(filepath.Join(f.Storage, digest(f.Path))) }

func digest(name string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(name)))[:24] }

// Take records the folder's present state.
func (f Folder) Take(ctx context.Context) (Checkpoint, error) {
	unlock, err := f.repository().lock(ctx)
	if err != nil {
		return Checkpoint{}, err
	}
	defer unlock()
	return f.take(ctx)
}

func (f Folder) take(ctx context.Context) (Checkpoint, error) {
	r := f.repository()
	root, err := os.OpenRoot(f.Path)
	if err != nil {
		return Checkpoint{}, err
	}
	defer root.Close()
	last, now := r.loadIndex(), time.Now()
	tracked := last.Tracked.current(ctx, f.Path)
	entries, err := scan(ctx, root, append(slices.Clip(f.Skip), f.Storage), tracked.Paths)
	if err != nil {
		return Checkpoint{}, err
	}
	if err := r.create(ctx); err != nil {
		return Checkpoint{}, err
	}

	next := index{Checkpoint: Checkpoint{Tree: last.Tree, Time: max(now.UnixNano(), last.Time+1)}, Entries: entries, Tracked: tracked}
	if outdated, fresh := last.compare(entries); len(outdated)+len(fresh) > 0 || last.Tree == "" || tracked.IndexTime != last.Tracked.IndexTime {
		next.Tree, err = r.writeTree(ctx, last.Tree, func(w *treeWriter) {
			for _, entry := range outdated {
				w.remove(entry.version().location(entry.Path))
			}
			for _, entry := range fresh {
				content := entry.read(root) // This can change the entry's kind.
				w.putContent(entry.version().location(entry.Path), content)
			}
		})
		if err == nil {
			err = r.saveIndex(next)
		}
	}
	if err != nil {
		return Checkpoint{}, err
	}
	return next.Checkpoint, r.keep(f.Owner, next.Tree)
}

// repository is the path of the git repository that holds the checkpoints of one folder.
type repository string

func (r repository) path(parts ...string) string {
	return filepath.Join(append([]string{string(r)}, parts...)...)
}

// git returns git for the repository, with none of the user's settings.
func (r repository) git() git.Program {
	return git.Program{Dir: string(r), Env: []string{
		"GIT_DIR=" + string(r), "HOME=" + string(r), "XDG_CONFIG_HOME=", "GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_DEFAULT_HASH=sha1", "GIT_DEFAULT_REF_FORMAT=files",
		"GIT_CONFIG_COUNT=4",
		"GIT_CONFIG_KEY_0=core.fsync", "GIT_CONFIG_VALUE_0=objects,pack-metadata",
		"GIT_CONFIG_KEY_1=core.compression", "GIT_CONFIG_VALUE_1=1",
		"GIT_CONFIG_KEY_2=core.ignoreCase", "GIT_CONFIG_VALUE_2=false",
		// On macOS, git's default method leaves what it has written in the drive's cache.
		"GIT_CONFIG_KEY_3=core.fsyncMethod", "GIT_CONFIG_VALUE_3=fsync",
	}}
}

// lock waits for the repository's lock. Repositories whose names start alike share a lock
// file, so that the number of these files is bounded and none has to be removed.
func (r repository) lock(ctx context.Context) (unlock func(), err error) {
	locks := filepath.Join(filepath.Dir(string(r)), locksFolder)
	if err := os.MkdirAll(locks, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(locks, filepath.Base(string(r))[:2]))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return nil, err
	}
	return func() { _ = lock.Close() }, nil
}

// create makes the repository unless it exists. The folder of owners is made last, so a
// repository without one was interrupted, and holds nothing.
func (r repository) create(ctx context.Context) error {
	if _, err := os.Stat(r.path(ownersFolder)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := errors.Join(os.RemoveAll(string(r)), os.Mkdir(string(r), 0o700)); err != nil {
		return err
	}
	if _, err := r.git().Output(ctx, "init", "--quiet", "--bare", "--template="); err != nil {
		return err
	}
	return os.Mkdir(r.path(ownersFolder), 0o700)
}

// joinSpans sorts spans by time, and joins those that overlap or have no change between them.
// Calls that run side by side see each other's changes, which must be counted only once.
func joinSpans(spans []Span) (joined []Span) {
	spans = slices.DeleteFunc(slices.Clone(spans), func(s Span) bool { return s.Before.Tree == "" || s.After.Tree == "" })
	slices.SortFunc(spans, func(a, b Span) int { return int(a.Before.Time - b.Before.Time) })
	for _, span := range spans {
		last := len(joined) - 1
		switch {
		case last < 0 || span.Before.Time > joined[last].After.Time && span.Before.Tree != joined[last].After.Tree:
			joined = append(joined, span)
		case span.After.Time > joined[last].After.Time:
			joined[last].After = span.After
		}
	}
	return joined
}

// parents returns the folders above a path, from the nearest outwards, without the top.
func parents(name string) (folders []string) {
	for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name, '/') {
		name = name[:end]
		folders = append(folders, name)
	}
	return folders
}
