package modelcall

import (
	"context"
	"errors"
	"sync"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/activities/internal/window"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// transcriptCache is the part of a run's conversation that a worker keeps in memory:
// the entries since the last compaction. Entries never change, so each round loads
// only the new ones.
type transcriptCache struct {
	mu sync.Mutex
	// cut and sourcesTurn are the run's when the cache was filled. If either changes, the
	// cache starts again.
	cut, sourcesTurn int

	turn       window.TurnContext
	turnStart  int
	compaction store.Compaction
	entries    []store.Entry
}

// loadContents returns the conversation as an author is to see it, which is without
// the continuations of other authors. The conversation must have no open calls.
func loadContents(ctx context.Context, env *runenv.Env, a *step.Attempt, author string) (window.Contents, error) {
	cache := runenv.Cached[transcriptCache](env)
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if err := cache.refresh(ctx, a.Store.Reader, a.Run); err != nil {
		return window.Contents{}, err
	}
	c := window.Contents{
		Instructions: env.Instructions, Turn: cache.turn, Summary: cache.compaction.Summary, Archive: cache.compaction.Archive.ID,
		Recent: make([]model.Message, len(cache.entries)), Start: cache.cut, TurnStart: cache.turnStart,
	}
	for i, entry := range cache.entries {
		c.Recent[i] = entry.Message
		if entry.Author != author {
			c.Recent[i].Continuation = nil
		}
	}
	return c.Without(a.Run.Omitted), nil
}

func (c *transcriptCache) refresh(ctx context.Context, r store.Reader, run store.Run) error {
	if c.cut != run.Cut || c.sourcesTurn != run.SourcesTurn {
		turnContext, err := transcript.TurnContextRecord.Get(ctx, r, run.Key)
		if err != nil {
			return err
		}
		turn, err := store.TurnRecord(run.Turn).Get(ctx, r, run.Key)
		if err != nil {
			return err
		}
		compaction, err := store.OrZero(r.Compaction(ctx, run))
		if err != nil {
			return err
		}
		c.cut, c.sourcesTurn, c.entries = run.Cut, run.SourcesTurn, nil
		c.turn, c.turnStart, c.compaction = turnContext, turn.Position, compaction
	}
	fresh, err := r.Entries(ctx, run, c.cut+len(c.entries), run.Length)
	if err != nil {
		return err
	}
	if c.cut+len(c.entries)+len(fresh) != run.Length {
		return step.ErrSuperseded // A newer attempt has added to the conversation.
	}
	for _, entry := range fresh {
		if err := loadMedia(ctx, r, run, entry.Parts); err != nil {
			return err
		}
	}
	c.entries = append(c.entries, fresh...)
	return nil
}

func loadMedia(ctx context.Context, r store.Reader, run store.Run, parts []model.Part) (err error) {
	for i, part := range parts {
		if part.Artifact == "" {
			continue
		}
		parts[i].Data, err = r.RunArtifact(ctx, run, part.Artifact)
		if errors.Is(err, store.ErrNotFound) {
			return step.Invalid("the attachment %q is not in this session", part.Artifact)
		} else if err != nil {
			return err
		}
	}
	return nil
}
