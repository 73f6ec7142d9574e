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

// operator plays the person who steers one root run and answers its requests, using the
// public client.
type operator struct {
	*trial
	plan *plan
	run  *belay.Run
	// job is the record of the run, which is the plan's first or its continuation.
	job *check.Job
	// following is done once the operator has seen the run's last event, or has given up.
	following context.Context

	sending sync.WaitGroup
	mu      sync.Mutex
}

// attend starts a job and acts as its operator until it ends or stuckTimeout passes. If the
// job fails as planned, attend continues it.
func (t *trial) attend(p *plan) check.Job {
	t.provider.learn(p.scripts)
	first := &operator{trial: t, plan: p, job: &p.Job}
	status := first.follow(func(ctx context.Context) (*belay.Run, error) {
		if p.Caller != nil {
			return t.startCaller(ctx, p)
		}
		return t.client.As("default", p.User).Start(ctx, p.request)
	})
	if p.Caller != nil {
		t.awaitCaller(p.Caller)
	}
	if status == harness.Failed && p.afterFailure != nil {
		p.Continuation = p.afterFailure
		second := &operator{trial: t, plan: p, job: p.Continuation}
		second.follow(func(ctx context.Context) (*belay.Run, error) {
			return first.run.Continue(ctx, belay.Request{ID: p.Continuation.ID})
		})
	}
	return t.review(p.Job)
}

// follow starts a run, reacts to its events, and returns the status with which it ended.
func (o *operator) follow(start func(context.Context) (*belay.Run, error)) (status harness.Status) {
	ctx, cancel := context.WithTimeout(o.ctx, stuckTimeout)
	defer cancel()
	if !o.retry(ctx, "start "+o.job.ID, func() (err error) { o.run, err = start(ctx); return err }) {
		return status
	}
	defer o.sending.Wait()
	var stopFollowing context.CancelFunc
	o.following, stopFollowing = context.WithCancel(ctx)
	defer stopFollowing()
	o.live.Add(1)
	defer o.live.Add(-1)
	calls, requests := 0, 0
	for event, err := range o.run.Events(ctx, 0) {
		if err != nil {
			o.violation("follow %s: %v", o.job.ID, err)
			break
		}
		o.job.Events = append(o.job.Events, recode[check.Event](o.trial, event))
		switch event.Type {
		case harness.ModelStarted, harness.ToolStarted:
			cue, id := o.plan.cues[calls], fmt.Sprint("cue-", calls)
			o.sending.Go(func() { o.interfere(ctx, cue, id) })
			calls++
		case harness.ApprovalRequested, harness.InputRequested, harness.EffectUnknown:
			request, isFirst := recode[harness.Request](o.trial, event.Data), requests == 0
			requests++
			if o.plan.request.Approve.Attended() {
				o.sending.Go(func() {
					if o.plan.awaitsNotice && isFirst {
						o.awaitNotice(check.Subject{Event: "waiting", RunID: o.job.ID, RequestID: request.ID})
					}
					o.answer(ctx, request)
				})
			}
		case harness.RunPaused:
			o.sending.Go(func() { o.handlePause(ctx, recode[harness.Pause](o.trial, event.Data)) })
		case harness.RunFinished:
			status = recode[harness.Result](o.trial, event.Data).Status
		}
	}
	return status
}

func (o *operator) handlePause(ctx context.Context, pause harness.Pause) {
	switch {
	case pause.Reason != harness.PauseQuota:
		if o.pauses.Add(1)%2 == 0 {
			// It is too early, so the run must pause again. It may also have ended by now.
			_ = o.run.Resume(ctx)
		}
	case o.plan.Quota.TokensPerDay > 0:
		// The run would wait until tomorrow.
		o.awaitNotice(check.Subject{Event: "paused", RunID: o.job.ID})
		o.interfere(ctx, "cancel", "")
	}
}

// review reads a finished job's state again, to include anything that was written after
// it ended.
func (t *trial) review(job check.Job) check.Job {
	if job.Continuation != nil {
		job.Continuation = new(t.review(*job.Continuation))
	}
	var (
		run  *belay.Run
		info belay.Info
		err  error
	)
	ctx, cancel := context.WithTimeout(t.ctx, stuckTimeout)
	defer cancel()
	await(ctx, func() bool { // The store may be away.
		if run, err = t.client.Run(ctx, job.ID); err == nil {
			info, err = run.Info(ctx)
		}
		return err == nil || errors.Is(err, belay.ErrNotFound)
	})
	if err != nil {
		t.violation("review %s: %v", job.ID, err)
		return job
	}
	job.Budget, job.Served = recode[check.Budget](t, info.Budget), t.provider.servedTo(job.Name())
	if len(job.Events) == 0 || !info.Status.Finished() {
		return job
	}
	for event, err := range run.Events(ctx, int64(job.Events[len(job.Events)-1].Seq)) {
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
		o.retry(ctx, "cancel "+o.job.ID, func() error { return o.run.Cancel(ctx) })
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
	case args.Gate == outside.Approved, args.Gate == outside.Deferred && o.job == o.plan.Continuation:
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
		if !o.retry(ctx, "send "+in.ID+" to "+o.job.ID, func() error {
			err := send(belay.WithID(in.ID))
			if rejection, ok := errors.AsType[*harness.Rejection](err); ok {
				in.Rejection, err = rejection.Reason, nil
			}
			return err
		}) {
			return
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.job.Inputs = append(o.job.Inputs, in)
}

// retry repeats a client call until it succeeds or is rejected as invalid, and reports whether it
// has succeeded.
func (t *trial) retry(ctx context.Context, what string, call func() error) bool {
	var err error
	if !await(ctx, func() bool { err = call(); return err == nil || errors.Is(err, belay.ErrInvalid) }) || err != nil {
		t.violation("%s: %v", what, err)
	}
	return err == nil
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
