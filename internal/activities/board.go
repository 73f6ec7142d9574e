package activities

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/plan"
	"github.com/belay/belay/internal/schedule"
	"github.com/belay/belay/internal/store"
)

// job is what a run of a graph, a repeat or a plan is to do. It never changes.
type job struct {
	Node graph.Node `json:"node"`
	// Scope is the graph's part in the names of its functions.
	Scope string      `json:"scope"`
	Entry store.State `json:"entry,omitempty"`
	// Slots is the admission limit, unless the run's spec has one.
	Slots int `json:"slots"`
}

// move is one entry in the log of a graph's run. The log and the outcomes that
// it refers to are all there is to the run's progress.
type move struct {
	At      time.Time `json:"at"`
	Ended   []string  `json:"ended,omitempty"`
	Started []string  `json:"started,omitempty"`

	Revised *revised `json:"revised,omitempty"`
	// Planned says that the planner has had its last word.
	Planned *planned `json:"planned,omitempty"`
	// Sealed says that the graph is done, and takes no more revisions.
	Sealed bool `json:"sealed,omitempty"`
}

type revised struct {
	Hash  string      `json:"hash"`
	Plan  plan.Plan   `json:"plan"`
	Graph graph.Graph `json:"graph"`
}

// planned has a reason if the planner failed.
type planned struct {
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// outcome is how a node ended, as it is stored.
type outcome struct {
	schedule.Outcome
	Written store.State `json:"patch,omitempty"`
}

const (
	jobRecord store.Record[job] = "graph/job"
	// patchRecord holds what a nested graph or a repeat gives its parent.
	patchRecord store.Record[store.State] = "graph/patch"
)

func moveRecord(n int) store.Record[move] { return store.Record[move](fmt.Sprint("graph/move/", n)) }
func outcomeRecord(id string) store.Record[outcome] {
	return store.Record[outcome]("graph/outcome/" + id)
}

// board is a graph's run as far as its log has been read. A worker keeps it
// between activities, so that a node costs the same in a graph of any size.
type board struct {
	job
	entry    graph.State
	progress *schedule.Progress
	moves    int
	// cancel holds the running nodes that the driver has not yet been told to cancel.
	cancel []string

	plan plan.Plan
	// applied holds the hashes of the plan's revisions.
	applied map[string]bool
	planned *planned
	sealed  bool
}

// loadBoard returns [store.ErrNotFound] for a run that has no job.
func loadBoard(ctx context.Context, r store.Reader, run store.Run) (b *board, err error) {
	b = &board{applied: map[string]bool{}}
	if b.job, err = jobRecord.Get(ctx, r, run.Key); err != nil {
		return nil, err
	}
	if b.entry, err = r.UnpackState(ctx, run, b.Entry); err != nil {
		return nil, err
	}
	if b.Node.Plan == nil {
		b.planned = &planned{}
	}
	if b.progress, err = schedule.BeginWithin(b.Node); err != nil {
		return nil, err
	}
	return b, b.catchUp(ctx, r, run)
}

// catchUp applies the moves that were stored since, here or on other workers.
func (b *board) catchUp(ctx context.Context, r store.Reader, run store.Run) error {
	for {
		m, err := moveRecord(b.moves).Get(ctx, r, run.Key)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		if _, err := b.apply(ctx, r, run, m); err != nil {
			return err
		}
	}
}

// apply returns the nodes that a move ends.
func (b *board) apply(ctx context.Context, r store.Reader, run store.Run, m move) ([]harness.NodeReport, error) {
	if m.Revised != nil {
		progress, err := b.progress.Revise(m.Revised.Graph, m.At)
		if err != nil {
			return nil, err
		}
		b.progress, b.plan, b.applied[m.Revised.Hash] = progress, m.Revised.Plan, true
	}
	for _, id := range m.Ended {
		ended, err := outcomeRecord(id).Get(ctx, r, run.Key)
		if err == nil {
			ended.Patch, err = r.UnpackState(ctx, run, ended.Written)
		}
		if err != nil {
			return nil, err
		}
		b.progress.Finish(ended.Outcome)
	}
	for _, id := range m.Started {
		b.progress.Start(id)
	}
	if m.Planned != nil {
		b.planned = m.Planned
	}
	b.moves, b.sealed = b.moves+1, b.sealed || m.Sealed
	news := b.progress.News()
	b.cancel = news.Cancel
	return news.Ended, nil
}

// make applies a move, stores it and announces the nodes that it ends.
func (b *board) make(ctx context.Context, tx *store.RunTx, m move) error {
	m.At = store.Now()
	record := moveRecord(b.moves)
	ended, err := b.apply(ctx, tx.Reader, *tx.Run, m)
	if err != nil {
		return err
	}
	if err := announceEnds(ctx, tx, ended); err != nil {
		return err
	}
	return record.Put(ctx, tx.Tx, tx.Run.Key, m)
}

func announceEnds(ctx context.Context, tx *store.RunTx, ended []harness.NodeReport) error {
	for _, report := range ended {
		if err := tx.Emit(ctx, harness.NodeFinished, report); err != nil {
			return err
		}
	}
	return nil
}

// keptBoard is a worker's copy of a run's board.
type keptBoard struct {
	mu    sync.Mutex
	board *board
}

// withBoard lends f the run's board, which must not outlive it. After an error
// the board may be ahead of the store, and is forgotten.
func (o *op) withBoard(ctx context.Context, f func(*board) error) (err error) {
	if err := o.bind(ctx); err != nil {
		return err
	}
	kept := &o.bound.graph
	kept.mu.Lock()
	defer kept.mu.Unlock()
	b := kept.board
	if kept.board = nil; b == nil {
		b, err = loadBoard(ctx, o.store.Reader, o.run)
	} else {
		err = b.catchUp(ctx, o.store.Reader, o.run)
	}
	if err == nil {
		err = f(b)
	}
	if err == nil {
		kept.board = b
	}
	return err
}

// onBoard is withBoard in a transaction, in which f can make moves.
func (o *op) onBoard(ctx context.Context, f func(*store.RunTx, *board) error) error {
	return o.withBoard(ctx, func(b *board) error {
		return o.update(ctx, func(tx *store.RunTx) error {
			if err := b.catchUp(ctx, tx.Reader, o.run); err != nil {
				return err
			}
			return f(tx, b)
		})
	})
}
