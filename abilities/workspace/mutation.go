package workspace

import (
	"cmp"
	"context"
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
	"time"

	"github.com/aymanbagabas/go-udiff"
	"github.com/google/uuid"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
)

// edit_file and write_file share the code in this file, which makes sure that a crash
// never causes a change to be applied twice:
//
//  1. inspectMutation computes the change without making it, and returns the file's
//     hash before and after. The engine saves the hashes in its effect journal.
//  2. mutate writes the new content to a temporary file and renames it into place,
//     so the file always has either the old content or the new.
//  3. After a crash, reconcileMutation compares the file with the saved hashes to
//     find out whether step 2 happened.

// maxFileBytes is the largest file that the tools load into memory to change or search.
const maxFileBytes = 8 << 20

// mutationMu is held from reading a file until it has been replaced, so that concurrent
// edits do not overwrite each other. All runs share one lock, because one workspace can
// be inside another.
var mutationMu sync.Mutex

// mutation is implemented by the arguments of each tool that changes one file.
type mutation interface {
	target() string
	// replacesAll reports whether the new content takes no account of the old.
	replacesAll() bool
	// apply returns the file's new content, and a receipt: the sentence that reports
	// the change to the model.
	apply(old snapshot) (content, receipt string, err error)
}

// snapshot is the state of a file when it was read. info is nil if the file did not
// exist.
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

// mutationNote is saved in the effect journal before a file is changed. Before and
// After are hashes of the file's content.
type mutationNote struct {
	Path    string `json:"path"`
	Before  string `json:"before"`
	After   string `json:"after"`
	Receipt string `json:"receipt"`
	Unseen  bool   `json:"unseen,omitempty"`
}

func mutationTool[In mutation](f folder, name string) harness.Tool {
	tool := harness.NewTool(name, description(name), harness.WorkspaceWrite,
		func(ctx context.Context, in In) (harness.Output, error) { return f.mutate(ctx, in) },
		harness.Inspect(func(ctx context.Context, in In) (harness.Intent, error) { return f.inspectMutation(ctx, in) }),
		harness.Reconcile(func(ctx context.Context, _ In) (harness.Output, error) { return f.reconcileMutation(ctx) }))
	tool.Abort = func(ctx context.Context) error {
		_, _ = f.reconcileMutation(ctx) // Called only to remove a leftover temporary file.
		return nil
	}
	return tool
}

// change is the result of applying a mutation to a snapshot, before it is written.
type change struct {
	old              snapshot
	content, receipt string
	// unseen is set if the file has changes that the model has not read.
	unseen bool
}

func (c change) note() mutationNote {
	return mutationNote{Path: c.old.path, Before: c.old.hash(), After: hash(c.content), Receipt: c.receipt, Unseen: c.unseen}
}

// output returns the result of a change that has been made.
func (n mutationNote) output() harness.Output {
	if n.Unseen {
		return harness.Output{Text: n.Receipt + "\n[the file has also changed in other ways since you read it]"}
	}
	return harness.Output{Text: n.Receipt, Memo: seen(n.Path, n.After)}
}

// seen returns the memo that says which content of a file the model knows.
func seen(name, contentHash string) *harness.Memo {
	return &harness.Memo{Key: "workspace/seen/" + name, Value: contentHash}
}

// changedSinceRead reports whether a file is different from when the model last saw it.
func (f folder) changedSinceRead(ctx context.Context, now snapshot) (bool, error) {
	if f.memos == nil || now.info == nil {
		return false, nil
	}
	known, err := f.memos.Get(ctx, seen(now.path, "").Key)
	if err != nil || known != "" {
		return known != now.hash(), err
	}
	// The model can know the file only from a command, such as cat.
	ended, err := f.memos.Get(ctx, commandEnded().Key)
	last, parseErr := time.Parse(time.RFC3339Nano, ended)
	return parseErr == nil && now.info.ModTime().After(last), err
}

// commandEnded returns the memo that says when the model's latest command ended.
func commandEnded() *harness.Memo {
	return &harness.Memo{Key: "workspace/command-ended", Value: time.Now().Format(time.RFC3339Nano)}
}

// prepare computes the change that in would make to the file at the canonical path
// name. It writes nothing, and refuses to change git's hooks and settings.
func (f folder) prepare(ctx context.Context, v *view, name string, in mutation) (c change, err error) {
	if err := f.refuseGitControl(ctx, v, name, in.target()); err != nil {
		return change{}, err
	}
	if strings.HasSuffix(in.target(), "/") {
		return change{}, fileFailure(in.target(), syscall.EISDIR)
	}
	if c.old, err = v.snapshot(name); err != nil {
		return change{}, fileFailure(name, err)
	}
	if c.old.info == nil && !in.replacesAll() {
		return change{}, v.failure(name, fs.ErrNotExist)
	}
	if c.unseen, err = f.changedSinceRead(ctx, c.old); err != nil {
		return change{}, err
	}
	if c.unseen && in.replacesAll() {
		return change{}, fail("changed_since_read", "Read it again, and keep those changes in what you write.",
			"%s has changed since you read it, so nothing was written", name)
	}
	c.content, c.receipt, err = in.apply(c.old)
	if err == nil && len(c.content) > maxFileBytes {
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

func (f folder) inspectMutation(ctx context.Context, in mutation) (harness.Intent, error) {
	v, name, err := f.open(in.target())
	if err != nil {
		return harness.Intent{}, err
	}
	defer v.close()
	intent := harness.Intent{Summary: name, Reach: approvals.Reach{Paths: []string{name}, Contained: true}}
	c, err := f.prepare(ctx, v, name, in)
	if err != nil {
		return intent, err
	}
	encoded, err := json.Marshal(c.note())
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

// mutate changes the file. It computes the change again from the file's current
// content, so that it preserves edits that another run made after this call was
// inspected.
func (f folder) mutate(ctx context.Context, in mutation) (none harness.Output, _ error) {
	mutationMu.Lock()
	defer mutationMu.Unlock()
	if ctx.Err() != nil {
		return none, context.Cause(ctx)
	}
	v, name, err := f.open(in.target())
	if err != nil {
		return none, err
	}
	defer v.close()
	call := harness.CallFrom(ctx)
	var inspected mutationNote
	if json.Unmarshal([]byte(call.Note), &inspected) == nil && inspected.Path != name {
		return none, fail("path_changed", "Call again if you mean that file.",
			"%s led to %s when the call was allowed, and now leads to %s", in.target(), inspected.Path, name)
	}
	c, err := f.prepare(ctx, v, name, in)
	if err != nil {
		return none, err
	}

	dir, err := v.openDir(path.Dir(name), true)
	if err != nil {
		return none, fileFailure(name, err)
	}
	defer dir.Close()
	if err := replace(dir, c, tempFileName(call)); err != nil {
		return none, fileFailure(name, err)
	}
	if err := syncDir(dir); err != nil {
		return none, fmt.Errorf("%w: flush the folder of %s: %w", harness.ErrUncertain, name, err)
	}
	return c.note().output(), nil
}

// tempFileName is the same for every attempt at a call, so that a later attempt can
// remove the file that a crashed one left behind.
func tempFileName(call harness.Call) string {
	return ".belay-" + cmp.Or(call.Key, uuid.NewString()) + ".tmp"
}

// replace writes the new content to the file named temp, and renames that file over the
// original. It preserves the original's mode and, if it can, its owner.
func replace(dir *os.Root, c change, temp string) error {
	mode := fs.FileMode(0o666)
	if c.old.info != nil {
		mode = 0o600
	}
	_ = dir.Remove(temp)
	file, err := dir.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.WriteString(c.content)
	if err == nil && c.old.info != nil {
		if owner, ok := c.old.info.Sys().(*syscall.Stat_t); ok {
			// Set the group and the owner separately: any user can set a group that
			// they belong to, but only root can give a file to another user.
			_ = file.Chown(-1, int(owner.Gid))
			_ = file.Chown(int(owner.Uid), -1)
		}
		err = file.Chmod(c.old.info.Mode())
	}
	if err == nil {
		err = file.Sync()
	}
	if closeErr := file.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = dir.Rename(temp, path.Base(c.old.path))
	}
	if err != nil {
		_ = dir.Remove(temp)
	}
	return err
}

// reconcileMutation finds out whether an interrupted call changed its file. It returns
// the call's receipt if it did, [harness.ErrNotApplied] if it did not, and another
// error if there is no way to tell.
func (f folder) reconcileMutation(ctx context.Context) (none harness.Output, _ error) {
	call := harness.CallFrom(ctx)
	var n mutationNote
	if err := json.Unmarshal([]byte(call.Note), &n); err != nil {
		return none, fmt.Errorf("the journal has no hashes of the file: %w", err)
	}
	mutationMu.Lock()
	defer mutationMu.Unlock()
	v, name, err := f.open(n.Path)
	if err != nil {
		return none, err
	}
	defer v.close()
	// The earlier attempt may still be running in another process. Removing its
	// temporary file makes its rename fail, so it cannot change the file after this
	// check.
	_ = v.root.Remove(path.Join(path.Dir(name), tempFileName(call)))

	now, err := v.snapshot(name)
	if err != nil {
		return none, fileFailure(name, err)
	}
	switch now.hash() {
	case n.After:
		return n.output(), nil
	case n.Before:
		return none, harness.ErrNotApplied
	}
	return none, fmt.Errorf("%s is neither as it was before the call nor as the call would leave it", name)
}
