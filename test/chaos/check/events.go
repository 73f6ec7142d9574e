package check

import (
	"cmp"
	"slices"
	"strings"
)

func (a audit) sequence() {
	for i, event := range a.Events {
		if event.Seq != i+1 {
			a.add(NoGaps, "event %d has the number %d", i+1, event.Seq)
			return
		}
	}
}

// lifetimes checks that everything that starts also ends, and has no events after its
// end.
func (a audit) lifetimes() {
	open, ended := map[string]bool{"run " + a.ID: true}, map[string]bool{}
	for _, event := range a.Events {
		family, stage, _ := strings.Cut(event.Type, ".")
		run, thing := "run "+event.RunID, ""
		switch family {
		case "run":
			thing = run
		case "model", "text", "tool":
			thing = "call " + event.Data.CallID + " of " + run
		case "node", "approval":
			thing = family + " " + event.Data.ID + " of " + run
		}
		for _, over := range []string{thing, run, "run " + a.ID} {
			if ended[over] {
				a.add(EndsOnce, "%s had ended before event %d, %s", over, event.Seq, event.Type)
				break
			}
		}
		switch {
		case thing == "":
		case stage == "finished" || stage == "decided":
			ended[thing] = true
			delete(open, thing)
		case family == "model":
			// A model call has a start event for each attempt, and no end event if it is
			// cancelled.
		case stage == "started" || stage == "requested":
			if open[thing] && event.Seq > 1 {
				a.add(EndsOnce, "%s started again at event %d", thing, event.Seq)
			}
			open[thing] = true
		}
	}
	for thing := range open {
		a.add(EndsOnce, "%s never ended", thing)
	}

	for _, event := range a.events("run.finished") {
		ending := event.Data.Status + "/" + event.Data.Reason
		if (event.Data.Status == "failed" || event.RunID == a.ID) && !slices.Contains(a.Endings, ending) {
			a.add(Survives, "run %s ended as %s: %s", event.RunID, ending, cmp.Or(string(event.Data.Error), "with no error"))
		}
	}
}

// streams acts like a client that shows streamed text, and discards it on a retry.
func (a audit) streams() {
	shown := map[string]string{}
	for _, event := range a.Events {
		switch call := event.Data.CallID; event.Type {
		case "text.delta":
			shown[call] += event.Data.Text
		case "model.retrying":
			shown[call] = ""
		case "model.finished":
			if event.Data.Purpose == "agent" && shown[call] != event.Data.Text {
				a.add(Streams, "the reply at event %d is %q, and was shown as %q", event.Seq, event.Data.Text, shown[call])
			}
		}
	}
}
