package watcher

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/watch"
)

// A watch with verdicts has an agent judge its events before the rules of delivery apply, so that
// an urgent event can pass those rules, and a dropped one takes no digest. Events are judged in
// order, in batches. Whatever gets no verdict is normal, so a faulty agent hides nothing.

const (
	maxJudgedAtOnce = 25
	// maxReadAtOnce applies if the agent reads whole texts, so that there is room for each.
	maxReadAtOnce   = 4
	maxSummaryBytes = 500
)

// VerdictSchema is the JSON Schema of the answer of a run that gives verdicts.
const VerdictSchema = `{"type": "object", "additionalProperties": false, "required": ["verdicts"], "properties": {
	"verdicts": {"type": "array", "items": {"type": "object", "additionalProperties": false, "required": ["id", "verdict", "summary"], "properties": {
		"id": {"type": "string"}, "verdict": {"type": "string", "enum": ["drop", "normal", "urgent"]}, "summary": {"type": "string"}}}}}}`

// verdict is what the agent says of one event. Its ID is the event's place in the batch, from 1.
type verdict struct{ ID, Verdict, Summary string }

func givesVerdicts(w store.Watch) bool { return w.Spec.Triage != nil && w.Spec.Triage.Verdicts }

// judge does the next step in giving the newest events their verdicts. Its result is empty if there
// is nothing to do.
func (e *Engine) judge(ctx context.Context, w store.Watch) (wire.Delivered, error) {
	switch {
	case w.Judging == nil && (!givesVerdicts(w) || w.Judged == w.Queued):
		return wire.Delivered{}, nil
	case w.Judging == nil:
		return wire.Delivered{More: true}, e.beginJudging(ctx, w.Key)
	case !givesVerdicts(w): // An update has removed them.
		return wire.Delivered{More: true}, e.applyVerdicts(ctx, w, nil, nil)
	}
	events, err := e.Store.PendingEvents(ctx, w.Key, w.Judging.Numbers)
	if err != nil {
		return wire.Delivered{}, err
	} else if len(events) != len(w.Judging.Numbers) {
		return wire.Delivered{}, errStale
	}
	text, failure := e.answer(ctx, w, digestOf(w, w.Judging.ID, events), w.Judging.MadeAt)
	var answer struct{ Verdicts []verdict }
	switch _, final := errors.AsType[*Refusal](failure); {
	case failure != nil && !final:
		return wire.Delivered{}, failure
	case failure == nil && text == "":
		return wire.Delivered{Triage: w.Judging.ID}, nil
	case failure == nil && json.Unmarshal([]byte(text), &answer) != nil:
		failure = errors.New("the run's answer holds no verdicts")
	}
	if failure != nil {
		failure = fmt.Errorf("the events got no verdict, and count as normal: %w", failure)
	}
	if err := e.Store.PruneTriage(ctx, w, e.Now().Add(-triageKeptFor)); err != nil {
		return wire.Delivered{}, err
	}
	return wire.Delivered{More: true}, e.applyVerdicts(ctx, w, answer.Verdicts, failure)
}

// beginJudging makes the next batch. If the batch may have no run, its events become normal at once.
func (e *Engine) beginJudging(ctx context.Context, key wire.WatchKey) error {
	return e.Store.UpdateWatch(ctx, key, func(tx *store.WatchTx) error {
		w := &tx.W
		if w.Judging != nil || !givesVerdicts(*w) {
			return errStale
		}
		limit := maxJudgedAtOnce
		if w.Spec.Triage.ReadText {
			limit = maxReadAtOnce
		}
		numbers, err := tx.PendingNumbers(ctx, key, w.Judged, w.Queued, limit)
		if err != nil || len(numbers) == 0 {
			w.Judged = w.Queued
			return err
		}
		last := numbers[len(numbers)-1]
		// What the owner's own rule has called urgent is not for the agent to drop.
		numbers = slices.DeleteFunc(numbers, func(n int64) bool { return slices.Contains(w.Urgent, n) || slices.Contains(w.DigestNumbers(), n) })
		events, err := tx.PendingEvents(ctx, key, numbers)
		if err != nil {
			return err
		}
		if len(events) > 0 && e.reserveVerdictRun(w) {
			w.Judging = &store.Judging{ID: digestID("verdicts "+digestScope(*w), events), Numbers: numbers, MadeAt: e.Now()}
		} else {
			w.Judged = last
		}
		return nil
	})
}

// reserveVerdictRun reports whether the watch may have another run today, and counts that run if so.
// The limit for one thread does not apply, because the busiest thread is often the urgent one.
func (e *Engine) reserveVerdictRun(w *store.Watch) bool {
	today := w.Spec.Rules.Day(e.Now())
	if limit := w.Spec.Triage.MaxRunsPerDay; w.VerdictRuns.On(today) >= limit {
		e.setProblem(w, PartTriage, fmt.Errorf("today's %d runs are used up, so events count as normal: raise max_runs_per_day", limit))
		return false
	}
	countToday(&w.VerdictRuns, today)
	return true
}

// applyVerdicts closes the batch that from is judging.
func (e *Engine) applyVerdicts(ctx context.Context, from store.Watch, verdicts []verdict, failure error) error {
	return e.Store.UpdateWatch(ctx, from.Key, func(tx *store.WatchTx) error {
		w, batch := &tx.W, tx.W.Judging
		if batch == nil || batch.ID != from.Judging.ID {
			return errStale
		}
		events, err := tx.PendingEvents(ctx, w.Key, batch.Numbers)
		if err != nil {
			return err
		}
		w.Judging, w.Judged = nil, slices.Max(batch.Numbers)
		e.setProblem(w, PartTriage, failure)
		for i, event := range events {
			at := slices.IndexFunc(verdicts, func(v verdict) bool { return v.ID == fmt.Sprint(i+1) })
			if at < 0 {
				continue
			}
			if err := e.applyVerdict(ctx, tx, event, verdicts[at]); err != nil {
				return err
			}
		}
		return nil
	})
}

func (e *Engine) applyVerdict(ctx context.Context, tx *store.WatchTx, event store.PendingEvent, v verdict) error {
	switch v.Verdict {
	case "drop":
		if err := tx.Dequeue(ctx, []int64{event.Number}); err != nil {
			return err
		}
		return e.log(ctx, tx, "dropped", "", fmt.Sprintf("event %s, %s: %s", event.ID, clip.Line(event.From, 100), clip.Line(event.Subject, 200)))
	case "urgent":
		markUrgent(&tx.W, event.Number)
	}
	event.Summary = clip.Line(v.Summary, maxSummaryBytes)
	return tx.ReplaceEvent(ctx, event)
}

// summarize returns the text of a digest whose events have been judged, or "" if none has a summary.
func summarize(digest watch.Digest, events []store.PendingEvent) string {
	if !slices.ContainsFunc(events, func(e store.PendingEvent) bool { return e.Summary != "" }) {
		return ""
	}
	lines := []string{digest.Title()}
	for _, event := range events {
		line := fmt.Sprintf("• %s: %s", clip.Line(cmp.Or(event.From, "(no sender)"), 100), cmp.Or(event.Summary, clip.Line(event.Subject, 250)))
		lines = append(lines, strings.TrimSpace(line+" "+event.URL))
	}
	return strings.Join(lines, "\n")
}
