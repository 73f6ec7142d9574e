package clone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
)

// maxCopyBytes limits the size of the files that a push or a diff looks at.
const maxCopyBytes = 2 << 30

// copier copies files out of a workspace, so that git reads them where no agent can write. In the
// workspace itself, git would look into nested repositories with their settings, and a command
// could swap a folder for a link to the worker's secrets while git was reading it.
type copier struct {
	from, to *os.Root
	// links holds the names of the symbolic links that have been copied.
	links map[string]bool
	// room is the number of bytes that may still be copied.
	room int64
}

func copyFiles(ctx context.Context, from, to string, names []string) (err error) {
	c := copier{links: map[string]bool{}, room: maxCopyBytes}
	if c.from, err = os.OpenRoot(from); err != nil {
		return err
	}
	defer c.from.Close()
	if c.to, err = os.OpenRoot(to); err != nil {
		return err
	}
	defer c.to.Close()
	slices.Sort(names) // A link then comes before the files of the folder that it has replaced.
	for _, name := range names {
		if err := errors.Join(context.Cause(ctx), c.copy(name)); err != nil {
			return err
		}
	}
	return nil
}

func (c *copier) copy(name string) error {
	for folder := path.Dir(name); folder != "."; folder = path.Dir(folder) {
		if c.links[folder] {
			return nil
		}
	}
	info, err := c.from.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil // It has been deleted.
	} else if err != nil {
		return err
	}
	if err := c.to.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	switch info.Mode().Type() {
	case fs.ModeDir: // An empty folder keeps a submodule as it was.
		return c.to.MkdirAll(name, 0o700)
	case fs.ModeSymlink:
		target, err := c.from.Readlink(name)
		if err != nil {
			return err
		}
		c.links[name] = true
		return c.to.Symlink(target, name)
	case 0:
		return c.copyContent(name, info.Mode())
	}
	return nil
}

func (c *copier) copyContent(name string, mode fs.FileMode) error {
	source, err := c.from.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // It may have become a pipe.
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := c.to.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode.Perm()|0o600)
	if err != nil {
		return err
	}
	written, err := io.Copy(target, io.LimitReader(source, c.room+1))
	c.room -= written
	if err == nil && c.room < 0 {
		err = fmt.Errorf("the workspace has over %d GiB of files that git does not ignore", maxCopyBytes>>30)
	}
	return errors.Join(err, target.Close())
}
