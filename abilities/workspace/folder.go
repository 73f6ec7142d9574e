package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/foldname"
)

const (
	maxPathBytes = 4096
	maxLinks     = 40
)

// folder is the location of a workspace. It holds nothing open between tool calls; each
// call opens its own [view].
type folder struct {
	path   string
	hidden []string // These paths are absolute.
	// home is the home folder of the run's user.
	home  string
	memos harness.Memos
}

// absolutePaths makes the paths of [Workspace.Writable] or [Workspace.Hidden] absolute.
func absolutePaths(workspace string, paths []string) (expanded []string) {
	home, _ := os.UserHomeDir()
	for _, p := range paths {
		if rest, ok := strings.CutPrefix(p, "~/"); ok {
			p = filepath.Join(home, rest)
		} else if !filepath.IsAbs(p) {
			p = filepath.Join(workspace, p)
		}
		expanded = append(expanded, filepath.Clean(p))
	}
	return expanded
}

// view is a workspace that has been opened for one tool call.
//
// A path from the model is used in two steps. [view.resolve] first turns it into a
// canonical path: one that is relative to the workspace and contains no symbolic link
// and no "..". Approval policies judge that path. [view.openDir] and [view.openFile]
// then open the canonical path without following links, so a link that is created
// between the two steps cannot redirect the call.
type view struct {
	root *os.Root
	// prefixes holds the workspace's absolute path as it was given, followed by the
	// same path with its links resolved.
	prefixes []string
	// hidden identifies the hidden files that exist, so that reaching one by another
	// name does not reveal it. hiddenPaths also covers those that do not exist yet.
	hidden      []fs.FileInfo
	hiddenPaths []string
	// hiddenMissing holds the folded paths of those that do not exist, so that no tool
	// creates one under another spelling.
	hiddenMissing []string
}

// open opens the workspace and returns the canonical path of name. The caller must
// close the view.
func (f folder) open(name string) (*view, string, error) {
	root, err := os.OpenRoot(f.path)
	if err != nil {
		return nil, "", noWorkspace(err)
	}
	v := &view{root: root, prefixes: []string{f.path}, hiddenPaths: f.hidden}
	if resolved, err := filepath.EvalSymlinks(f.path); err == nil {
		v.prefixes = append(v.prefixes, resolved)
	}
	for _, p := range f.hidden {
		if info, err := os.Stat(p); err == nil {
			v.hidden = append(v.hidden, info)
		} else {
			v.hiddenMissing = append(v.hiddenMissing, foldname.Fold(p))
		}
	}
	canonical, err := v.resolve(name)
	if err != nil {
		v.close()
		return nil, "", err
	}
	return v, canonical, nil
}

func (v *view) close() { _ = v.root.Close() }

// noWorkspace reports that the workspace cannot be opened. The failure ends the run.
func noWorkspace(err error) *harness.Failure {
	failure := fail("no_workspace", "", "the workspace cannot be opened: %v", err)
	failure.Fatal = true
	return failure
}

// inspectPath describes a call that reads one path, so that approval policies can judge
// it.
func (f folder) inspectPath(_ context.Context, name string) (harness.Intent, error) {
	v, canonical, err := f.open(name)
	if err != nil {
		return harness.Intent{}, err
	}
	v.close()
	return harness.Intent{Summary: canonical, Reach: approvals.Reach{Paths: []string{canonical}}}, nil
}

// resolve returns the canonical path of name. It fails if name leads outside the
// workspace or through a hidden path. The last parts of the path need not exist.
func (v *view) resolve(name string) (string, error) {
	if len(name) > maxPathBytes || strings.ContainsRune(name, 0) {
		return "", fail("invalid_path", "Give a path such as src/main.go.", "%q is not a path", clip.Line(name, 80))
	}
	outside := fail("outside_workspace", "Use a path inside the workspace, relative to its top.",
		"%s leads outside the workspace", name)
	rest, inside := v.relative(name)
	if !inside {
		return "", outside
	}
	resolved, links := ".", 0
	for rest != "" {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if part == ".." && resolved == "." {
			return "", outside
		}
		next := path.Join(resolved, part)
		info, err := v.root.Lstat(next)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", fileFailure(name, err)
		}
		if v.hides(next, info) {
			return "", fail("hidden", "Work with other files.", "%s is hidden from tools", name)
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			resolved = next
			continue
		}
		links++
		if links > maxLinks {
			return "", fileFailure(name, syscall.ELOOP)
		}
		target, err := v.root.Readlink(next)
		if err != nil {
			return "", fileFailure(name, err)
		}
		if path.IsAbs(target) {
			resolved = "."
		}
		if target, inside = v.relative(target); !inside {
			return "", outside
		}
		rest = target + "/" + rest
	}
	return resolved, nil
}

// relative makes an absolute path relative to the workspace, and reports whether the
// path starts inside it. A relative path is returned unchanged, and counts as inside
// unless it starts at the user's home ("~").
func (v *view) relative(name string) (rest string, inside bool) {
	if !path.IsAbs(name) {
		return name, name != "~" && !strings.HasPrefix(name, "~/")
	}
	for _, prefix := range v.prefixes {
		if rest, ok := strings.CutPrefix(name+"/", strings.TrimSuffix(prefix, "/")+"/"); ok {
			return rest, true
		}
	}
	return "", false
}

// hides reports whether a path is hidden from the tools. info is nil if the path does
// not exist.
func (v *view) hides(canonical string, info fs.FileInfo) bool {
	absolute := filepath.Join(v.prefixes[0], canonical)
	return slices.Contains(v.hiddenPaths, absolute) ||
		info == nil && slices.Contains(v.hiddenMissing, foldname.Fold(absolute)) ||
		info != nil && slices.ContainsFunc(v.hidden, func(hidden fs.FileInfo) bool { return os.SameFile(hidden, info) })
}

var errMoved = errors.New("it was replaced while it was being opened")

// openDir opens the folder at a canonical path, and creates missing folders if create
// is set. It opens one folder at a time and refuses links. [os.Root] alone would keep
// the path inside the workspace, but would follow a newly created link to a hidden or
// protected part of it.
func (v *view) openDir(canonical string, create bool) (*os.Root, error) {
	dir, err := v.root.OpenRoot(".")
	for part := range strings.SplitSeq(canonical, "/") {
		if err != nil {
			break
		}
		parent := dir
		if create && parent.Mkdir(part, 0o777) == nil {
			err = syncDir(parent)
		}
		if err == nil {
			dir, err = openSubdir(parent, part)
		}
		_ = parent.Close()
	}
	return dir, err
}

// openSubdir opens the named folder in parent. It fails if name is a link.
func openSubdir(parent *os.Root, name string) (*os.Root, error) {
	entry, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	if !entry.IsDir() {
		return nil, syscall.ENOTDIR
	}
	dir, err := parent.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(entry, opened) {
		_ = dir.Close()
		return nil, errMoved
	}
	return dir, nil
}

func (v *view) openFile(canonical string) (*os.File, fs.FileInfo, error) {
	dir, err := v.openDir(path.Dir(canonical), false)
	if err != nil {
		return nil, nil, err
	}
	defer dir.Close()
	return openRegular(dir, path.Base(canonical))
}

var errSpecial = errors.New("it is a pipe, a socket or a device")

// openRegular opens a regular file in dir for reading. It refuses links and special
// files, and does not block even if the file is swapped for a pipe.
func openRegular(dir *os.Root, name string) (*os.File, fs.FileInfo, error) {
	// Another program may replace the file between Lstat and OpenFile, as editors do
	// when they save. In that case, try again.
	for range 10 {
		entry, err := dir.Lstat(name)
		switch {
		case err != nil:
			return nil, nil, err
		case entry.IsDir():
			return nil, nil, syscall.EISDIR
		case !entry.Mode().IsRegular():
			return nil, nil, errSpecial
		}
		file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return nil, nil, err
		}
		if info, err := file.Stat(); err == nil && os.SameFile(entry, info) {
			return file, info, nil
		}
		_ = file.Close()
	}
	return nil, nil, errMoved
}

func syncDir(dir *os.Root) error {
	file, err := dir.Open(".")
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}

// fileFailure turns a file system error into a failure that tells the model what to do.
// It returns cancellations and existing failures unchanged.
func fileFailure(name string, err error) error {
	var failure *harness.Failure
	var pathErr *fs.PathError
	switch {
	case errors.As(err, &failure), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, fs.ErrNotExist):
		return fail("not_found", fmt.Sprintf("Look for it with list_files and the glob %q.", path.Base(name)), "%s does not exist", name)
	case errors.Is(err, syscall.EISDIR):
		return fail("not_a_file", "Name a file in it; list_files shows them.", "%s is a folder", name)
	case errors.Is(err, errSpecial):
		return fail("not_a_file", "Work with ordinary files.", "%s is a pipe, a socket or a device", name)
	case errors.Is(err, syscall.ENOTDIR):
		return fail("not_a_folder", "Check the path with list_files.", "part of %s is a file, not a folder", name)
	case errors.Is(err, fs.ErrPermission):
		return fail("permission_denied", "Work with other files, or tell the user.", "the system denies access to %s", name)
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		// The file is unchanged, so the run can pause and try the call again.
		return errors.Join(harness.ErrUnavailable,
			fail("disk_full", "Tell the user.", "the workspace's disk is full, so %s was not written: free some space on that disk", name))
	case errors.As(err, &pathErr):
		err = pathErr.Err
	}
	return fail("file_error", "Check the path and try again, or tell the user.", "%s: %v", name, err)
}
