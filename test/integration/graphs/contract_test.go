package graphs

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model/script"
	"github.com/belay/belay/workflows"
)

func TestTheShippedDriversKeepTheContract(t *testing.T) {
	t.Parallel()
	loop := graph.New("loop", graph.While("loop", "!has(state.agent)", 2, graph.Ask("agent", "${state.task}")), graph.Set("end", "k", "1").From("loop"))
	planner := graph.Planner{Catalog: []graph.Entry{{Name: "agent", Description: "Works.", Agent: &graph.Agent{}}}}
	team := graph.Team{Mode: graph.Broadcast, Members: []graph.Member{{Name: "ann"}}}
	replies := script.Script{
		Replies: []script.Reply{{Text: "done"}},
		Control: []script.Reply{{Text: `{"steps": [{"id": "a", "use": "agent@1", "args": {"prompt": "Work."}}]}`}},
	}
	for _, describe := range []func() (harness.Driver, error){loop.Driver, planner.Driver, team.Driver} {
		driver, err := describe()
		require.NoError(t, err)
		t.Run(driver.Name, func(t *testing.T) {
			t.Parallel()
			belaytest.CheckDriver(t, workflows.Driver{Name: driver.Name}, harness.Definition{ID: "test", Driver: driver}, replies)
		})
	}
}
