package driver_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/examples/driver"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

var (
	writer  = harness.Definition{ID: "writer", Driver: harness.Driver{Name: "polish"}}
	replies = script.Script{
		Replies: []script.Reply{{Text: "It is the case that it is raining."}},
		Control: []script.Reply{{When: "the case", Text: "It is raining."}, {Text: "It rains."}},
	}
)

func TestPolishKeepsTheDriverContract(t *testing.T) {
	belaytest.CheckDriver(t, driver.Polish, writer, replies)
}

func TestPolishReturnsItsBestDraft(t *testing.T) {
	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{writer}, Drivers: []workflows.Driver{driver.Polish}}, replies)

	assert.Equal(t, "It rains.", env.Start(belay.Request{Input: "How is the weather?"}).Result().Text)

	short := env.Start(belay.Request{Input: "How is the weather?", Budgets: budgets.Limits{ModelCalls: new(2)}}).Result()
	assert.Equal(t, harness.Stopped, short.Status)
	assert.Equal(t, "It is raining.", short.Text)
}
