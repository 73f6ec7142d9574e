// Package graphstate is the stored state of a run that executes a graph, a repeat or
// a plan.
//
// The state consists of a [Spec], which never changes, an append-only log of
// [LogEntry] records, and one [Outcome] record for each node that has ended. Replaying
// the log gives a [State]. Any worker can therefore rebuild the state after a crash,
// and a worker that has it in memory reads only the new entries.
package graphstate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/graphs/planner"
	"github.com/belay/belay/internal/graphs/schedule"
	"github.com/belay/belay/internal/store"
)

// Spec is what the run has to do.
type Spec struct {
	Node graph.Node `json:"node"`
	// Scope is the graph's part of the names under which its functions are called.
	Scope string `json:"scope"`
	// Initial is the graph state that the run starts from.
	Initial store.State `json:"entry,omitempty"`
	// AdmissionLimit applies unless the run's settings have a limit of their own.
	AdmissionLimit int `json:"slots"`
}

// plainSpec is a [Spec] without its JSON methods.
type plainSpec Spec

// MarshalJSON implements [json.Marshaler]. A worker of an earlier release would take a node of a
// kind that it does not know for an empty graph, and so skip an approval. A spec with such a node
// is wrapped in an array, which that worker cannot decode, so Temporal retries on a newer one.
func (s Spec) MarshalJSON() ([]byte, error) {
	isNewKind := func(n graph.Node) bool { return n.ForEach != nil || n.Approval != nil || n.Sleep != 0 }
	if body, _ := s.Node.Body(); isNewKind(s.Node) || body.Any(isNewKind) {
		return json.Marshal([1]plainSpec{plainSpec(s)})
	}
	return json.Marshal(plainSpec(s))
}

// UnmarshalJSON implements [json.Unmarshaler].
func (s *Spec) UnmarshalJSON(data []byte) error {
	if data[0] == '[' {
		return json.Unmarshal(data, &[1]*plainSpec{(*plainSpec)(s)})
	}
	return json.Unmarshal(data, (*plainSpec)(s))
}

// LogEntry is one change to the progress of a graph.
type LogEntry struct {
	At      time.Time `json:"at"`
	Ended   []string  `json:"ended,omitempty"`
	Started []string  `json:"started,omitempty"`

	Revision *Revision `json:"revised,omitempty"`
	// Planned records that the planner has finished.
	Planned *PlannerResult `json:"planned,omitempty"`
	// Sealed records that the graph is done, and takes no more revisions.
	Sealed bool `json:"sealed,omitempty"`
}

// Revision is a plan after a change, and the graph that it stands for.
type Revision struct {
	// Hash identifies the change, so that it is applied only once.
	Hash  string       `json:"hash"`
	Plan  planner.Plan `json:"plan"`
	Graph graph.Graph  `json:"graph"`
}

// PlannerResult has a reason and a message if the planner failed.
type PlannerResult struct {
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// Outcome is how a node ended, in its stored form.
type Outcome struct {
	schedule.Outcome
	// Written is the node's patch, with its large values stored as artifacts.
	Written store.State `json:"patch,omitempty"`
}

// SpecRecord holds a run's [Spec].
const SpecRecord store.Record[Spec] = "graph/job"

// OutcomeRecord holds a node's [Outcome].
func OutcomeRecord(id string) store.Record[Outcome] {
	return store.Record[Outcome]("graph/outcome/" + id)
}

// PassRecord holds all that a repeat has written by the end of a pass.
func PassRecord(pass int) store.Record[store.State] {
	return store.Record[store.State](fmt.Sprint("graph/pass/", pass))
}

// NodeStep returns the name of a node's step. A node is not named by the workflow's step
// number, so that its call and its admission slot can be found from its ID alone.
func NodeStep(id string) string { return nodeStepPrefix + id }

// IsNodeStep reports whether a name came from [NodeStep].
func IsNodeStep(name string) bool { return strings.HasPrefix(name, nodeStepPrefix) }

const nodeStepPrefix = "node/"

// PutOutcome stores how a node ended.
func PutOutcome(ctx context.Context, tx *store.RunTx, outcome schedule.Outcome) error {
	packed, err := tx.PackState(ctx, outcome.Patch)
	if err != nil {
		return err
	}
	return OutcomeRecord(outcome.ID).Put(ctx, tx.Tx, tx.Run.Key, Outcome{Outcome: outcome, Written: packed})
}

func logRecord(n int) store.Record[LogEntry] {
	return store.Record[LogEntry](fmt.Sprint("graph/move/", n))
}

// State is a graph's progress, as far as its log has been read.
type State struct {
	Spec
	// Values is [Spec.Initial] with its artifacts loaded.
	Values graph.State
	// Items is the list of a for_each.
	Items    []json.RawMessage
	Progress *schedule.Progress
	// ToCancel lists the running nodes that the last entry made unnecessary.
	ToCancel []string

	Plan planner.Plan
	// PlanGraph is the graph that Plan stands for.
	PlanGraph graph.Graph
	// Applied holds the hashes of the plan's revisions.
	Applied map[string]bool
	// Planned is nil while a planner is still writing the plan.
	Planned *PlannerResult
	Sealed  bool

	logLength int
}

// Load reads a run's state. It returns [store.ErrNotFound] if the run has no [Spec].
func Load(ctx context.Context, r store.Reader, run store.Run) (s *State, err error) {
	s = &State{Applied: map[string]bool{}}
	if s.Spec, err = SpecRecord.Get(ctx, r, run.Key); err != nil {
		return nil, err
	}
	if s.Values, err = r.UnpackState(ctx, run, s.Initial); err != nil {
		return nil, err
	}
	if s.Node.Plan == nil {
		s.Planned = &PlannerResult{}
	}
	if each := s.Node.ForEach; each != nil {
		if err := json.Unmarshal(s.Values[each.Key()], &s.Items); err != nil {
			return nil, err
		}
	}
	if s.Progress, err = schedule.BeginWithin(s.Node, len(s.Items)); err != nil {
		return nil, err
	}
	return s, s.CatchUp(ctx, r, run)
}

// LoadFinished is [Load] for a run that has finished. The log of such a run does not record
// the end of the nodes that were still running, but [Report] has given each an outcome.
func LoadFinished(ctx context.Context, r store.Reader, run store.Run) (*State, error) {
	s, err := Load(ctx, r, run)
	if err != nil || s.IsNew() {
		return s, err
	}
	_, err = s.apply(ctx, r, run, LogEntry{Ended: s.runningNodes()})
	return s, err
}

// Work returns the node with an ID, and the state that it sees. For an item of a for_each, that is
// the node that does the item's work. The error is a conflict among the node's inputs.
func (s *State) Work(id string) (graph.Node, graph.State, error) {
	if each := s.Node.ForEach; each != nil {
		return schedule.ItemWork(*each, id), s.Values.With(graph.State{each.Key(): s.Items[s.Progress.Index[id]]}), nil
	}
	node, _ := s.Progress.Node(id)
	seen, conflict := s.Progress.View(id, s.Values)
	return node, seen, conflict
}

// IsNew reports whether the log is empty.
func (s *State) IsNew() bool { return s.logLength == 0 }

func (s *State) runningNodes() (ids []string) {
	for _, report := range s.Progress.Reports() {
		if report.Status == harness.NodeRunning {
			ids = append(ids, report.ID)
		}
	}
	return ids
}

// CatchUp applies the log entries that have been stored since the state was read.
func (s *State) CatchUp(ctx context.Context, r store.Reader, run store.Run) error {
	for {
		entry, err := logRecord(s.logLength).Get(ctx, r, run.Key)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := s.apply(ctx, r, run, entry); err != nil {
			return err
		}
	}
}

// Append applies a new entry, stores it, and emits an event for each node that it ends.
func (s *State) Append(ctx context.Context, tx *store.RunTx, entry LogEntry) error {
	entry.At = store.Now()
	record := logRecord(s.logLength)
	ended, err := s.apply(ctx, tx.Reader, *tx.Run, entry)
	if err != nil {
		return err
	}
	if err := emitFinished(ctx, tx, ended); err != nil {
		return err
	}
	return record.Put(ctx, tx.Tx, tx.Run.Key, entry)
}

// apply returns the nodes that an entry ends, including those that it skips.
func (s *State) apply(ctx context.Context, r store.Reader, run store.Run, entry LogEntry) ([]harness.NodeReport, error) {
	if revision := entry.Revision; revision != nil {
		progress, err := s.Progress.Revise(revision.Graph, entry.At)
		if err != nil {
			return nil, err
		}
		s.Progress, s.Plan, s.PlanGraph = progress, revision.Plan, revision.Graph
		s.Applied[revision.Hash] = true
	}
	for _, id := range entry.Ended {
		outcome, err := OutcomeRecord(id).Get(ctx, r, run.Key)
		if err != nil {
			return nil, err
		}
		if outcome.Patch, err = r.UnpackState(ctx, run, outcome.Written); err != nil {
			return nil, err
		}
		s.Progress.Finish(outcome.Outcome)
	}
	for _, id := range entry.Started {
		s.Progress.Start(id)
	}
	s.Planned = cmp.Or(entry.Planned, s.Planned)
	s.Sealed = s.Sealed || entry.Sealed
	s.logLength++
	news := s.Progress.News()
	s.ToCancel = news.Cancel
	return news.Ended, nil
}

func emitFinished(ctx context.Context, tx *store.RunTx, ended []harness.NodeReport) error {
	for _, report := range ended {
		if err := tx.Emit(ctx, harness.NodeFinished, report); err != nil {
			return err
		}
	}
	return nil
}
