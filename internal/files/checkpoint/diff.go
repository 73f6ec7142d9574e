package checkpoint

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/exec/git"
)

// MaxPatchBytes limits the patch that [Folder.Diff] returns.
const MaxPatchBytes = 32 << 20

// ErrPatchTooLarge means that a patch would exceed [MaxPatchBytes].
var ErrPatchTooLarge = fmt.Errorf("the patch is over %d MiB", MaxPatchBytes>>20)

// Diff is the net change that some spans made.
type Diff struct {
	Files []FileDiff
	// LeftOut lists the paths that changed, and that checkpoints leave out.
	LeftOut []string
	// Patch is a unified diff that "git apply" takes.
	Patch []byte
}

// FileDiff is the change to one file or link.
type FileDiff struct {
	Path             string
	Created, Deleted bool
	// Added and Removed count lines, and are zero for a binary file.
	Added, Removed int
	Binary         bool
}

// Diff returns what changed in the spans, and with withPatch also the patch. A change that
// somebody else made to a file between two spans is not part of it, unless a later span changed
// the same lines. Diff does not look at the folder, which need no longer exist.
func (f Folder) Diff(ctx context.Context, spans []Span, withPatch bool) (diff Diff, err error) {
	if !changesAnything(spans) {
		return diff, nil
	}
	r := f.repository()
	unlock, err := r.lock(ctx)
	if err != nil {
		return diff, err
	}
	defer unlock()
	differences, err := r.compareAll(ctx, spans)
	if err != nil {
		return diff, err
	}
	final := state{}
	for _, d := range differences {
		for _, name := range d.paths() {
			final[name] = d.after[name]
		}
	}
	v := reversion{repository: r, files: maps.Clone(final)}
	if err := v.revertAll(ctx, differences); err != nil {
		return diff, err
	}
	diff.LeftOut = sortedSet(v.leftOut)

	before, err := r.writePlainTree(ctx, v.files)
	if err != nil {
		return diff, err
	}
	after, err := r.writePlainTree(ctx, final)
	if err != nil {
		return diff, err
	}
	counts, err := r.git().Output(ctx, "diff-tree", "-r", "-z", "--no-renames", "--numstat", before, after)
	for _, line := range git.Fields(counts) {
		columns := strings.SplitN(line, "\t", 3)
		name := columns[2]
		added, _ := strconv.Atoi(columns[0])
		removed, _ := strconv.Atoi(columns[1])
		diff.Files = append(diff.Files, FileDiff{
			Path: name, Created: !v.files[name].hasContent(), Deleted: !final[name].hasContent(),
			Added: added, Removed: removed, Binary: columns[0] == "-",
		})
	}
	if err != nil || !withPatch {
		return diff, err
	}
	var patch limitedBuffer
	err = r.git().Run(ctx, nil, &patch, "diff-tree", "-r", "--patch", "--binary", "--no-renames", before, after)
	if patch.exceeded {
		return diff, ErrPatchTooLarge
	}
	diff.Patch = patch.content.Bytes()
	return diff, err
}

func changesAnything(spans []Span) bool {
	for _, span := range joinSpans(spans) {
		if span.Before.Tree != span.After.Tree {
			return true
		}
	}
	return false
}

// writePlainTree stores the files and links of a state as an ordinary git tree.
func (r repository) writePlainTree(ctx context.Context, s state) (string, error) {
	return r.writeTree(ctx, "", func(w *treeWriter) {
		for name, v := range s {
			switch {
			case v.kind == link:
				w.putBlob(name, "120000", v.blob)
			case v.kind == file && v.mode&0o100 != 0:
				w.putBlob(name, "100755", v.blob)
			case v.kind == file:
				w.putBlob(name, regularMode, v.blob)
			}
		}
	})
}

type limitedBuffer struct {
	content  bytes.Buffer
	exceeded bool
}

func (b *limitedBuffer) Write(p []byte) (int, error) {
	if b.content.Len()+len(p) > MaxPatchBytes {
		b.exceeded = true
		return 0, ErrPatchTooLarge
	}
	return b.content.Write(p)
}
