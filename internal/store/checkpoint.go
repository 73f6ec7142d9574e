package store

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/files/checkpoint"
	"github.com/belay/belay/internal/runid"
)

// CallCheckpoints names the checkpoints from before and after one execution of a tool call. The
// files themselves are on the worker.
type CallCheckpoints struct {
	Run    runid.Key `json:"run"`
	CallID string    `json:"call_id"`
	// Retry is the call's [Call.Retries] at this execution.
	Retry int `json:"retry,omitempty"`
	// Worktree names the worktree that the call worked in, if any.
	Worktree string `json:"worktree,omitempty"`
	// Seq is the event at which the call ended or, until then, started.
	Seq int64 `json:"seq"`
	// Span has no After until the call has ended.
	checkpoint.Span
	// LeftOut lists paths that the call said it would write, and that checkpoints leave out.
	LeftOut []string `json:"left_out,omitempty"`
	// Missing says why a checkpoint could not be taken.
	Missing string `json:"missing,omitempty"`
}

// PutCheckpoints stores the checkpoints of a call.
func (tx *Tx) PutCheckpoints(ctx context.Context, c CallCheckpoints) error {
	return tx.exec(ctx, `INSERT INTO checkpoints VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (root_key, run_key, call_id, retry) DO UPDATE SET body = excluded.body`, c.Run.Root(), c.Run, c.CallID, c.Retry, asJSON{c})
}

// CallCheckpoints returns the checkpoints of a call's latest execution.
func (r Reader) CallCheckpoints(ctx context.Context, key runid.Key, call Call) (CallCheckpoints, error) {
	return one(ctx, r, jsonColumn[CallCheckpoints], `SELECT body FROM checkpoints WHERE root_key = $1 AND run_key = $2 AND call_id = $3 AND retry = $4`,
		key.Root(), key, call.ID, call.Retries)
}

// Checkpoints returns the checkpoints of the calls of a run and of its descendants.
func (r Reader) Checkpoints(ctx context.Context, key runid.Key) ([]CallCheckpoints, error) {
	return all(ctx, r, jsonColumn[CallCheckpoints], `SELECT body FROM checkpoints
		WHERE root_key = $1 AND (run_key = $2 OR substr(run_key, 1, length(CAST($3 AS TEXT))) = $3)`, key.Root(), key, string(key)+"/")
}

// Subtree returns the keys of a run and of its descendants, with each parent before its children.
func (r Reader) Subtree(ctx context.Context, key runid.Key) ([]runid.Key, error) {
	keys, err := all(ctx, r, plainColumn[runid.Key], `SELECT key FROM runs WHERE root_key = $1`, key.Root())
	slices.Sort(keys)
	return slices.DeleteFunc(keys, func(other runid.Key) bool { return !strings.HasPrefix(string(other)+"/", string(key)+"/") }), err
}

// ID returns a random name for the store, which never changes.
func (s *Store) ID(ctx context.Context) (string, error) {
	if known := s.id.Load(); known != nil {
		return *known, nil
	}
	id, err := one(ctx, s.Reader, plainColumn[string], `SELECT id FROM store_identity`)
	if errors.Is(err, ErrNotFound) {
		err = s.Update(ctx, func(tx *Tx) error {
			return tx.exec(ctx, `INSERT INTO store_identity VALUES (1, $1) ON CONFLICT DO NOTHING`, uuid.NewString())
		})
		if err == nil {
			return s.ID(ctx)
		}
	}
	if err == nil {
		s.id.Store(&id)
	}
	return id, err
}

// Undo is an undo that has not been redone.
type Undo struct {
	// To is the event after which the run's calls are undone.
	To int64 `json:"to"`
	// Span is what the undo changed.
	checkpoint.Span
}

// Redo is a redo of the calls that ended after the event From, and at or before To.
type Redo struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
	checkpoint.Span
}

// These records concern a run's files.
const (
	// UndosRecord lists a run's undos. Each goes back further than the one before.
	UndosRecord Record[[]Undo] = "undos"
	// ForcedRedoRecord holds the latest redo that discarded somebody's changes, so that the next
	// undo can bring them back.
	ForcedRedoRecord Record[Redo] = "forced-redo"
	// ChangesRecord holds what a run had changed at the end of its latest turn.
	ChangesRecord Record[*harness.Changes] = "changes"
	// AttemptsRecord holds the comparison of a run's attempts.
	AttemptsRecord Record[[]harness.Attempt] = "attempts"
	// LeftRunningRecord lists the IDs of the calls that have left something running.
	LeftRunningRecord Record[[]string] = "left-running"
)

// FileTask is the progress and the result of a [wire.FileTask]. It is in the store, and not in
// Temporal's history, because it holds the names and the content of files.
type FileTask struct {
	// Plan is stored before any of it is carried out.
	Plan *checkpoint.Plan `json:"plan,omitempty"`
	Done bool             `json:"done,omitempty"`
	// Refusal says why the task cannot be done, and Failure why it has failed.
	Refusal   string   `json:"refusal,omitempty"`
	Failure   string   `json:"failure,omitempty"`
	Conflicts []string `json:"conflicts,omitempty"`

	Changes harness.Changes `json:"changes,omitzero"`
	Patch   []byte          `json:"patch,omitempty"`
	// Paths lists the files that the task has changed, and Skipped those that changed under it.
	Paths   []string `json:"paths,omitempty"`
	Skipped []string `json:"skipped,omitempty"`
	// Branch is the branch that the task has merged or pushed. Into is where a merge went, and
	// Commit is the newest commit of a push.
	Branch string `json:"branch,omitempty"`
	Into   string `json:"into,omitempty"`
	Commit string `json:"commit,omitempty"`
	// Deleted maps the branches that the task has discarded to their last commits.
	Deleted map[string]string `json:"deleted,omitempty"`
}

// FileTaskRecord holds the file task with the given ID, until its client has read the result.
func FileTaskRecord(id string) Record[FileTask] { return Record[FileTask]("file-task/" + id) }
