package modelcall

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/activities/internal/window"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/model"
)

const (
	maxSummaryTokens = 4096
	minPieceBytes    = 512
	// maxHalvings bounds how often the input of a summary is split into smaller pieces
	// because it overflows. The summary model's window may be far smaller than the main
	// model's.
	maxHalvings = 12
)

// compactOlder summarises the first n recent messages, unless even that would leave no room for
// the next request.
func compactOlder(ctx context.Context, env *runenv.Env, a *step.Attempt, modelName string, bounds window.Bounds, c window.Contents, n int) error {
	after := c.Merged()
	after.Recent, after.Summary = c.Recent[n:], ""
	if n == 0 || !bounds.Holds(after) {
		return step.Fail(harness.ReasonContextOverflow,
			"the instructions, tools and latest round take about %d tokens in %d messages, and do not fit the room for %d tokens in %s: "+
				"raise --context-window or the harness's context limits, or use a model with a larger window",
			bounds.Estimate(after.Request()), len(after.Recent), bounds.Tokens, modelName)
	}
	return compact(ctx, env, a, bounds, c, n)
}

// compactAll summarises the whole conversation. A retry finds nothing left to summarise.
func compactAll(ctx context.Context, env *runenv.Env, a *step.Attempt) error {
	c, err := loadContents(ctx, env, a, "")
	if err != nil || len(c.Recent) == 0 {
		return err
	}
	c.Tools = env.Offered(c.Recent)
	// A model that cannot be asked for its window gets the default. The call that writes the
	// summary then meets the same failure, and handles it.
	main, _ := resolveModel(ctx, env, harness.MainRole, env.Definition.Models[harness.MainRole])
	room := cmp.Or(main.window-main.maxOutput, defaultWindow)
	return compact(ctx, env, a, boundsFor(env, a.Run, main, room), c, len(c.Recent))
}

// compact replaces the first n recent messages with a summary in later requests. The
// transcript keeps them, and so does an artifact that the model can read.
func compact(ctx context.Context, env *runenv.Env, a *step.Attempt, bounds window.Bounds, c window.Contents, n int) error {
	after := c.Merged()
	after.Recent = c.Recent[n:]
	from, cut := a.Run.Cut, a.Run.Cut+n
	older := window.Render(c.Recent[:n])
	summary, complete, err := summarise(ctx, env, a, fmt.Sprint("summary/", cut), bounds.Tokens, c.Summary, older)
	if err != nil {
		return err
	}
	loaded := env.Reload(ctx, c.Turn.Request, env.Estimate, c.Turn.Sources)
	if !complete {
		loaded.Warnings = append(loaded.Warnings, "the summary was cut off, so the agent may have forgotten some of its earlier work")
	}
	after.Summary, after.Turn.Reference = summary, window.Reference{Sources: loaded.Sources, TaskState: loaded.TaskState}
	if c.Archive != "" {
		older = "(The messages before these are in " + c.Archive + ".)\n" + older
	}

	return a.Update(ctx, func(tx *store.RunTx) error {
		if tx.Run.Cut != from {
			return step.ErrSuperseded
		}
		archive, err := tx.PutArtifact(ctx, a.Run.Identity, []byte(older))
		if err != nil {
			return err
		}
		if err := tx.Compact(ctx, cut, store.Compaction{Summary: summary, Archive: archive, Messages: n}); err != nil {
			return err
		}
		tx.Run.Omitted = slices.DeleteFunc(slices.Clone(tx.Run.Omitted), func(o store.Omission) bool { return o.Position < cut })
		if err := transcript.TurnContextRecord.Put(ctx, tx.Tx, a.Run.Key, after.Turn); err != nil {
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

// summarise extends a summary with text. It sends one piece at a time, so that no
// request overflows however long the text is. It reports whether every reply was
// complete.
func summarise(ctx context.Context, env *runenv.Env, a *step.Attempt, name string, room int, summary, text string) (_ string, complete bool, _ error) {
	complete = true
	role, policy := env.RoleFor(harness.SummaryRole), env.Definition.Context
	summaryTokens := min(cmp.Or(policy.SummaryTokens, min(room/6, maxSummaryTokens)), room/3)
	// At about three bytes a token, a piece takes two thirds of the room.
	size := max(room*2, minPieceBytes)
	for done, halvings := 0, 0; done < len(text); {
		piece := clip.Head(text[done:], size)
		reply, err := CallOutsideConversation(ctx, env, a, Prompt{
			Part: fmt.Sprintf("%s/%d+%d", name, done, len(piece)), Role: role, Purpose: model.ForSummary,
			Instructions: cmp.Or(policy.SummaryPrompt, window.SummaryInstructions), Text: window.SummaryPrompt(summary, piece),
			AnswerTokens: max(summaryTokens, 1),
		})
		if step.Is(err, harness.ReasonContextOverflow) && halvings < maxHalvings {
			size, halvings = max(len(piece)/2, minPieceBytes), halvings+1
			continue
		} else if err != nil {
			return "", false, err
		}
		summary = strings.TrimSpace(reply.Message.Text())
		if summary == "" {
			return "", false, step.Fail(harness.ReasonModelError, "the conversation needs compacting, and the %s model wrote an empty summary", role)
		}
		done, complete = done+len(piece), complete && reply.Stop == model.Complete
	}
	return summary, complete, nil
}
