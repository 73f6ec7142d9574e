package binding

import (
	"context"
	"fmt"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// The limits that a run's sources share.
const (
	maxEntries      = 32
	maxSourceBytes  = 65_536
	maxSourceTokens = 16_000
	sourceTimeout   = 5 * time.Second
)

// Loaded holds the entries that a run's sources returned.
type Loaded struct {
	TaskState, Sources []harness.Entry
	// Warnings say which sources and entries were left out.
	Warnings []string
}

// Load loads all sources concurrently, and adds the guides of the toolkits that are
// not hidden. If not everything fits the limits, the task state is kept first.
func (s *Set) Load(ctx context.Context, query string, estimate func(model.Request) int) Loaded {
	return s.load(ctx, query, estimate, nil, true)
}

// Reload loads the task state again, but not the other sources. kept holds the entries
// that those sources gave earlier, and Reload returns the ones that still fit.
func (s *Set) Reload(ctx context.Context, query string, estimate func(model.Request) int, kept []harness.Entry) Loaded {
	return s.load(ctx, query, estimate, kept, false)
}

type answer struct {
	entries []harness.Entry
	err     error
}

func (s *Set) load(ctx context.Context, query string, estimate func(model.Request) int, others []harness.Entry, all bool) Loaded {
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	answers := make([]chan answer, len(s.sources))
	for i, source := range s.sources {
		if !all && !source.TaskState {
			continue
		}
		answers[i] = make(chan answer, 1)
		go func() {
			var got answer
			got.err = recoverPanic(func() (err error) { got.entries, err = source.Load(ctx, query); return err })
			answers[i] <- got
		}()
	}

	var loaded Loaded
	var state []harness.Entry
	for i, source := range s.sources {
		if answers[i] == nil {
			continue
		}
		switch got := receive(ctx, answers[i]); {
		case got.err != nil:
			loaded.Warnings = append(loaded.Warnings, fmt.Sprintf("context source %q is left out: %v", source.ID, got.err))
		case source.TaskState:
			state = append(state, got.entries...)
		default:
			others = append(others, got.entries...)
		}
	}

	if all {
		others = append(others, s.shownGuides...)
	}

	room := allowance{entries: maxEntries, bytes: maxSourceBytes, tokens: maxSourceTokens, estimate: estimate}
	loaded.TaskState, loaded.Sources = room.takeWhatFits(state), room.takeWhatFits(others)
	if n := len(room.refused); n > 0 {
		loaded.Warnings = append(loaded.Warnings, fmt.Sprintf(
			"%d entries of context are left out, the first from %q: sources share %d entries, %d bytes and %d tokens",
			n, room.refused[0], maxEntries, maxSourceBytes, maxSourceTokens))
	}
	return loaded
}

// receive waits for a source's answer until ctx ends, even if the source ignores
// ctx.
func receive(ctx context.Context, from <-chan answer) answer {
	select {
	case got := <-from:
		return got
	case <-ctx.Done():
	}
	if len(from) > 0 {
		return <-from
	}
	return answer{err: fmt.Errorf("it did not answer within %v", sourceTimeout)}
}

// allowance is what remains of the limits that the sources share.
type allowance struct {
	entries, bytes, tokens int
	estimate               func(model.Request) int
	refused                []string
}

// takeWhatFits returns the entries that fit in the allowance, and subtracts them from
// it. It records the origins of the others in refused.
func (room *allowance) takeWhatFits(entries []harness.Entry) (taken []harness.Entry) {
	for _, entry := range entries {
		size := len(entry.Origin) + len(entry.Text)
		tokens := room.estimate(model.Request{Messages: []model.Message{model.NewMessage(model.User, entry.Text)}})
		if room.entries == 0 || size > room.bytes || tokens > room.tokens {
			room.refused = append(room.refused, entry.Origin)
			continue
		}
		room.entries, room.bytes, room.tokens = room.entries-1, room.bytes-size, room.tokens-tokens
		taken = append(taken, entry)
	}
	return taken
}
