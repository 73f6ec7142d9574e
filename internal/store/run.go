package store

import (
	"context"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store/ledger"
	"github.com/belay/belay/model"
)

// Run is a run's row. Only Status, FinishedAt and Progress ever change.
type Run struct {
	Key       runid.Key
	Identity  harness.Identity
	Harness   string
	Workspace string
	// Title is the start of the task.
	Title     string
	CreatedAt time.Time
	// Base is the run whose conversation this run continues, if any. The first
	// BaseLength entries are read from that run and are not copied.
	Base       runid.Key
	BaseLength int

	// Status is never [harness.AwaitingInput]. Readers derive that status from the open
	// requests.
	Status     harness.Status
	FinishedAt time.Time
	Progress
}

// Progress is how far a run's conversation has come.
type Progress struct {
	// Begun is set once a worker has checked the run and stored its first message.
	Begun bool `json:"begun,omitempty"`
	// Private is the run's [Spec.Private].
	Private bool `json:"private,omitempty"`
	// HarnessMoves counts how often the run has been told to move to the current harness.
	HarnessMoves int `json:"harness_moves,omitempty"`
	// Length counts the conversation's entries, including the positions that are
	// reserved for the results of open calls.
	Length int `json:"length"`
	// Cut is the position of the first entry that is not summarised.
	Cut int `json:"cut,omitempty"`
	// Round counts the model's replies in the whole conversation. RunRounds counts only
	// those of this run.
	Round     int `json:"round"`
	RunRounds int `json:"run_rounds"`
	// ToolRounds counts this turn's replies with tool calls.
	ToolRounds int `json:"tool_rounds,omitempty"`
	// Mistakes counts the unusable replies since the last good one.
	Mistakes int `json:"mistakes,omitempty"`

	// Turn counts the user's requests, and SourcesTurn is the last turn for which the
	// context sources were loaded.
	Turn        int `json:"turn"`
	SourcesTurn int `json:"briefed"`
	// Revising is set from a completion policy's first objection to the end of
	// the turn.
	Revising bool `json:"revising,omitempty"`
	// Answered is set when the run's final answer has been accepted. The run takes no
	// more input while it is set.
	Answered bool `json:"answered,omitempty"`

	// TokenCap is set when the model TokenCapModel has refused a request as too long,
	// although it seemed to fit the context window. Later requests to that model are
	// kept below this number of tokens.
	TokenCap      int    `json:"token_cap,omitempty"`
	TokenCapModel string `json:"token_cap_model,omitempty"`

	// Omitted lists what a provider has refused. Later requests leave it out.
	Omitted []Omission `json:"omitted,omitempty"`

	Usage model.Usage `json:"usage"`
}

// Omission says that the images and files of one transcript entry are left out of
// requests. If Whole is set, the entry's text is left out too.
type Omission struct {
	Position int  `json:"position"`
	Whole    bool `json:"whole,omitempty"`
}

const runColumns = `key, tenant, user_id, session, harness, workspace, title, created_at,
	base_key, base_length, status, finished_at, progress`

func runFields(r *Run) []any {
	return []any{
		&r.Key, &r.Identity.Tenant, &r.Identity.User, &r.Identity.Session, &r.Harness, &r.Workspace, &r.Title,
		asMicros{&r.CreatedAt}, &r.Base, &r.BaseLength, &r.Status, asMicros{&r.FinishedAt}, asJSON{&r.Progress},
	}
}

// Run returns one run.
func (r Reader) Run(ctx context.Context, key runid.Key) (Run, error) {
	return one(ctx, r, runFields, `SELECT `+runColumns+` FROM runs WHERE key = $1`, key)
}

// OpenChildren returns a run's unfinished children. If parent is empty, it returns the
// unfinished root runs of every tenant.
func (r Reader) OpenChildren(ctx context.Context, parent runid.Key) ([]Run, error) {
	return all(ctx, r, runFields,
		`SELECT `+runColumns+` FROM runs WHERE parent_key = $1 AND finished_at = 0 ORDER BY created_at, key`, parent)
}

// Filter selects root runs of one tenant. Its other fields are optional.
type Filter struct {
	Tenant, User, Session, Workspace string
	Harness                          string
	// Status and Search are as in belay.ListOptions.
	Status, Search string
	OpenOnly       bool
	// After is the last run of the previous page, or nil for the first page.
	After *Run
	Limit int
}

// Listed is a run in a list.
type Listed struct {
	Run
	// Waiting says that the run or a child has an open request.
	Waiting bool
}

// hasOpenRequest is the column of [Listed.Waiting].
const hasOpenRequest = `EXISTS (SELECT 1 FROM requests WHERE requests.root_key = runs.key AND decision IS NULL)`

// conditions returns the filter as conditions on the table of runs, and their arguments.
func (f Filter) conditions() (where []string, args []any) {
	where, args = []string{"tenant = $1", "parent_key = ''"}, []any{f.Tenant}
	for _, match := range [][2]string{{"user_id", f.User}, {"session", f.Session}, {"workspace", f.Workspace}, {"harness", f.Harness}} {
		if match[1] != "" {
			args = append(args, match[1])
			where = append(where, fmt.Sprintf("%s = $%d", match[0], len(args)))
		}
	}
	if f.OpenOnly {
		where = append(where, "finished_at = 0")
	}
	switch f.Status {
	case "":
	case string(harness.AwaitingInput):
		where = append(where, "finished_at = 0", hasOpenRequest)
	case "paused":
		where = append(where, "finished_at = 0", "EXISTS (SELECT 1 FROM pauses WHERE pauses.root_key = runs.key)")
	default:
		args = append(args, f.Status)
		where = append(where, fmt.Sprintf("status = $%d AND (status <> 'running' OR NOT %s)", len(args), hasOpenRequest))
	}
	for word := range strings.FieldsSeq(asColumn(f.Search)) {
		args = append(args, "%"+likeEscaper.Replace(word)+"%")
		where = append(where, fmt.Sprintf(`LOWER(substr(key, length(tenant) + 2) || ' ' || title) LIKE LOWER($%d) ESCAPE '\'`, len(args)))
	}
	if f.After != nil {
		args = append(args, asMicros{&f.After.CreatedAt}, f.After.Key)
		where = append(where, fmt.Sprintf("(created_at, key) < ($%d, $%d)", len(args)-1, len(args)))
	}
	return where, args
}

// Runs returns a page of root runs, newest first.
func (r Reader) Runs(ctx context.Context, f Filter) ([]Listed, error) {
	where, args := f.conditions()
	args = append(args, f.Limit)
	return all(ctx, r, func(l *Listed) []any { return append(runFields(&l.Run), &l.Waiting) }, fmt.Sprintf(
		`SELECT %s, %s FROM runs WHERE %s ORDER BY created_at DESC, key DESC LIMIT $%d`,
		runColumns, hasOpenRequest, strings.Join(where, " AND "), len(args)), args...)
}

// Ledger returns the budget of the tree that a run belongs to.
func (r Reader) Ledger(ctx context.Context, key runid.Key) (ledger.Ledger, error) {
	return one(ctx, r, jsonColumn[ledger.Ledger], `SELECT ledger FROM trees WHERE root_key = $1`, key.Root())
}

// RunTx is a transaction on one run, which holds the lock of the run's tree. Changes to
// its Run and Ledger fields are saved when it commits.
type RunTx struct {
	*tree
	Run *Run
}

// tree is the state that all the runs in one transaction share.
type tree struct {
	*Tx
	store  *Store
	root   runid.Key
	Ledger ledger.Ledger
	// held is what the table quota_holds says that the tree has reserved.
	held    ledger.Amount
	lastSeq int64
	// observer may be nil.
	observer *Observer
}

// UpdateRun runs f in a transaction that holds the lock of the run's tree, and commits
// if f returns nil. It does not check whether the run has finished.
func (s *Store) UpdateRun(ctx context.Context, key runid.Key, f func(*RunTx) error) error {
	return s.Update(ctx, func(tx *Tx) error { return s.updateRun(ctx, tx, key, f) })
}

func (s *Store) updateRun(ctx context.Context, tx *Tx, key runid.Key, f func(*RunTx) error) error {
	t, err := one(ctx, tx.Reader, func(t *tree) []any { return []any{&t.lastSeq, asJSON{&t.Ledger}} },
		`SELECT last_seq, ledger FROM trees WHERE root_key = $1`+s.forUpdate(), key.Root())
	if err != nil {
		return err
	}
	t.Tx, t.store, t.root, t.observer = tx, s, key.Root(), s.observer.Load()
	if t.Ledger.HoldsQuota {
		t.held = t.Ledger.Reserved()
	}
	if err := t.With(ctx, key, f); err != nil {
		return err
	}
	if err := t.saveUsage(ctx); err != nil {
		return err
	}
	return tx.exec(ctx, `UPDATE trees SET last_seq = $2, ledger = $3 WHERE root_key = $1`,
		key.Root(), t.lastSeq, asJSON{t.Ledger})
}

// forUpdate returns the clause that locks the rows that a query reads. SQLite needs
// none, because a transaction locks the whole database.
func (s *Store) forUpdate() string {
	if s.writer != nil {
		return ""
	}
	return " FOR UPDATE"
}

// With calls f on a run of the same tree, within the same transaction, and saves the
// changes that f makes to that run.
func (t *tree) With(ctx context.Context, key runid.Key, f func(*RunTx) error) error {
	before, err := t.Run(ctx, key)
	if err != nil {
		return err
	}
	run := before
	if err := f(&RunTx{tree: t, Run: &run}); err != nil || reflect.DeepEqual(run, before) {
		return err
	}
	if run.Status == before.Status && run.FinishedAt.Equal(before.FinishedAt) {
		// Setting those two columns would make SQLite rewrite the indexes that depend on them.
		return t.exec(ctx, `UPDATE runs SET progress = $2 WHERE key = $1`, key, asJSON{run.Progress})
	}
	return t.exec(ctx, `UPDATE runs SET status = $2, finished_at = $3, progress = $4 WHERE key = $1`,
		key, run.Status, asMicros{&run.FinishedAt}, asJSON{run.Progress})
}
