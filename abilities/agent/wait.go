package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

const defaultMaxWait = 30 * 24 * time.Hour

// Wait provides the wait tool, with which the agent sleeps on a durable timer. The run holds no
// worker and spends nothing while it sleeps. Steering wakes it early.
type Wait struct {
	// ID defaults to "wait".
	ID string `json:"id,omitempty"`
	// MaxSeconds is the longest single wait. The default is 30 days.
	MaxSeconds int32 `json:"max_seconds,omitempty"`
}

// Describe implements [harness.Ability].
func (w Wait) Describe() (harness.Description, error) {
	if w.MaxSeconds < 0 {
		return harness.Description{}, errors.New("max_seconds cannot be negative")
	}
	return harness.Description{ID: cmp.Or(w.ID, "wait"), Tools: []string{"wait"}}, nil
}

type waitArgs struct {
	Seconds float64 `json:"seconds,omitempty"`
	Until   string  `json:"until,omitempty" jsonschema:"in place of seconds, a time with its zone, such as 2030-01-31T09:00:00Z"`
	Reason  string  `json:"reason,omitempty" jsonschema:"what you are waiting for; the user sees it"`
}

// Bind implements [harness.Ability]. The tool is not read-only, because the calls that follow
// it in a round must not run beside it.
func (w Wait) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	const description = "Sleep for seconds or for days, at no cost, and then go on. Use it when something outside needs time, " +
		"such as a deploy or a reply."
	tool := harness.NewTool("wait", description, harness.Process, w.wait, harness.Inspect(w.inspect), harness.Repeatable())
	return harness.Binding{Tools: []harness.Tool{tool}}, nil
}

func (w Wait) inspect(_ context.Context, in waitArgs) (harness.Intent, error) {
	until, err := w.end(in, time.Now())
	if err != nil {
		return harness.Intent{}, &harness.Failure{
			Kind: harness.FailInvalidArguments, Message: err.Error(), Recovery: "It is now " + time.Now().UTC().Format(time.RFC3339) + ".",
		}
	}
	summary := "until " + until.UTC().Format(time.RFC3339)
	if in.Reason != "" {
		summary += ": " + clip.Line(in.Reason, 200)
	}
	return harness.Intent{Summary: summary, Harmless: true, Note: until.Format(time.RFC3339Nano)}, nil
}

// wait takes the time from the call's note, so that a crash does not lengthen the wait.
func (w Wait) wait(ctx context.Context, _ waitArgs) (harness.Output, error) {
	until, err := time.Parse(time.RFC3339Nano, harness.CallFrom(ctx).Note)
	return harness.Output{WaitUntil: until}, err
}

// end returns the time at which a wait that starts now ends.
func (w Wait) end(in waitArgs, now time.Time) (time.Time, error) {
	if (in.Seconds == 0) == (in.Until == "") {
		return now, errors.New("give either seconds or until")
	}
	seconds := in.Seconds
	until := now.Add(time.Duration(seconds * float64(time.Second)))
	if in.Until != "" {
		var err error
		if until, err = time.Parse(time.RFC3339, in.Until); err != nil {
			return now, errors.New("until must be a date, a time and a zone, such as 2030-01-31T09:00:00+01:00")
		}
		seconds = until.Sub(now).Seconds()
	}
	longest := cmp.Or(time.Duration(w.MaxSeconds)*time.Second, defaultMaxWait)
	switch {
	case seconds <= 0:
		return now, errors.New("that time has passed")
	case seconds > longest.Seconds():
		return now, fmt.Errorf("one wait may last at most %.0f seconds", longest.Seconds())
	}
	return until, nil
}
