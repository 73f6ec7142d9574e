package activities

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/window"
	"github.com/belay/belay/model"
)

// resident is the part of a conversation that a worker holds: the entries since
// the last compaction. Entries never change, so only new ones need loading.
type resident struct {
	mu      sync.Mutex
	cut     int
	entries []store.Entry

	// briefed is the turn for which turn and turnStart were loaded.
	briefed    int
	turn       window.TurnContext
	turnStart  int
	compaction store.Compaction
}

// contents returns what the conversation holds for an author. It must have no
// open calls.
func (o *op) contents(ctx context.Context, author string) (c window.Contents, err error) {
	r, run := &o.bound.resident, o.run
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.cut != run.Cut || r.briefed != run.Briefed {
		if r.turn, err = turnContextRecord.Get(ctx, o.store.Reader, run.Key); err != nil {
			return c, err
		}
		turn, err := store.TurnRecord(run.Turn).Get(ctx, o.store.Reader, run.Key)
		if err != nil {
			return c, err
		}
		r.turnStart = turn.Position
		if r.compaction, err = store.OrZero(o.store.Compaction(ctx, run)); err != nil {
			return c, err
		}
		r.cut, r.briefed, r.entries = run.Cut, run.Briefed, nil
	}
	fresh, err := o.store.Entries(ctx, run, r.cut+len(r.entries), run.Length)
	if err != nil {
		return c, err
	}
	if r.cut+len(r.entries)+len(fresh) != run.Length {
		return c, errSuperseded
	}
	if err := o.loadMedia(ctx, fresh); err != nil {
		return c, err
	}
	r.entries = append(r.entries, fresh...)

	c = window.Contents{
		Instructions: o.bound.Instructions, Turn: r.turn, Summary: r.compaction.Summary, Archive: r.compaction.Archive.ID,
		Recent: make([]model.Message, len(r.entries)), Start: r.cut, TurnStart: r.turnStart,
	}
	for i, entry := range r.entries {
		if c.Recent[i] = entry.Message; entry.Author != author {
			c.Recent[i].Continuation = nil
		}
	}
	return c.Without(run.Omitted), nil
}

func (o *op) loadMedia(ctx context.Context, entries []store.Entry) (err error) {
	for _, entry := range entries {
		for i, part := range entry.Parts {
			if part.Artifact == "" {
				continue
			}
			if entry.Parts[i].Data, err = o.store.RunArtifact(ctx, o.run, part.Artifact); errors.Is(err, store.ErrNotFound) {
				return invalid("the attachment %q is not in this session", part.Artifact)
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

// bounds returns the room for a request to a model.
func (o *op) bounds(t target) window.Bounds {
	policy := o.bound.def.Context
	b := window.Bounds{Tokens: t.window - t.maxOutput, Messages: policy.MaxMessages, Bytes: policy.MaxBytes, Estimate: o.bound.estimate}
	if o.run.TokenCapModel == t.Name {
		b.Tokens = min(b.Tokens, o.run.TokenCap)
	}
	return b
}

// requestBuilder builds the next request of the conversation for one attempt.
type requestBuilder struct {
	*op
	// tools picks the tools to offer from those that the run has at this point.
	tools func([]model.ToolSpec) []model.ToolSpec
	// extra holds messages that end the request without entering the transcript.
	extra []model.Message

	// suspects is what could be left out if the provider refuses the request.
	suspects [][]store.Omission
}

// build returns the request as the middleware leaves it. If what the middleware
// or the extra messages add does not fit, the conversation makes room.
func (b *requestBuilder) build(ctx context.Context, t target) (model.Request, error) {
	room := t.window - t.maxOutput
	for shrunk := false; ; shrunk = true {
		plain, err := b.fit(ctx, t)
		if err != nil || len(b.extra) == 0 && !b.bound.RewritesRequests() {
			return plain, err
		}
		req := plain
		req.Messages = slices.Concat(req.Messages, b.extra)
		if req, err = b.bound.Rewrite(ctx, req); err != nil {
			return req, hostError("a request was refused", err)
		}
		tokens := b.bound.estimate(req)
		if tokens <= room {
			return req, nil
		}
		if shrunk {
			return req, fail(harness.ReasonContextOverflow,
				"after its middleware the request takes about %d tokens, and does not fit the room for %d tokens in %s", tokens, room, t.Name)
		}
		t.window -= tokens - b.bound.estimate(plain)
	}
}

// fit returns a request that fits the model's window, compacting the conversation
// first if need be.
func (b *requestBuilder) fit(ctx context.Context, t target) (model.Request, error) {
	bounds := b.bounds(t)
	for {
		contents, err := b.contentsFor(ctx, t)
		if err != nil {
			return model.Request{}, err
		}
		holds := bounds.Holds(contents)
		if !holds && len(contents.Turn.Updates) > 0 {
			contents = contents.Merged()
			holds = bounds.Holds(contents)
		}
		if holds {
			req := contents.Request()
			req.Round, req.OutputSchema, req.CacheKey = b.run.Round, outputSchema(b.bound.def), cacheKey(b.run)
			return req, nil
		}
		// Each pass cuts at least one round, or fails.
		if err := b.compact(ctx, t, bounds, contents); err != nil {
			return model.Request{}, err
		}
	}
}

// contentsFor returns the conversation in the form that a model can take.
func (b *requestBuilder) contentsFor(ctx context.Context, t target) (window.Contents, error) {
	c, err := b.contents(ctx, t.author)
	if err != nil {
		return c, err
	}
	c.Tools = b.tools(b.bound.Offered(c.Recent))
	if len(c.Tools) > 0 && !t.can.Tools {
		return c, fail(harness.ReasonModelError, "model %s cannot call tools, which harness %q needs: choose another", t.Name, b.bound.def.ID)
	}
	if !t.can.Images {
		if c.AsksAboutImage() {
			return c, fail(harness.ReasonModelError, "model %s cannot read images, and the conversation holds one: choose another", t.Name)
		}
		c = c.WithoutImages()
	}
	if schema := outputSchema(b.bound.def); schema != nil {
		c.Instructions = strings.TrimSpace(c.Instructions + "\n\nYour final answer must be only JSON that fits this schema:\n" + string(schema))
	}
	b.suspects = c.Suspects()
	return c.Without(b.leftOut(t)), nil
}

// leftOut returns what the attempt leaves out to see whether the provider then
// takes the request.
func (b *requestBuilder) leftOut(t target) []store.Omission {
	if t.rejections == 0 || t.rejections > len(b.suspects) {
		return nil
	}
	return b.suspects[t.rejections-1]
}

// outputSchema returns the schema that the agent's answer must fit, if any. Of
// several it returns the last, whose verdict gives the run's output.
func outputSchema(def harness.Definition) json.RawMessage {
	for _, policy := range slices.Backward(def.Completion) {
		switch policy := policy.(type) {
		case harness.OutputSchema:
			return policy.Schema
		case *harness.OutputSchema:
			return policy.Schema
		}
	}
	return nil
}

// cacheKey identifies a conversation to a provider without naming its user. The
// root runs of a session share one conversation, and each child has its own.
func cacheKey(run store.Run) string {
	name := fmt.Sprintf("%q", run.Identity)
	if run.Key.Depth() > 0 {
		name += string(run.Key)
	}
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}
