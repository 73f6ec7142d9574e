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
func (a *Set) Load(ctx context.Context, query string, estimate func(model.Request) int) Loaded {
	return a.load(ctx, query, estimate, nil, true)
}

// Reload loads the task state again. It does not call the other sources, and returns
// those of their kept entries that still fit.
func (a *Set) Reload(ctx context.Context, query string, estimate func(model.Request) int, kept []harness.Entry) Loaded {
	return a.load(ctx, query, estimate, kept, false)
}

type answer struct {
	entries []harness.Entry
	err     error
}

func (a *Set) load(ctx context.Context, query string, estimate func(model.Request) int, others []harness.Entry, all bool) Loaded {
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	answers := make([]chan answer, len(a.sources))
	for i, source := range a.sources {
		if !all && !source.TaskState {
			continue
		}
		answers[i] = make(chan answer, 1)
		go func() {
			var got answer
			got.err = guard(func() (err error) { got.entries, err = source.Load(ctx, query); return err })
			answers[i] <- got
		}()
	}

	var loaded Loaded
	var state []harness.Entry
	for i, source := range a.sources {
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
		others = append(others, a.shownGuides...)
	}

	room := allowance{entries: maxEntries, bytes: maxSourceBytes, tokens: maxSourceTokens, estimate: estimate}
	loaded.TaskState, loaded.Sources = room.admit(state), room.admit(others)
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

func (room *allowance) admit(entries []harness.Entry) (admitted []harness.Entry) {
	for _, entry := range entries {
		size := len(entry.Origin) + len(entry.Text)
		tokens := room.estimate(model.Request{Messages: []model.Message{model.NewMessage(model.User, entry.Text)}})
		if room.entries == 0 || size > room.bytes || tokens > room.tokens {
			room.refused = append(room.refused, entry.Origin)
			continue
		}
		room.entries, room.bytes, room.tokens = room.entries-1, room.bytes-size, room.tokens-tokens
		admitted = append(admitted, entry)
	}
	return admitted
}
