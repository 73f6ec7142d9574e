package checkpoint

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// tempName is the file in which new content is prepared. It is the same for every attempt, so
// that one can remove what a crash has left of another.
const tempName = ".belay-undo.tmp"

// Apply changes the folder as a plan says. If it is interrupted, call it again with the same
// plan: each path is replaced atomically, and one that is as it should be is left alone.
//
// A path that somebody has changed since the plan was made is left alone too, and returned.
func (f Folder) Apply(ctx context.Context, plan Span) (changedSince []string, err error) {
	return f.apply(ctx, plan, func() error { return context.Cause(ctx) })
}

// apply calls step before each write, and stops if that fails.
func (f Folder) apply(ctx context.Context, plan Span, step func() error) ([]string, error) {
	r := f.repository()
	unlock, err := r.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	d, err := r.compare(ctx, plan.Before.Tree, plan.After.Tree)
	if err != nil {
		return nil, err
	}
	wanted, err := r.load(ctx, plan.After.Tree)
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(f.Path)
	if err != nil {
		return nil, err
	}
	defer root.Close()

	a := applier{root: root, difference: d, step: step}
	names := a.selectPaths()
	if err := a.unlockFolders(names); err != nil {
		return nil, err
	}
	for _, name := range slices.Backward(names) {
		if err := a.clear(name); err != nil {
			return nil, err
		}
	}
	var contents, blobs []string
	for _, name := range names {
		if to := d.after[name]; to.hasContent() {
			contents, blobs = append(contents, name), append(blobs, to.blob)
		} else if err := a.makeFolder(name); err != nil {
			return nil, err
		}
	}
	if err := r.readBlobs(ctx, blobs, func(i int, content []byte) error { return a.write(contents[i], content) }); err != nil {
		return nil, err
	}
	a.flushFolders(names)
	return a.changedSince, a.setFolderModes(names, wanted)
}

type applier struct {
	root *os.Root
	difference
	step         func() error
	changedSince []string
}

// selectPaths returns the paths that still have to be changed, and may be.
func (a *applier) selectPaths() (names []string) {
	for _, name := range a.paths() {
		_ = a.root.Remove(path.Join(path.Dir(name), tempName))
		now, from, to := a.observe(name), a.before[name], a.after[name]
		switch {
		case slices.ContainsFunc(parents(name), func(parent string) bool { return slices.Contains(a.changedSince, parent) }):
		case now == to:
		// An interrupted attempt can have removed the path, or made a folder without its final mode.
		case now == from, !now.exists(), now.kind == folder && (to.kind == folder || from.kind == folder):
			names = append(names, name)
		default:
			a.changedSince = append(a.changedSince, name)
		}
	}
	return names
}

// observe returns what is at a path now. Nothing counts as being below a link.
func (a *applier) observe(name string) version {
	for _, parent := range parents(name) {
		if info, err := a.root.Lstat(parent); err != nil || !info.IsDir() {
			return version{}
		}
	}
	info, err := a.root.Lstat(name)
	if err != nil {
		return version{}
	}
	v := version{kind: file, mode: uint32(info.Sys().(*syscall.Stat_t).Mode) & permissionBits} //nolint:unconvert // Mode has 16 bits on macOS.
	switch {
	case info.IsDir():
		return version{kind: folder, mode: v.mode, blob: blobID(nil)}
	case info.Mode()&fs.ModeSymlink != 0:
		v = version{kind: link}
	case !info.Mode().IsRegular():
		return version{kind: unreadable}
	}
	content, err := readContent(a.root, name, v.kind)
	if err != nil {
		return version{kind: unreadable}
	}
	v.blob = blobID(content)
	return v
}

// unlockFolders makes the folders writable that hold the given paths.
func (a *applier) unlockFolders(names []string) error {
	for _, parent := range foldersOf(names) {
		if now := a.observe(parent); now.kind == folder && isReadOnly(now) {
			if err := a.root.Chmod(parent, fileMode(now.mode|0o700)); err != nil {
				return err
			}
		}
	}
	return nil
}

func isReadOnly(v version) bool { return v.mode&0o200 == 0 }

// foldersOf returns the folders that directly hold the given paths, in order and without the top.
func foldersOf(names []string) (folders []string) {
	for _, name := range names {
		if parent := path.Dir(name); parent != "." {
			folders = append(folders, parent)
		}
	}
	return sortedSet(folders)
}

// clear removes what is at a path, unless a rename or a change of mode can replace it.
func (a *applier) clear(name string) error {
	now, to := a.observe(name), a.after[name]
	if !now.exists() || now.kind == to.kind || now.hasContent() && to.hasContent() {
		return nil
	}
	if err := a.step(); err != nil {
		return err
	}
	err := a.root.Remove(name)
	if errors.Is(err, syscall.ENOTEMPTY) && !to.exists() {
		return nil // It holds something that checkpoints do not record, such as a socket.
	}
	return err
}

func (a *applier) makeFolder(name string) error {
	if a.after[name].kind != folder {
		return nil
	}
	if err := a.step(); err != nil {
		return err
	}
	if err := a.root.MkdirAll(name, 0o700); err != nil {
		return err
	}
	// Its contents have yet to be written, whatever its final mode.
	return a.root.Chmod(name, fileMode(a.after[name].mode|0o700))
}

func (a *applier) write(name string, content []byte) (err error) {
	if err := a.step(); err != nil {
		return err
	}
	temp := path.Join(path.Dir(name), tempName)
	if to := a.after[name]; to.kind == link {
		err = a.root.Symlink(string(content), temp)
	} else {
		err = a.writeFile(temp, content, to.mode)
	}
	if err != nil {
		_ = a.root.Remove(temp)
		return err
	}
	if err := a.step(); err != nil {
		return err
	}
	return a.root.Rename(temp, name)
}

// writeFile gives the file its folder's owner, which matters if the worker is root.
func (a *applier) writeFile(name string, content []byte, mode uint32) error {
	created, err := a.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if info, err := a.root.Stat(path.Dir(name)); err == nil && os.Geteuid() == 0 {
		owner := info.Sys().(*syscall.Stat_t)
		_ = created.Chown(int(owner.Uid), int(owner.Gid))
	}
	_, err = created.Write(content)
	return errors.Join(err, created.Chmod(fileMode(mode)), created.Sync(), created.Close())
}

func (a *applier) flushFolders(names []string) {
	for _, parent := range append(foldersOf(names), ".") {
		if dir, err := a.root.OpenFile(parent, os.O_RDONLY|syscall.O_DIRECTORY, 0); err == nil {
			_ = errors.Join(dir.Sync(), dir.Close()) // Not every file system can flush a folder.
		}
	}
}

// setFolderModes gives their final modes to the folders among names, and to the read-only folders
// that this attempt, or an earlier one, has unlocked.
func (a *applier) setFolderModes(names []string, wanted state) error {
	unlocked := slices.DeleteFunc(foldersOf(a.paths()), func(name string) bool { return !isReadOnly(wanted[name]) })
	for _, name := range slices.Backward(sortedSet(slices.Concat(names, unlocked))) {
		if wanted[name].kind != folder || a.observe(name).kind != folder {
			continue
		}
		if err := a.step(); err != nil {
			return err
		}
		if err := a.root.Chmod(name, fileMode(wanted[name].mode)); err != nil {
			return err
		}
	}
	return nil
}

// fileMode converts Unix permission bits to Go's.
func fileMode(bits uint32) fs.FileMode {
	mode := fs.FileMode(bits & 0o777)
	for bit, flag := range map[uint32]fs.FileMode{syscall.S_ISUID: fs.ModeSetuid, syscall.S_ISGID: fs.ModeSetgid, syscall.S_ISVTX: fs.ModeSticky} {
		if bits&bit != 0 {
			mode |= flag
		}
	}
	return mode
}
