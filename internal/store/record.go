package store

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
)

// Record is the name under which a run stores one value of type T, as JSON.
type Record[T any] string

// The records that every run may have.
const (
	SpecRecord     Record[Spec]            = "spec"
	SnapshotRecord Record[HarnessSnapshot] = "pin"
	OutputRecord   Record[json.RawMessage] = "output"
	ResultRecord   Record[harness.Result]  = "result"
)

// Turn records one of the user's requests and its position in the conversation.
type Turn struct {
	Position int    `json:"position"`
	Request  string `json:"request"`
}

// TurnRecord holds a run's nth turn, counted from 1.
func TurnRecord(n int) Record[Turn] { return Record[Turn]("turn/" + strconv.Itoa(n)) }

// SignalRecord holds a payload that a client keeps out of Temporal's history.
func SignalRecord(id string) Record[wire.Signal] { return Record[wire.Signal]("signal/" + id) }

// Get returns a run's record, or [ErrNotFound].
func (name Record[T]) Get(ctx context.Context, r Reader, key runid.Key) (T, error) {
	return one(ctx, r, jsonColumn[T], `SELECT body FROM records WHERE run_key = $1 AND name = $2`, key, string(name))
}

// Put sets a run's record.
func (name Record[T]) Put(ctx context.Context, tx *Tx, key runid.Key, value T) error {
	return tx.exec(ctx, `INSERT INTO records VALUES ($1, $2, $3)
		ON CONFLICT (run_key, name) DO UPDATE SET body = excluded.body`, key, string(name), asJSON{value})
}

// Delete removes a run's record.
func (name Record[T]) Delete(ctx context.Context, tx *Tx, key runid.Key) error {
	return tx.exec(ctx, `DELETE FROM records WHERE run_key = $1 AND name = $2`, key, string(name))
}

// HarnessSnapshot is a copy of a run's harness, taken when the run began, so that later
// edits to the harness do not change the run.
type HarnessSnapshot struct {
	// Manifest is the whole harness. It is empty if the harness contains Go code, which
	// cannot be stored. Then only the fields of the next group are saved.
	//
	// It is not under the name "manifest", where workers of the first release look. They fail
	// a run whose manifest has a key that they do not know, as that of the preset coder has.
	// When they find no manifest, they use their own harness of the same name.
	Manifest []byte `json:"harness,omitempty"`
	Root     string `json:"root,omitempty"`

	Instructions string                   `json:"instructions,omitempty"`
	Models       map[string]harness.Model `json:"models,omitempty"`
	Grants       harness.Grants           `json:"grants,omitzero"`
	// Driver is the name of the driver that the run began with.
	Driver string `json:"driver,omitempty"`
	// Chosen says that nobody named the main model, and the worker chose it.
	Chosen bool `json:"chosen,omitempty"`
	// ChosenBecause gives the worker's reason for that choice.
	ChosenBecause string `json:"chosen_because,omitempty"`

	// Outdated has the next worker that binds the run replace this snapshot with one of its
	// current harness.
	Outdated bool `json:"outdated,omitempty"`
}

// UnmarshalJSON implements [json.Unmarshaler]. It also reads a manifest under its earlier name.
func (s *HarnessSnapshot) UnmarshalJSON(data []byte) error {
	type plain HarnessSnapshot
	return json.Unmarshal(data, &struct {
		*plain
		Earlier *[]byte `json:"manifest"`
	}{(*plain)(s), &s.Manifest})
}
