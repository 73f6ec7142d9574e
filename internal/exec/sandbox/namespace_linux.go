package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/config/roots"
)

// setUpNamespaces configures the new namespaces that the calling process was started
// in. It makes the whole file system read-only, mounts the writable paths back on top,
// covers the hidden paths with empty mounts, and finally makes the frozen paths
// read-only.
func (p *Plan) setUpNamespaces() error {
	if !p.Network && !p.SharesLoopback {
		if err := RaiseLoopback(); err != nil {
			return fmt.Errorf("bring up loopback: %w", err)
		}
	}
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	// Clone the mounts of the writable and readable paths first. The clones are not
	// affected when "/" becomes read-only or when a folder above them is hidden.
	trees := map[string]int{}
	for _, path := range slices.Concat(p.Writable, p.Readable) {
		tree, err := copyTree(path)
		if err != nil {
			return err
		}
		defer unix.Close(tree)
		trees[path] = tree
	}
	// Landlock cannot prevent changes to a file's mode, owner or times, but a read-only
	// mount can.
	if err := makeReadOnly("/"); err != nil {
		return err
	}
	if err := p.mountPrivate(); err != nil {
		return err
	}

	paths := slices.Concat(p.Writable, p.Readable, p.Hidden)
	slices.Sort(paths) // Mount outer paths first, so that inner ones end up on top.
	for _, path := range slices.Compact(paths) {
		var err error
		if slices.Contains(p.Hidden, path) {
			err = p.hide(path, trees)
		} else if err = attachTree(trees[path], path); err == nil && !slices.Contains(p.Writable, path) {
			err = makeReadOnly(path)
		}
		if err != nil {
			return err
		}
	}
	for _, path := range sortedSet(slices.Concat(p.Pinned, p.Frozen)) {
		err := pin(path)
		if err == nil && slices.Contains(p.Frozen, path) {
			err = makeReadOnly(path)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// privateDevices lists the folders in /dev of which each command gets its own empty
// copy.
var privateDevices = []string{"/dev/shm", "/dev/pts"}

func (p *Plan) mountPrivate() error {
	const plain = unix.MS_NOSUID | unix.MS_NODEV
	if p.System.PIDNamespace {
		if err := mount("proc", "/proc", "proc", plain|unix.MS_NOEXEC|unix.MS_RDONLY, ""); err != nil {
			return err
		}
	}
	for _, err := range []error{
		mount("tmpfs", "/dev/shm", "tmpfs", plain, "mode=1777"),
		mount("devpts", "/dev/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666"),
		mount("/dev/pts/ptmx", "/dev/ptmx", "", unix.MS_BIND, ""),
	} {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// hide mounts an empty file or folder over path. In a folder, it creates mount points
// for the trees that must stay visible inside it.
func (p *Plan) hide(path string, trees map[string]int) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil // The command cannot reach the path either.
	} else if err != nil {
		return err
	}
	// Stop the command from renaming the path's parent folders. A rename would move the
	// hidden file to a path that the next command's sandbox does not hide.
	for dir := filepath.Dir(path); dir != "/" && withinAny(filepath.Dir(dir), p.Writable); dir = filepath.Dir(dir) {
		if err := pin(dir); err != nil {
			return err
		}
	}
	if !info.IsDir() {
		return mount(os.DevNull, path, "", unix.MS_BIND, "")
	}
	if err := mount("tmpfs", path, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=0700"); err != nil {
		return err
	}
	for inner, tree := range trees {
		if roots.Within(inner, path) {
			if err := makeMountPoint(inner, tree); err != nil {
				return err
			}
		}
	}
	return makeReadOnly(path)
}

func makeMountPoint(path string, tree int) error {
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return pathError("stat", path, err)
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return os.MkdirAll(path, 0o700)
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600))
}

// pin makes path a mount point, which cannot be renamed or removed.
func pin(path string) error {
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, 0, &stat); err != nil {
		return pathError("stat", path, err)
	}
	if stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return nil
	}
	tree, err := copyTree(path)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attachTree(tree, path)
}

func mount(source, target, kind string, flags uintptr, options string) error {
	return pathError("mount", target, unix.Mount(source, target, kind, flags, options))
}

// wholeTree makes a mount operation include the mounts under a path, and act on a
// symbolic link itself instead of its target.
const wholeTree = unix.AT_RECURSIVE | unix.AT_SYMLINK_NOFOLLOW

func makeReadOnly(path string) error {
	attr := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	return pathError("make read-only", path, unix.MountSetattr(unix.AT_FDCWD, path, wholeTree, attr))
}

func copyTree(path string) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|wholeTree)
	return tree, pathError("copy the mount of", path, err)
}

func attachTree(tree int, path string) error {
	return pathError("mount", path, unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// RaiseLoopback brings up the loopback interface of a new network namespace.
func RaiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}
