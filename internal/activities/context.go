package activities

import (
	"context"
	"errors"
	"slices"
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

	// briefed is the turn for which brief was loaded.
	briefed    int
	brief      store.Brief
	compaction store.Compaction
}

// contents returns what the conversation holds for an author. It must have no
// open calls.
func (o *op) contents(ctx context.Context, author string) (c window.Contents, err error) {
	r, run := &o.bound.resident, o.run
	r.mu.Lock()
	defer r.mu.Unlock()

	if r.cut != run.Cut || r.briefed != run.Briefed {
		if r.brief, err = store.BriefRecord.Get(ctx, o.store.Reader, run.Key); err != nil {
			return c, err
		}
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
		Instructions: o.bound.Instructions, Goal: r.brief.Request, TaskState: r.brief.TaskState, Sources: r.brief.Sources,
		Summary: r.compaction.Summary, Archive: r.compaction.Archive.ID, Recent: make([]model.Message, len(r.entries)),
	}
	for i, entry := range r.entries {
		if c.Recent[i] = entry.Message; entry.Author != author {
			c.Recent[i].Continuation = nil
		}
	}
	return c, nil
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

// rewritten returns the next request, ending in any extra messages, as the
// middleware leaves it. If what those add does not fit, the conversation makes room.
func (o *op) rewritten(ctx context.Context, t target, tools []model.ToolSpec, extra ...model.Message) (model.Request, error) {
	room := t.window - t.maxOutput
	for shrunk := false; ; shrunk = true {
		plain, err := o.request(ctx, t, tools)
		if err != nil || len(extra) == 0 && !o.bound.RewritesRequests() {
			return plain, err
		}
		req := plain
		req.Messages = slices.Concat(req.Messages, extra)
		if req, err = o.bound.Rewrite(ctx, req); err != nil {
			return req, hostError("a request was refused", err)
		}
		tokens := o.bound.estimate(req)
		if tokens <= room {
			return req, nil
		}
		if shrunk {
			return req, fail(harness.ReasonContextOverflow,
				"after its middleware the request takes about %d tokens, and does not fit the room for %d tokens in %s", tokens, room, t.Name)
		}
		t.window -= tokens - o.bound.estimate(plain)
	}
}

// request builds the next request of the conversation, compacting it first if it
// does not fit.
func (o *op) request(ctx context.Context, t target, tools []model.ToolSpec) (req model.Request, err error) {
	if len(tools) > 0 && !t.can.Tools {
		return req, fail(harness.ReasonModelError, "model %s cannot call tools, which harness %q needs: choose another", t.Name, o.bound.def.ID)
	}
	bounds := o.bounds(t)
	for {
		contents, err := o.contents(ctx, t.author)
		if err != nil {
			return req, err
		}
		if contents.Tools = tools; !t.can.Images && slices.ContainsFunc(contents.Recent, hasImage) {
			return req, fail(harness.ReasonModelError, "model %s cannot read images, and the conversation holds one: choose another", t.Name)
		}
		if bounds.Holds(contents) {
			req = contents.Request()
			req.Round = o.run.Round
			return req, nil
		}
		// Each pass cuts at least one round, or fails.
		if err := o.compact(ctx, t, bounds, contents); err != nil {
			return req, err
		}
	}
}

func hasImage(m model.Message) bool {
	return slices.ContainsFunc(m.Parts, func(part model.Part) bool { return part.Type == model.ImagePart })
}
