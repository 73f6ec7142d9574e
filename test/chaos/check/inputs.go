package check

import (
	"slices"
	"strings"
)

// inputs compares the client's answer to each input with what the run did with it.
func (a audit) inputs() {
	for _, in := range a.Inputs {
		about := func(kind string) []Event {
			return slices.DeleteFunc(a.events(kind), func(e Event) bool { return e.Data.ID != in.ID })
		}
		received, applied := len(about("input.received")), about("input.applied")
		reported := count(a.result(a.ID).Unapplied, func(d Data) bool { return d.ID == in.ID })
		isMessage := in.Text != ""

		switch {
		case in.Rejection != "" && (len(applied) > 0 || received > reported):
			a.add(Inputs, "%s was rejected as %s, and took effect", in.ID, in.Rejection)
		case in.Rejection != "":
		case received != 1:
			a.add(Inputs, "%s was accepted, and received %d times", in.ID, received)
		case isMessage && len(applied)+reported != 1:
			a.add(Inputs, "%s was accepted, applied %d times and reported %d times", in.ID, len(applied), reported)
		case isMessage && len(applied) == 1:
			a.heard(in, applied[0])
		}
	}
}

// heard checks that an applied input appears exactly once in the conversation from then
// on, and that the run has answered it if the run completed. A reply that was cut off
// while thinking has no text, and so does not show what the model heard.
func (a audit) heard(in Input, applied Event) {
	asked, answered := map[string]int{}, false
	for _, event := range a.events("model.started", "model.finished") {
		if event.Type == "model.started" {
			asked[event.Data.CallID] = event.Seq
		} else if event.Data.Purpose == "agent" && event.Data.Text != "" && event.RunID == applied.RunID && asked[event.Data.CallID] > applied.Seq {
			answered = true
			if n := strings.Count(event.Data.Text, in.Text); n != 1 {
				a.add(Inputs, "%s was applied, and the reply at event %d heard it %d times", in.ID, event.Seq, n)
			}
		}
	}
	if !answered && a.result(applied.RunID).Status == "completed" {
		a.add(Inputs, "%s was applied, and the run completed with no reply after it", in.ID)
	}
}
