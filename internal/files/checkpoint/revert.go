package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/exec/git"
)

// Plan says how to revert the changes of some spans. Its Span leads from the folder as it
// was when the plan was made to the folder as it should be, so reverting that span undoes the plan.
type Plan struct {
	Span
	// Paths lists the files and links that the plan writes or deletes.
	Paths []string `json:"paths,omitempty"`
	// Conflicts lists the paths where a later change cannot be kept. The plan discards those changes.
	Conflicts []string `json:"conflicts,omitempty"`
	// LeftOut lists the paths that changed, and that checkpoints leave out.
	LeftOut []string `json:"left_out,omitempty"`
}

// PlanRevert works out how to revert the changes of the spans while keeping every other change.
// It writes nothing to the folder; see [Folder.Apply].
func (f Folder) PlanRevert(ctx context.Context, spans []Span) (plan Plan, err error) {
	r := f.repository()
	unlock, err := r.lock(ctx)
	if err != nil {
		return plan, err
	}
	defer unlock()
	if plan.Before, err = f.take(ctx); err != nil {
		return plan, err
	}
	now, err := r.load(ctx, plan.Before.Tree)
	if err != nil {
		return plan, err
	}
	differences, err := r.compareAll(ctx, spans)
	if err != nil {
		return plan, err
	}
	v := reversion{repository: r, files: maps.Clone(now), moved: f.findMoved(differences)}
	if err := v.revertAll(ctx, differences); err != nil {
		return plan, err
	}
	v.repairFolders(now)
	plan.Conflicts, plan.LeftOut = sortedSet(v.conflicts), sortedSet(v.leftOut)

	plan.After.Time = plan.Before.Time
	plan.After.Tree, err = r.writeTree(ctx, plan.Before.Tree, func(w *treeWriter) {
		for _, name := range (difference{now, v.files}).paths() {
			from, to := now[name], v.files[name]
			if from == to {
				continue
			}
			if from.exists() {
				w.remove(from.location(name))
			}
			if to.kind == folder {
				w.putContent(to.location(name), nil)
			} else if to.exists() {
				w.putBlob(to.location(name), regularMode, to.blob)
			}
			if from.hasContent() || to.hasContent() {
				plan.Paths = append(plan.Paths, name)
			}
		}
	})
	if err != nil {
		return plan, err
	}
	return plan, r.keep(f.Owner, plan.After.Tree)
}

// compareAll returns what changed in the spans, from the oldest to the newest.
func (r repository) compareAll(ctx context.Context, spans []Span) (differences []difference, _ error) {
	for _, span := range joinSpans(spans) {
		d, err := r.compare(ctx, span.Before.Tree, span.After.Tree)
		if err != nil {
			return nil, err
		}
		differences = append(differences, d)
	}
	return differences, nil
}

// findMoved returns the new paths to which something that was left out has been moved. Its old
// place cannot be restored, so deleting it from the new one would leave no copy in the folder.
func (f Folder) findMoved(differences []difference) state {
	moved := state{}
	for _, d := range differences {
		vanished := map[string]bool{}
		for name, v := range d.before {
			if v.leftOut() && !d.after[name].exists() {
				vanished[v.blob] = true
			}
		}
		for name := range d.after {
			if len(vanished) == 0 || d.before[name].exists() {
				continue
			}
			if info, err := os.Lstat(filepath.Join(f.Path, name)); err == nil && vanished[blobID(stamp(info.Size(), info.ModTime().UnixNano()))] {
				moved[name] = version{kind: ignored}
			}
		}
	}
	return moved
}

// reversion takes changes out of a state, in memory.
type reversion struct {
	repository repository
	files      state
	// moved holds the paths that are treated as left out, although they are recorded.
	moved              state
	conflicts, leftOut []string
}

func (v *reversion) revertAll(ctx context.Context, differences []difference) error {
	for _, d := range slices.Backward(differences) {
		for _, name := range d.paths() {
			if err := v.revert(ctx, name, d); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *reversion) revert(ctx context.Context, name string, d difference) error {
	before, after, now := d.before[name], d.after[name], v.files[name]
	switch {
	case now == before:
	case before.leftOut() || after.leftOut() || v.moved[name].exists():
		v.leftOut = append(v.leftOut, name)
	case d.before.leavesOut(name) || d.after.leavesOut(name) || v.moved.leavesOut(name):
		// The folder above it has been reported.
	case v.files.leavesOut(name):
		v.leftOut = append(v.leftOut, name)
	case now == after, now.kind == folder && after.kind == folder:
		v.files[name] = before
	case now.kind == folder && before.kind == folder:
		// The folder has been made again since.
	default:
		merged, ok, err := v.repository.merge(ctx, now, after, before)
		if !ok {
			merged, v.conflicts = before, append(v.conflicts, name)
		}
		v.files[name] = merged
		return err
	}
	return nil
}

// repairFolders makes sure that everything in the reverted state lies in a folder. A folder
// that was created stays if something else has been put in it since.
func (v *reversion) repairFolders(now state) {
	// Contents come before their folders, so that a folder that has to stay keeps its own parents.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(v.files))) {
		for _, parent := range parents(name) {
			above := v.files[parent]
			if !v.files[name].exists() || above.kind == folder {
				continue
			}
			if above.exists() {
				v.conflicts = append(v.conflicts, parent)
			}
			switch {
			case now[parent].kind != folder:
				v.files[parent] = version{kind: folder, mode: 0o755, blob: blobID(nil)}
			case above.exists() && !holdsLeftOut(now, parent):
				v.files[name] = version{} // A file returns to the place of this folder.
			default:
				v.files[parent] = now[parent]
			}
		}
	}
}

func holdsLeftOut(s state, folderName string) bool {
	for name, v := range s {
		if v.leftOut() && strings.HasPrefix(name, folderName+"/") {
			return true
		}
	}
	return false
}

// merge applies the change from base to other to a file that has itself changed since base.
// It reports false if the two changes conflict.
func (r repository) merge(ctx context.Context, own, base, other version) (merged version, ok bool, err error) {
	if own.kind != file || base.kind != file || other.kind != file {
		return version{}, false, nil
	}
	merged = own
	if own.mode == base.mode {
		merged.mode = other.mode
	}
	switch {
	case own.blob == base.blob:
		merged.blob = other.blob
	case other.blob != base.blob && other.blob != own.blob:
		merged.blob, err = r.mergeText(ctx, own.blob, base.blob, other.blob)
	}
	return merged, merged.blob != "", err
}

// mergeText returns the blob that results from a three-way merge, or "" for a conflict.
func (r repository) mergeText(ctx context.Context, own, base, other string) (string, error) {
	temp, err := os.MkdirTemp(string(r), "merge")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(temp)
	args := []string{"merge-file", "--stdout", "--quiet"}
	err = r.readBlobs(ctx, []string{own, base, other}, func(i int, content []byte) error {
		args = append(args, fmt.Sprintf("%s/%d", temp, i))
		return os.WriteFile(args[len(args)-1], content, 0o600)
	})
	if err != nil {
		return "", err
	}
	var merged bytes.Buffer
	err = r.git().Run(ctx, nil, &merged, args...)
	if _, refused := errors.AsType[*git.Error](err); refused {
		return "", nil // The changes overlap, or the file is not text.
	} else if err != nil {
		return "", err
	}
	return blobID(merged.Bytes()), r.git().Run(ctx, bytes.NewReader(merged.Bytes()), nil, "hash-object", "-w", "--stdin")
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }
