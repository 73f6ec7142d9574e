package activities

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/window"
	"github.com/belay/belay/model"
)

const (
	maxSummaryTokens = 4096
	// maxHalvings bounds how often a summary's input is split smaller because it
	// overflows. The summary model's window may be far smaller than the main one's.
	maxHalvings = 12
)

// compact replaces the older rounds with a summary. The transcript keeps them.
func (o *op) compact(ctx context.Context, t target, bounds window.Bounds, c window.Contents) error {
	n := bounds.Cut(c)
	after := c.Merged()
	after.Recent, after.Summary = c.Recent[n:], ""
	if n == 0 || !bounds.Holds(after) {
		return fail(harness.ReasonContextOverflow,
			"the instructions, tools and latest round take about %d tokens in %d messages, and do not fit the room for %d tokens in %s: "+
				"raise --context-window or the harness's context limits, or use a model with a larger window",
			bounds.Estimate(after.Request()), len(after.Recent), bounds.Tokens, t.Name)
	}

	from, cut := o.run.Cut, o.run.Cut+n
	older := window.Render(c.Recent[:n])
	summary, whole, err := o.summarise(ctx, fmt.Sprint("summary/", cut), bounds, c.Summary, older)
	if err != nil {
		return err
	}
	loaded := o.bound.Reload(ctx, c.Turn.Request, o.bound.estimate, c.Turn.Sources)
	if !whole {
		loaded.Warnings = append(loaded.Warnings, "the summary was cut off, so the agent may have forgotten some of its earlier work")
	}
	after.Summary, after.Turn.Reference = summary, window.Reference{Sources: loaded.Sources, TaskState: loaded.TaskState}
	if c.Archive != "" {
		older = "(The messages before these are in " + c.Archive + ".)\n" + older
	}

	return o.update(ctx, func(tx *store.RunTx) error {
		if tx.Run.Cut != from {
			return errSuperseded
		}
		archive, err := tx.PutArtifact(ctx, o.run.Identity, []byte(older))
		if err != nil {
			return err
		}
		if err := tx.Compact(ctx, cut, store.Compaction{Summary: summary, Archive: archive, Messages: n}); err != nil {
			return err
		}
		tx.Run.Omitted = slices.DeleteFunc(slices.Clone(tx.Run.Omitted), func(o store.Omission) bool { return o.Position < cut })
		if err := turnContextRecord.Put(ctx, tx.Tx, o.run.Key, after.Turn); err != nil {
			return err
		}
		if err := tx.Warn(ctx, loaded.Warnings...); err != nil {
			return err
		}
		return tx.Emit(ctx, harness.ContextCompacted, harness.Compaction{
			TokensBefore: bounds.Estimate(c.Request()), TokensAfter: bounds.Estimate(after.Request()),
			Archive: archive.ID, Messages: n, SHA256: archive.SHA256,
		})
	})
}

// summarise folds text into a summary, a piece at a time, so that no request
// overflows however long the text is.
func (o *op) summarise(ctx context.Context, name string, bounds window.Bounds, summary, text string) (_ string, whole bool, _ error) {
	whole = true
	role := o.bound.roleFor(harness.SummaryRole)
	// At about three bytes a token, a piece takes two thirds of the room.
	size := max(bounds.Tokens*2, minOutputBytes)
	for done, halvings := 0, 0; done < len(text); {
		piece := clip.Head(text[done:], size)
		req := prompt(window.SummaryInstructions, window.SummaryPrompt(summary, piece))
		req.MaxOutputTokens = max(min(bounds.Tokens/6, maxSummaryTokens), 1)

		reply, err := o.consult(ctx, fmt.Sprintf("%s/%d+%d", name, done, len(piece)), role, model.ForSummary, req)
		if end, ok := errors.AsType[*ending](err); ok && end.reason == harness.ReasonContextOverflow && halvings < maxHalvings {
			size, halvings = max(len(piece)/2, minOutputBytes), halvings+1
			continue
		} else if err != nil {
			return "", false, err
		}
		if summary = strings.TrimSpace(reply.Message.Text()); summary == "" {
			return "", false, fail(harness.ReasonModelError, "the conversation needs compacting, and the %s model wrote an empty summary", role)
		}
		done, whole = done+len(piece), whole && reply.Stop == model.Complete
	}
	return summary, whole, nil
}
