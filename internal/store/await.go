package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/runid"
)

// Waiting for events
//
// A reader that has caught up waits in [Store.AwaitEvents]. One goroutine looks for all of a
// process's readers, with one query for their trees' counters, and runs only while there are any.
// The writer may be another process, and PostgreSQL's LISTEN does not pass a connection pooler, so
// this must be a poll.
//
// The longer a reader has waited, and the more readers there are, the less often it looks. That
// keeps a stream of text smooth, and bounds what idle readers cost.
const (
	streamingPoll, streamingFor = 10 * time.Millisecond, time.Second
	busyPoll, busyFor           = 40 * time.Millisecond, time.Minute
	idlePoll                    = 250 * time.Millisecond
	// pollPerReader is how much each waiting reader adds to the pause between polls.
	pollPerReader = time.Millisecond

	treesPerQuery = 500
	pollTimeout   = 10 * time.Second
)

// readers holds the readers that wait for events. The zero value is ready to use.
type readers struct {
	mu      sync.Mutex
	waiting map[*reader]bool
	// changed tells the poller that a reader has come or gone. It is nil while no poller runs.
	changed chan struct{}
}

type reader struct {
	tree  runid.Key
	seq   int64
	since time.Time
	// due is when to look at the tree next.
	due  time.Time
	wake chan struct{}
}

// AwaitEvents waits until the number of a tree's newest event is no longer seq, or until ctx ends.
// It also returns if the tree has gone or the store fails, which the caller's next query will show.
func (s *Store) AwaitEvents(ctx context.Context, key runid.Key, seq int64) {
	now := time.Now()
	r := &reader{tree: key.Root(), seq: seq, since: now, due: nextPoll(now, 0, 0), wake: make(chan struct{})}
	s.readers.update(s, func() { s.readers.waiting[r] = true })
	select {
	case <-r.wake:
	case <-ctx.Done():
		s.readers.update(s, func() { delete(s.readers.waiting, r) })
	}
}

// nextPoll returns a multiple of the pause, so that readers with the same pause share a query.
func nextPoll(now time.Time, waited time.Duration, readers int) time.Time {
	pause := streamingPoll
	if waited > busyFor {
		pause = idlePoll
	} else if waited > streamingFor {
		pause = busyPoll
	}
	if waited > streamingFor {
		pause = max(pause, (time.Duration(readers) * pollPerReader).Truncate(busyPoll))
	}
	return now.Truncate(pause).Add(pause)
}

// update changes the set of readers, and makes sure that a poller knows.
func (rs *readers) update(s *Store, change func()) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if rs.changed == nil {
		rs.waiting, rs.changed = map[*reader]bool{}, make(chan struct{}, 1)
		go rs.poll(s, rs.changed)
	}
	change()
	select {
	case rs.changed <- struct{}{}:
	default:
	}
}

func (rs *readers) poll(s *Store, changed <-chan struct{}) {
	for {
		due, next := rs.takeDue(time.Now())
		if next.IsZero() {
			return
		}
		for batch := range slices.Chunk(due, treesPerQuery) {
			rs.wakeChanged(batch, s.lastSeqs(batch))
		}
		select {
		case <-time.After(time.Until(next)):
		case <-changed:
		}
	}
}

// takeDue returns the readers to look for now, and the time of the next look. If no reader is left,
// that time is zero, and the poller must end.
func (rs *readers) takeDue(now time.Time) (due []*reader, next time.Time) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for r := range rs.waiting {
		if !r.due.After(now) {
			due, r.due = append(due, r), nextPoll(now, now.Sub(r.since), len(rs.waiting))
		}
		if next.IsZero() || r.due.Before(next) {
			next = r.due
		}
	}
	if next.IsZero() {
		rs.changed = nil
	}
	return due, next
}

func (rs *readers) wakeChanged(batch []*reader, seqs map[runid.Key]int64) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range batch {
		if seq, found := seqs[r.tree]; !found || seq != r.seq {
			delete(rs.waiting, r)
			close(r.wake)
		}
	}
}

// lastSeqs returns the counters of the readers' trees. If the store fails, it returns none.
func (s *Store) lastSeqs(batch []*reader) map[runid.Key]int64 {
	ctx, cancel := context.WithTimeout(context.Background(), pollTimeout)
	defer cancel()
	seqs := map[runid.Key]int64{}
	var (
		trees        []any
		placeholders []string
	)
	for _, r := range batch {
		if _, listed := seqs[r.tree]; !listed {
			seqs[r.tree], trees = 0, append(trees, string(r.tree))
			placeholders = append(placeholders, s.placeholder(len(trees)))
		}
	}
	type counter struct {
		tree runid.Key
		seq  int64
	}
	counters, _ := all(ctx, s.Reader, func(c *counter) []any { return []any{&c.tree, &c.seq} },
		`SELECT root_key, last_seq FROM trees WHERE root_key IN (`+strings.Join(placeholders, ",")+`)`, trees...)
	clear(seqs)
	for _, c := range counters {
		seqs[c.tree] = c.seq
	}
	return seqs
}

// placeholder returns the nth placeholder of a long list. SQLite's driver looks up a numbered one
// among all the arguments, which would take quadratic time.
func (s *Store) placeholder(n int) string {
	if s.IsShared() {
		return fmt.Sprint("$", n)
	}
	return "?"
}
