package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/test/chaos/check"
	"github.com/belay/belay/test/chaos/outside"
)

// operator plays the person who steers one job and answers its requests, using the
// public client.
type operator struct {
	*trial
	plan *plan
	run  *belay.Run

	sending sync.WaitGroup
	mu      sync.Mutex
}

// attend starts a job and acts as its operator until it ends or stuckTimeout passes.
func (t *trial) attend(p *plan) check.Job {
	ctx, cancel := context.WithTimeout(t.ctx, stuckTimeout)
	defer cancel()
	o := &operator{trial: t, plan: p}
	if o.retry(ctx, "start", func() (err error) { o.run, err = t.client.Start(ctx, p.request); return err }) != nil {
		return p.Job
	}
	t.live.Add(1)
	calls := 0
	for event, err := range o.run.Events(ctx, 0) {
		if err != nil {
			t.violation("follow %s: %v", p.ID, err)
			break
		}
		p.Events = append(p.Events, recode[check.Event](t, event))
		switch event.Type {
		case harness.ModelStarted, harness.ToolStarted:
			cue, id := p.cues[calls], fmt.Sprint("cue-", calls)
			o.sending.Go(func() { o.interfere(ctx, cue, id) })
			calls++
		case harness.ApprovalRequested, harness.InputRequested, harness.EffectUnknown:
			if p.request.Approve.Attended() {
				o.sending.Go(func() { o.answer(ctx, recode[harness.Request](t, event.Data)) })
			}
		}
	}
	t.live.Add(-1)
	o.sending.Wait()
	return t.review(p.Job)
}

// review reads a finished job's state again, to include anything that was written after
// it ended.
func (t *trial) review(job check.Job) check.Job {
	run, err := t.client.Run(t.ctx, job.ID)
	var info belay.Info
	if err == nil {
		info, err = run.Info(t.ctx)
	}
	if err != nil {
		t.violation("review %s: %v", job.ID, err)
		return job
	}
	job.Budget, job.Requests = recode[check.Budget](t, info.Budget), t.provider.requestsOf(job.ID)
	if len(job.Events) == 0 || !info.Status.Finished() {
		return job
	}
	for event, err := range run.Events(t.ctx, int64(job.Events[len(job.Events)-1].Seq)) {
		if err != nil {
			t.violation("review %s: %v", job.ID, err)
			break
		}
		job.Events = append(job.Events, recode[check.Event](t, event))
	}
	return job
}

func (o *operator) interfere(ctx context.Context, cue, id string) {
	in := check.Input{ID: id, Mode: cue, Text: "[said " + id + "]"}
	switch cue {
	case "steer":
		o.send(ctx, in, func(id belay.InputOption) error { return o.run.Steer(ctx, in.Text, id) })
	case "follow_up":
		o.send(ctx, in, func(id belay.InputOption) error { return o.run.FollowUp(ctx, in.Text, id) })
	case "cancel":
		_ = o.retry(ctx, cue, func() error { return o.run.Cancel(ctx) })
	}
}

func (o *operator) answer(ctx context.Context, request harness.Request) {
	args := recode[outside.Args](o.trial, request.Arguments)
	in := check.Input{ID: "to-" + request.ID, Effect: args.Effect}
	switch {
	case request.Kind == harness.QuestionRequest:
		in.Mode, in.Text = "reply", "[said "+in.ID+"]"
		o.send(ctx, in, func(id belay.InputOption) error { return o.run.Reply(ctx, request.ID, in.Text, id) })
	case request.Kind == harness.EffectRequest:
		as := truth(o.world.Happened(args.Effect))
		in.Mode = "resolve"
		o.send(ctx, in, func(id belay.InputOption) error { return o.run.Resolve(ctx, request.ID, as, id) })
	case args.Gate == outside.Approved:
		in.Mode = "approve"
		o.send(ctx, in, func(id belay.InputOption) error {
			return o.run.Approve(ctx, request.ID, id, belay.WithHash(request.Hash))
		})
	default:
		in.Mode = "deny"
		o.send(ctx, in, func(id belay.InputOption) error { return o.run.Deny(ctx, request.ID, "no", id) })
	}
}

func truth(happened bool) harness.Resolution {
	if happened {
		return harness.Happened
	}
	return harness.Retry
}

// send sends an input twice, as a client does when the first answer is lost, and
// records the second answer.
func (o *operator) send(ctx context.Context, in check.Input, send func(id belay.InputOption) error) {
	in.SentAt = time.Now()
	for range 2 {
		if o.retry(ctx, in.ID, func() error {
			err := send(belay.WithID(in.ID))
			if rejection, ok := errors.AsType[*harness.Rejection](err); ok {
				in.Rejection, err = rejection.Reason, nil
			}
			return err
		}) != nil {
			return
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.plan.Inputs = append(o.plan.Inputs, in)
}

// retry repeats a client call until it succeeds or is rejected as invalid.
func (o *operator) retry(ctx context.Context, what string, call func() error) (err error) {
	if !await(ctx, func() bool { err = call(); return err == nil || errors.Is(err, belay.ErrInvalid) }) || err != nil {
		o.violation("%s of %s: %v", what, o.plan.ID, err)
	}
	return err
}

// recode converts a value through JSON, because package check shares no types with
// Belay.
func recode[T any](t *trial, value any) (recoded T) {
	if err := json.Unmarshal([]byte(encode(value)), &recoded); err != nil {
		t.violation("read %s: %v", encode(value), err)
	}
	return recoded
}

func encode(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}
