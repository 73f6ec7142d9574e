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
	"github.com/belay/belay/internal/clip"
)

const (
	maxPathBytes = 4096
	maxLinks     = 40
)

// folder is a workspace, as the file tools know it between calls.
type folder struct {
	path   string
	hidden []string // absolute
}

// absolute expands the paths of a [Workspace]'s options.
func absolute(workspace string, paths []string) (expanded []string) {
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

// view is a workspace, open for one call.
type view struct {
	root *os.Root
	// prefixes are the absolute paths of the root: as given, and without links.
	prefixes []string
	// Hidden files are known by identity, which no other spelling gets around,
	// and by name, for those that do not exist yet.
	hidden      []fs.FileInfo
	hiddenPaths []string
}

// open returns a view, which the caller closes, and the canonical form of name.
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

func noWorkspace(err error) *harness.Failure {
	failure := fail("no_workspace", "", "the workspace cannot be opened: %v", err)
	failure.Fatal = true
	return failure
}

// inspectPath is the Inspect of a tool that reads one path.
func (f folder) inspectPath(_ context.Context, name string) (harness.Intent, error) {
	v, canonical, err := f.open(name)
	if err != nil {
		return harness.Intent{}, err
	}
	v.close()
	return harness.Intent{Summary: canonical, Reach: approvals.Reach{Paths: []string{canonical}}}, nil
}

// resolve returns name relative to the root, with every link resolved. The end
// of the path need not exist.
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
	done, links := ".", 0
	for rest != "" {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		if part == ".." && done == "." {
			return "", outside
		}
		next := path.Join(done, part)
		info, err := v.root.Lstat(next)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", explain(name, err)
		}
		if v.hides(next, info) {
			return "", fail("hidden", "Work with other files.", "%s is hidden from tools", name)
		}
		if err != nil || info.Mode()&fs.ModeSymlink == 0 {
			done = next
			continue
		}
		if links++; links > maxLinks {
			return "", explain(name, syscall.ELOOP)
		}
		target, err := v.root.Readlink(next)
		if err != nil {
			return "", explain(name, err)
		}
		if path.IsAbs(target) {
			done = "."
		}
		if target, inside = v.relative(target); !inside {
			return "", outside
		}
		rest = target + "/" + rest
	}
	return done, nil
}

// relative strips the workspace from an absolute path.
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

// hides reports whether a path is hidden. info is nil if it does not exist.
func (v *view) hides(canonical string, info fs.FileInfo) bool {
	return slices.Contains(v.hiddenPaths, filepath.Join(v.prefixes[0], canonical)) ||
		info != nil && slices.ContainsFunc(v.hidden, func(hidden fs.FileInfo) bool { return os.SameFile(hidden, info) })
}

var errMoved = errors.New("it was replaced while it was being opened")

// openDir opens a canonical path one folder at a time, and makes the missing
// ones if asked to. The root alone would keep it inside the workspace, but a
// link put there since the path was resolved could lead to a protected part.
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
			dir, err = enter(parent, part)
		}
		_ = parent.Close()
	}
	return dir, err
}

// enter opens a folder of parent that is not a link.
func enter(parent *os.Root, name string) (*os.Root, error) {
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

// openRegular opens an ordinary file of dir for reading. It never blocks.
func openRegular(dir *os.Root, name string) (*os.File, fs.FileInfo, error) {
	// An atomic save by someone else can come between the look and the opening.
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

// explain turns an error of the file system into advice for the model.
func explain(name string, err error) error {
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
	case errors.As(err, &pathErr):
		err = pathErr.Err
	}
	return fail("file_error", "Check the path and try again, or tell the user.", "%s: %v", name, err)
}
