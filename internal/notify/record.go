package notify

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/redact"
	"github.com/belay/belay/watch"
)

const maxQuoteBytes = 300

// Record is the [store.Observer] that stores the notices of an event.
func (n *Notifier) Record(ctx context.Context, tx *store.RunTx, run runid.Key, kind harness.EventType, data any) error {
	notice, quote := noticeOf(run, kind, data)
	// A watch's triage run ends in a digest, which is its notice.
	if notice.Event == "" || store.IsTriageRunID(run.Root().RunID()) {
		return nil
	}
	root, err := tx.Tx.Run(ctx, run.Root())
	if err != nil {
		return err
	}
	if notice.Event == string(watch.RunPaused) {
		// The steps of a tree tend to pause together, and for one reason.
		paused, err := tx.PausedSteps(ctx, root.Key)
		if err != nil || slices.ContainsFunc(paused, func(step store.PausedStep) bool { return step.Pause.Reason == notice.Subject }) {
			return err
		}
	}
	if !root.Private {
		notice.Text = strings.TrimSpace("Task: " + excerpt(root.Title) + "\n" + excerpt(quote))
	}
	users := []string{root.Identity.User}
	if request, waits := data.(harness.Request); waits && request.Kind != harness.QuestionRequest {
		spec, err := store.SpecRecord.Get(ctx, tx.Reader, root.Key)
		if err != nil {
			return err
		}
		users = slices.Concat(users, spec.Reviewers, request.Approvers)
	}
	notice.CreatedAt = n.Now()
	for _, r := range n.routes {
		if !r.Wants(watch.NoticeEvent(notice.Event), root.Identity.Tenant, users...) {
			continue
		}
		notice.Route, notice.Place = r.id, r.place
		notice.ID, notice.Due, notice.Reminder = hash(r.id, root.Key, root.CreatedAt.UnixMicro(), tx.Seq()), notice.CreatedAt, false
		if err := tx.PutNotice(ctx, notice); err != nil {
			return err
		}
		if r.RemindAfter > 0 && notice.Event != string(watch.RunFinished) {
			notice.ID, notice.Due, notice.Reminder = hash(notice.ID, "reminder"), notice.Due.Add(r.RemindAfter), true
			if err := tx.PutNotice(ctx, notice); err != nil {
				return err
			}
		}
	}
	return nil
}

// noticeOf returns the notice that an event calls for, and what it may quote. For any other event,
// it returns the zero notice.
func noticeOf(run runid.Key, kind harness.EventType, data any) (_ store.Notice, quote string) {
	switch data := data.(type) {
	case harness.Request:
		label := map[harness.RequestKind]string{harness.ApprovalRequest: "To approve: ", harness.EffectRequest: "Did this happen? "}[data.Kind]
		return store.Notice{Run: run, Event: string(watch.RunWaiting), Subject: data.ID}, cmp.Or(data.Question.Text, label+data.Tool+" "+data.Summary)
	case harness.Pause:
		if kind == harness.RunPaused {
			return store.Notice{Run: run, Event: string(watch.RunPaused), Subject: data.Reason}, data.Detail
		}
	case harness.Result:
		if run.Depth() == 0 {
			return store.Notice{Run: run, Event: string(watch.RunFinished), Subject: string(data.Status)}, cmp.Or(data.Error, data.Text)
		}
	}
	return store.Notice{}, ""
}

// excerpt returns the start of a text on one line, without what looks like a secret.
func excerpt(text string) string {
	return clip.Line(redact.Text(clip.Head(text, 4*maxQuoteBytes)), maxQuoteBytes)
}
