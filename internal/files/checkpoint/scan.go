package checkpoint

import (
	"context"
	"fmt"
	"io"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/files/ignore"
)

const permissionBits = 0o7777

// entry is what a scan finds at one path. If none of its fields has changed, neither has the
// content. The fields are exported so that the index can be encoded.
type entry struct {
	Path string
	Kind kind
	Mode uint32
	// Modified and Changed are the times of the content and of the inode, in Unix nanoseconds.
	Size, Modified, Changed int64
}

func (e *entry) version() version { return version{kind: e.Kind, mode: e.Mode} }

// read returns what a checkpoint stores for the entry. If the content cannot be read, the
// entry becomes one that is left out.
func (e *entry) read(root *os.Root) []byte {
	if e.version().hasContent() {
		content, err := readContent(root, e.Path, e.Kind)
		if err == nil {
			return content
		}
		e.Kind, e.Mode = unreadable, 0
	}
	if e.Kind == folder {
		return nil
	}
	return stamp(e.Size, e.Modified)
}

// stamp is all that a checkpoint holds of a path that it leaves out.
func stamp(size, modified int64) []byte { return fmt.Appendf(nil, "%d %d", size, modified) }

// readContent returns the content of a file, or the target of a link.
func readContent(root *os.Root, name string, k kind) ([]byte, error) {
	if k == link {
		target, err := root.Readlink(name)
		return []byte(target), err
	}
	opened, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	content, err := io.ReadAll(io.LimitReader(opened, MaxFileBytes+1))
	if len(content) > MaxFileBytes {
		return nil, syscall.EFBIG
	}
	return content, err
}

// scanner lists a folder. It opens each subfolder through its parent's descriptor, which is
// fast, and cannot be led elsewhere by a link. Most of the time goes into system calls, so
// subfolders are listed side by side.
type scanner struct {
	root *os.Root
	skip []unix.Stat_t
	// tracked holds the paths that are recorded even if they are ignored, with their folders.
	tracked map[string]bool
	listers *errgroup.Group

	mu sync.Mutex
	// found has the entries of each folder that has been listed. count and bytes are their totals.
	found [][]entry
	count int
	bytes int64
}

// scan returns the entries of a folder and of all that is below it, in no particular order.
func scan(ctx context.Context, root *os.Root, skip, tracked []string) ([]entry, error) {
	listers, ctx := errgroup.WithContext(ctx)
	listers.SetLimit(runtime.GOMAXPROCS(0))
	s := &scanner{root: root, tracked: map[string]bool{}, listers: listers}
	for _, name := range tracked {
		for _, needed := range append(parents(name), name) {
			s.tracked[needed] = true
		}
	}
	for _, name := range skip {
		if stat := new(unix.Stat_t); unix.Stat(name, stat) == nil {
			s.skip = append(s.skip, *stat)
		}
	}
	top, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	rules, _ := ignore.Above(root, ".")
	listers.Go(func() error { return s.list(ctx, top, ".", rules) })
	if err := listers.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(s.found...), nil
}

// list adds the contents of an open folder, and closes it.
func (s *scanner) list(ctx context.Context, dir *os.File, dirName string, rules ignore.Rules) error {
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	switch {
	case err != nil:
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case len(names) > maxEntries:
		return ErrTooLarge
	}
	if slices.Contains(names, ".gitignore") || slices.Contains(names, ".git") {
		rules = rules.With(s.root, dirName)
	}
	fd, entries := int(dir.Fd()), make([]entry, 0, len(names))
	for _, name := range names {
		var stat unix.Stat_t
		if unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil {
			continue // It has just been removed.
		}
		e := s.describe(path.Join(dirName, name), &stat, rules)
		if e.Kind == folder {
			if e, err = s.descend(ctx, fd, e, rules); err != nil {
				return err
			}
		}
		if e.Kind != "" {
			entries = append(entries, e)
		}
	}
	return s.add(entries)
}

// descend lists a subfolder of the folder that is open as parent, in another goroutine if one is
// free. It returns the subfolder's entry, which is one that is left out if it cannot be listed.
func (s *scanner) descend(ctx context.Context, parent int, e entry, rules ignore.Rules) (entry, error) {
	fd, ok := openSubfolder(parent, e)
	if !ok {
		return entry{Path: e.Path, Kind: unreadable}, nil
	}
	if s.tracked[e.Path] && rules.Ignores(e.Path, true) {
		rules = ignore.Everything()
	}
	list := func() error { return s.list(ctx, os.NewFile(uintptr(fd), e.Path), e.Path, rules) }
	if s.listers.TryGo(list) {
		return e, nil
	}
	return e, list()
}

func openSubfolder(parent int, e entry) (fd int, ok bool) {
	// The entries of a folder that lacks the search permission can be listed, but not examined.
	if e.Mode&0o111 != 0o111 && unix.Faccessat(parent, path.Base(e.Path), unix.X_OK, 0) != nil {
		return 0, false
	}
	fd, err := unix.Openat(parent, path.Base(e.Path), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	return fd, err == nil
}

// add adds the entries of one folder.
func (s *scanner) add(entries []entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.found, s.count = append(s.found, entries), s.count+len(entries)
	for _, e := range entries {
		if e.Kind == file {
			s.bytes += e.Size
		}
	}
	if s.count > maxEntries || s.bytes > maxTotalBytes {
		return ErrTooLarge
	}
	return nil
}

// describe returns the entry for a path. It has no kind if the path is a special file.
func (s *scanner) describe(name string, stat *unix.Stat_t, rules ignore.Rules) entry {
	e := entry{Path: name, Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()}
	mode, format := uint32(stat.Mode)&permissionBits, stat.Mode&unix.S_IFMT //nolint:unconvert // Mode has 16 bits on macOS.
	skipped := slices.ContainsFunc(s.skip, func(other unix.Stat_t) bool { return other.Ino == stat.Ino && other.Dev == stat.Dev })
	switch {
	case skipped || isGit(path.Base(name)):
		return entry{Path: name, Kind: private}
	case rules.Ignores(name, format == unix.S_IFDIR) && !s.tracked[name]:
		e.Kind = ignored
	case format == unix.S_IFDIR:
		return entry{Path: name, Kind: folder, Mode: mode}
	case format == unix.S_IFLNK:
		e.Kind = link
	case format == unix.S_IFREG && stat.Size > MaxFileBytes:
		e.Kind = large
	case format == unix.S_IFREG:
		e.Kind, e.Mode = file, mode
	}
	return e
}

func isGit(name string) bool { return strings.EqualFold(name, ".git") }

// Covers reports whether checkpoints would record a file or a folder at the given path, which is relative
// to the folder and has no links in it.
func (f Folder) Covers(name string) bool {
	root, err := os.OpenRoot(f.Path)
	if err != nil {
		return false
	}
	defer root.Close()
	info, err := root.Lstat(name)
	if err == nil && info.Size() > MaxFileBytes || slices.ContainsFunc(strings.Split(name, "/"), isGit) {
		return false
	}
	if rules, inIgnoredFolder := ignore.Above(root, name); !inIgnoredFolder && !rules.Ignores(name, err == nil && info.IsDir()) {
		return true
	}
	return slices.Contains(f.repository().loadIndex().Tracked.Paths, name)
}
