package checkpoint

import (
	"context"
	"maps"

	"github.com/belay/belay/internal/exec/git"
)

// Diff is the net change that some spans made.
type Diff struct {
	git.Diff
	// LeftOut lists the paths that changed, and that checkpoints leave out.
	LeftOut []string
}

// Diff returns what changed in the spans. A change that
// somebody else made to a file between two spans is not part of it, unless a later span changed
// the same lines. Diff does not look at the folder, which need no longer exist.
func (f Folder) Diff(ctx context.Context, spans []Span, options git.DiffOptions) (diff Diff, err error) {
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
	diff.Diff, err = r.git().Diff(ctx, before, after, options)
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
