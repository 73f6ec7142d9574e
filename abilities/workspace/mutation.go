package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"sync"
	"syscall"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
)

// maxFileBytes bounds the files that are held in memory to be changed or searched.
const maxFileBytes = 8 << 20

// mutating is held from reading a file to replacing it. One lock serves every
// run, since workspaces can lie inside each other.
var mutating sync.Mutex

// mutation is the arguments of a tool that changes one file.
type mutation interface {
	target() string
	// apply returns the new content, and the words that report the change.
	apply(old snapshot) (content, receipt string, err error)
}

// snapshot is a file as it was read. info is nil if there is none.
type snapshot struct {
	path    string
	info    fs.FileInfo
	content string
}

func (s snapshot) hash() string {
	if s.info == nil {
		return "absent"
	}
	return hash(s.content)
}

func hash(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// note is what the journal keeps of a mutation, to tell later whether it happened.
type note struct {
	Path    string `json:"path"`
	Before  string `json:"before"`
	After   string `json:"after"`
	Receipt string `json:"receipt"`
}

func mutationTool[In mutation](f folder, name string) harness.Tool {
	tool := harness.NewTool(name, description(name), harness.WorkspaceWrite,
		func(ctx context.Context, in In) (string, error) { return f.mutate(ctx, in) },
		harness.Inspect(func(_ context.Context, in In) (harness.Intent, error) { return f.inspectMutation(in) }),
		harness.Reconcile(func(ctx context.Context, _ In) (string, error) { return f.reconcileMutation(ctx) }))
	tool.Abort = func(ctx context.Context) error {
		_, _ = f.reconcileMutation(ctx) // only for the draft that it removes
		return nil
	}
	return tool
}

// change is a mutation worked out against a file.
type change struct {
	old              snapshot
	content, receipt string
}

func (v *view) prepare(name string, in mutation) (c change, err error) {
	if given, _ := v.relative(in.target()); controlsGit(path.Clean(given)) || controlsGit(name) || v.linkedFromGit(name) {
		return change{}, fail("protected_path", "Leave it as it is, or ask the user to change it.",
			"%s is read-only: git's hooks and settings can run programs", in.target())
	}
	if strings.HasSuffix(in.target(), "/") {
		return change{}, explain(in.target(), syscall.EISDIR)
	}
	if c.old, err = v.snapshot(name); err != nil {
		return change{}, explain(name, err)
	}
	if c.content, c.receipt, err = in.apply(c.old); err == nil && len(c.content) > maxFileBytes {
		err = tooLarge(name)
	}
	return c, err
}

func (v *view) snapshot(name string) (snapshot, error) {
	file, info, err := v.openFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return snapshot{path: name}, nil
	} else if err != nil {
		return snapshot{}, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return snapshot{}, tooLarge(name)
	}
	return snapshot{path: name, info: info, content: string(content)}, err
}

func tooLarge(name string) error {
	return fail("too_large", "Change it with a command.", "%s is or would be over %d MiB, the limit for changing a file", name, maxFileBytes>>20)
}

func (f folder) inspectMutation(in mutation) (harness.Intent, error) {
	v, name, err := f.open(in.target())
	if err != nil {
		return harness.Intent{}, err
	}
	defer v.close()
	intent := harness.Intent{Summary: name, Reach: approvals.Reach{Paths: []string{name}}}
	c, err := v.prepare(name, in)
	if err != nil {
		return intent, err
	}
	encoded, err := json.Marshal(note{Path: name, Before: c.old.hash(), After: hash(c.content), Receipt: c.receipt})
	intent.Detail, intent.Note = c.diff(), string(encoded)
	return intent, err
}

func (c change) diff() string {
	from, to, old := quoted("a/"+c.old.path), quoted("b/"+c.old.path), c.old.content
	if c.old.info == nil {
		from = os.DevNull
	} else if isBinary([]byte(old)) {
		old = fmt.Sprintf("[a binary file of %d bytes]\n", len(old))
	}
	return printable(udiff.Unified(from, to, old, c.content))
}

// mutate applies the change to the file as it is now, so that what another run
// has changed since the call was inspected survives.
func (f folder) mutate(ctx context.Context, in mutation) (string, error) {
	mutating.Lock()
	defer mutating.Unlock()
	if ctx.Err() != nil {
		return "", context.Cause(ctx)
	}
	v, name, err := f.open(in.target())
	if err != nil {
		return "", err
	}
	defer v.close()
	call := harness.CallFrom(ctx)
	var inspected note
	if json.Unmarshal([]byte(call.Note), &inspected) == nil && inspected.Path != name {
		return "", fail("path_changed", "Call again if you mean that file.",
			"%s led to %s when the call was allowed, and now leads to %s", in.target(), inspected.Path, name)
	}
	c, err := v.prepare(name, in)
	if err != nil {
		return "", err
	}

	dir, err := v.openDir(path.Dir(name), true)
	if err != nil {
		return "", explain(name, err)
	}
	defer dir.Close()
	if err := replace(dir, c, draftName(call)); err != nil {
		return "", explain(name, err)
	}
	if err := syncDir(dir); err != nil {
		return "", fmt.Errorf("%w: flush the folder of %s: %w", harness.ErrUncertain, name, err)
	}
	return c.receipt, nil
}

// draftName is the same on every attempt, so a later one can clear up after a crash.
func draftName(call harness.Call) string { return ".belay-" + cmp.Or(call.Key, rand.Text()) + ".tmp" }

// replace puts the new content in place in one step, with the old mode and owner.
func replace(dir *os.Root, c change, draft string) error {
	mode := fs.FileMode(0o666)
	if c.old.info != nil {
		mode = 0o600
	}
	_ = dir.Remove(draft)
	file, err := dir.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(c.content)
	if err == nil && c.old.info != nil {
		if owner, ok := c.old.info.Sys().(*syscall.Stat_t); ok {
			// Anyone may keep a group of theirs; only root may keep another's ownership.
			_ = file.Chown(-1, int(owner.Gid))
			_ = file.Chown(int(owner.Uid), -1)
		}
		err = file.Chmod(c.old.info.Mode())
	}
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = dir.Rename(draft, path.Base(c.old.path))
	}
	if err != nil {
		_ = dir.Remove(draft)
	}
	return err
}

func (f folder) reconcileMutation(ctx context.Context) (string, error) {
	call := harness.CallFrom(ctx)
	var n note
	if err := json.Unmarshal([]byte(call.Note), &n); err != nil {
		return "", fmt.Errorf("the journal has no hashes of the file: %w", err)
	}
	mutating.Lock()
	defer mutating.Unlock()
	v, name, err := f.open(n.Path)
	if err != nil {
		return "", err
	}
	defer v.close()
	// Without its draft, an attempt that is still alive elsewhere cannot finish.
	_ = v.root.Remove(path.Join(path.Dir(name), draftName(call)))

	now, err := v.snapshot(name)
	if err != nil {
		return "", explain(name, err)
	}
	switch now.hash() {
	case n.After:
		return n.Receipt, nil
	case n.Before:
		return "", harness.ErrNotApplied
	}
	return "", fmt.Errorf("%s is neither as it was before the call nor as the call would leave it", name)
}
