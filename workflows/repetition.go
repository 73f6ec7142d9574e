package workflows

import (
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

const (
	warnAtRepeats = 3
	stopAtRepeats = 5
)

// repetition detects a model that is stuck: one that keeps making the same call, or
// the same round of calls, and getting the same result.
type repetition struct {
	Call   streak `json:"call"`
	Round  streak `json:"round"`
	Warned bool   `json:"warned,omitempty"`
}

// streak counts how many times in a row a fingerprint has occurred.
type streak struct {
	Fingerprint string `json:"fingerprint"`
	Length      int    `json:"length"`
}

func (s *streak) add(fingerprint string) {
	if fingerprint != s.Fingerprint {
		*s = streak{Fingerprint: fingerprint}
	}
	s.Length++
}

// check counts a round's results. It warns the model before it stops the run.
func (r *repetition) check(run *Run, results []Result) error {
	var round string
	for _, result := range results {
		r.Call.add(result.Fingerprint)
		round += result.Fingerprint
	}
	r.Round.add(round)

	switch length := max(r.Call.Length, r.Round.Length); {
	case length < warnAtRepeats:
		r.Warned = false
	case !r.Warned:
		r.Warned = true
		return run.Append(model.User, Literal("You keep making the same call and getting the same result. "+
			"Try something else, or give your answer; if this goes on, the run will be stopped."))
	case length >= stopAtRepeats:
		return Stop(harness.ReasonLoopDetected, "the model made the same call, with the same result, five times running")
	}
	return nil
}
