package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
)

// furnish sets up the new namespaces of the calling process.
func (p *Plan) furnish() error {
	if !p.Network {
		if err := raiseLoopback(); err != nil {
			return fmt.Errorf("bring up loopback: %w", err)
		}
	}
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	// Copies are taken first: they stay writable, and a cover cannot hide them.
	writable := map[string]int{}
	for _, path := range p.Writable {
		tree, err := copyTree(path)
		if err != nil {
			return err
		}
		defer unix.Close(tree)
		writable[path] = tree
	}
	// Landlock does not govern modes, owners and times. A read-only mount does.
	if err := makeReadOnly("/"); err != nil {
		return err
	}
	if err := p.mountPrivate(); err != nil {
		return err
	}

	paths := slices.Concat(p.Writable, p.Hidden)
	slices.Sort(paths) // outer paths first, so that inner ones win
	for _, path := range slices.Compact(paths) {
		var err error
		if slices.Contains(p.Hidden, path) {
			err = p.cover(path)
		} else {
			err = attachTree(writable[path], path)
		}
		if err != nil {
			return err
		}
	}
	for _, path := range p.ReadOnly {
		if err := p.freeze(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// privateDevices are the folders of /dev that a command gets new and empty.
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

// cover makes a file or folder look empty.
func (p *Plan) cover(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil // already out of reach
	} else if err != nil {
		return err
	}
	// If a command could rename a folder above it, the next would find it bare.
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
	for _, inner := range p.Writable {
		if within(inner, path) {
			if err := os.MkdirAll(inner, 0o700); err != nil {
				return err
			}
		}
	}
	return makeReadOnly(path)
}

// freeze makes path read-only, and keeps its folder from being swapped for a copy.
func (p *Plan) freeze(path string) error {
	if dir := filepath.Dir(path); filepath.Base(dir) == ".git" {
		if err := pin(dir); err != nil {
			return err
		}
	}
	if err := pin(path); err != nil {
		return err
	}
	return makeReadOnly(path)
}

// pin makes path a mount point, which cannot be renamed or removed.
func pin(path string) error { return mount(path, path, "", unix.MS_BIND|unix.MS_REC, "") }

func mount(source, target, kind string, flags uintptr, options string) error {
	return pathError("mount", target, unix.Mount(source, target, kind, flags, options))
}

func makeReadOnly(path string) error {
	attr := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	return pathError("make read-only", path, unix.MountSetattr(unix.AT_FDCWD, path, unix.AT_RECURSIVE, attr))
}

func copyTree(path string) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, path, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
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

func raiseLoopback() error {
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
