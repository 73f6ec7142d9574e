package checkpoint

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/exec/git"
)

// kind is the kind of thing at a path. The empty kind means that there is nothing.
type kind string

// These kinds are recorded.
const (
	file   kind = "file"
	link   kind = "link"
	folder kind = "folder"
)

// These kinds are left out. A checkpoint holds only their size and time, to show that they changed.
const (
	ignored    kind = "ignored"
	large      kind = "large"
	unreadable kind = "unreadable"
	// private is a .git, or a folder in [Folder.Skip]. Not even its time is recorded.
	private kind = "private"
)

// version is what is at one path in a checkpoint.
type version struct {
	kind kind
	// mode holds the permission bits of a file or a folder.
	mode uint32
	// blob is git's ID for the content of a file or the target of a link.
	blob string
}

func (v version) exists() bool     { return v.kind != "" }
func (v version) hasContent() bool { return v.kind == file || v.kind == link }
func (v version) leftOut() bool    { return v.exists() && !v.hasContent() && v.kind != folder }

// location returns where in a tree the version of a path is stored. Only files and links keep
// their slashes, because any other path may have more entries of its kind below it.
func (v version) location(name string) string {
	if !v.hasContent() {
		name = "-" + url.PathEscape(name) // The dash keeps git from seeing a name such as ".git".
	}
	return fmt.Sprintf("%s-%o/%s", v.kind, v.mode, name)
}

// parseLocation is the inverse of [version.location].
func parseLocation(location, blob string) (name string, v version) {
	subtree, name, _ := strings.Cut(location, "/")
	kindName, octal, _ := strings.Cut(subtree, "-")
	mode, _ := strconv.ParseUint(octal, 8, 32)
	v = version{kind: kind(kindName), mode: uint32(mode), blob: blob}
	if !v.hasContent() {
		name, _ = url.PathUnescape(strings.TrimPrefix(name, "-"))
	}
	return name, v
}

// state maps paths to their versions. A path that it lacks does not exist.
type state map[string]version

// leavesOut reports whether a path is left out, by itself or with a folder above it.
func (s state) leavesOut(name string) bool {
	return s[name].leftOut() || slices.ContainsFunc(parents(name), func(parent string) bool { return s[parent].leftOut() })
}

// difference holds the paths that differ between two trees, as they are in each.
type difference struct{ before, after state }

// paths returns the paths in order, so that a folder comes before its contents.
func (d difference) paths() []string {
	var names []string
	for _, side := range []state{d.before, d.after} {
		for name := range side {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// emptyTree is the ID of the tree with no entries, which every repository has.
const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

func (r repository) compare(ctx context.Context, before, after string) (difference, error) {
	d := difference{before: state{}, after: state{}}
	listing, err := r.git().Output(ctx, "diff-tree", "-r", "-z", "--no-renames", before, after)
	if err != nil {
		return d, fmt.Errorf("a checkpoint cannot be read, and may have been removed: %w", err)
	}
	// Each entry is ":MODE MODE BLOB BLOB STATUS", followed by a location.
	for fields := git.Fields(listing); len(fields) >= 2; fields = fields[2:] {
		columns := strings.Fields(fields[0])
		for i, side := range []state{d.before, d.after} {
			if blob := columns[2+i]; strings.Trim(blob, "0") != "" {
				name, v := parseLocation(fields[1], blob)
				side[name] = v
			}
		}
	}
	return d, nil
}

// load returns all that a tree holds.
func (r repository) load(ctx context.Context, tree string) (state, error) {
	d, err := r.compare(ctx, emptyTree, tree)
	return d.after, err
}
