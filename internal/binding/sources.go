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
// not hidden. If not everything fits the limits, the task state is kept first, then each
// source's share, and then the other entries in order.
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
	shares := max(len(s.sources), 1)
	share := allowance{entries: maxEntries / shares, bytes: maxSourceBytes / shares, tokens: maxSourceTokens / shares}
	ctx = harness.WithLoading(ctx, harness.Loading{Identity: s.identity, Entries: share.entries, Bytes: share.bytes, Tokens: share.tokens})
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
	state, rest := []offer{}, offers(others, allowance{}, estimate)
	for i, source := range s.sources {
		if answers[i] == nil {
			continue
		}
		switch got := receive(ctx, answers[i]); {
		case got.err != nil:
			loaded.Warnings = append(loaded.Warnings, fmt.Sprintf("context source %q is left out: %v", source.ID, got.err))
		case source.TaskState:
			state = append(state, offers(got.entries, share, estimate)...)
		default:
			rest = append(rest, offers(got.entries, share, estimate)...)
		}
	}
	if all {
		rest = append(rest, offers(s.shownGuides, allowance{}, estimate)...)
	}

	room := allowance{entries: maxEntries, bytes: maxSourceBytes, tokens: maxSourceTokens}
	room.takeWhatFits(state, false)
	room.takeWhatFits(rest, true)
	room.takeWhatFits(rest, false)
	var refused []string
	keep := func(offered []offer) (kept []harness.Entry) {
		for _, o := range offered {
			if o.taken {
				kept = append(kept, o.Entry)
			} else {
				refused = append(refused, o.Origin)
			}
		}
		return kept
	}
	loaded.TaskState, loaded.Sources = keep(state), keep(rest)
	if len(refused) > 0 {
		loaded.Warnings = append(loaded.Warnings, fmt.Sprintf(
			"%d entries of context are left out, the first from %q: sources share %d entries, %d bytes and %d tokens",
			len(refused), refused[0], maxEntries, maxSourceBytes, maxSourceTokens))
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

// offer is an entry that a source has returned.
type offer struct {
	harness.Entry
	tokens int
	// inShare says that it fits in its source's share of the limits.
	inShare bool
	taken   bool
}

func offers(entries []harness.Entry, share allowance, estimate func(model.Request) int) []offer {
	offered := make([]offer, len(entries))
	for i, entry := range entries {
		offered[i] = offer{Entry: entry, tokens: estimate(model.Request{Messages: []model.Message{model.NewMessage(model.User, entry.Text)}})}
		offered[i].inShare = share.take(offered[i])
	}
	return offered
}

// allowance is what remains of some limits.
type allowance struct{ entries, bytes, tokens int }

// takeWhatFits marks the entries that fit as taken.
func (room *allowance) takeWhatFits(offered []offer, onlyInShare bool) {
	for i, o := range offered {
		if !o.taken && (o.inShare || !onlyInShare) {
			offered[i].taken = room.take(o)
		}
	}
}

// take subtracts an entry from the allowance, if it fits.
func (room *allowance) take(o offer) bool {
	size := len(o.Origin) + len(o.Text)
	if room.entries == 0 || size > room.bytes || o.tokens > room.tokens {
		return false
	}
	room.entries, room.bytes, room.tokens = room.entries-1, room.bytes-size, room.tokens-o.tokens
	return true
}
