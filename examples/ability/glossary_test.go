package ability_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/examples/ability"
	"github.com/belay/belay/harness"
)

func TestALaterRunKnowsTheTerm(t *testing.T) {
	assistant := harness.Definition{ID: "assistant", Abilities: []harness.Ability{ability.Glossary{}}}
	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{assistant}},
		belaytest.Script(belaytest.Call("define", `{"term": "crux", "meaning": "the hardest move"}`), belaytest.Say("Noted.")))

	env.Start(belay.Request{Input: "The crux is the hardest move.", Approve: approvals.AllowEdits}).Result()
	env.Start(belay.Request{Input: "What is a crux?"}).Await(harness.ModelFinished)

	assert.Contains(t, env.Requests()[2].Messages[0].Text(), "crux: the hardest move")
}
