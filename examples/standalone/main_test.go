package main

import (
	"strings"
	"testing"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
)

func TestTheModelHearsOfAWrongZone(t *testing.T) {
	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{clock}},
		belaytest.Script(belaytest.Call("now", `{"zone": "Atlantis"}`), belaytest.Say("I know no such place.")))

	env.Start(belay.Request{Input: "What time is it in Atlantis?"}).Result()

	if heard := env.Requests()[1].Messages[2].Text(); !strings.Contains(heard, "unknown time zone") {
		t.Errorf("the model heard %q", heard)
	}
}
