package belay_test

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
)

func ExampleClient_Start_graph() {
	ctx := context.Background()
	client, err := belay.Connect(ctx, belay.Config{Database: database, TaskQueue: "repair"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	g := graph.New("repair",
		graph.Ask("implement", "Make the parser accept ISO weeks."),
		graph.Call("check", "check").After("implement"),
		graph.While("fix", "!state.green", 3,
			graph.Ask("repair", "Fix this: ${state.log}"),
			graph.Call("check", "check").After("repair"),
		).From("check"),
	)
	worker, err := belay.NewWorker(client, belay.WorkerOptions{Functions: map[string]graph.Function{
		"check": graph.NewFunction(harness.ReadOnly, check), // func(context.Context, In) (Out, error)
	}})
	if err != nil {
		log.Fatal(err)
	}
	if err := worker.Start(); err != nil {
		log.Fatal(err)
	}
	defer worker.Stop()

	run, err := client.Start(ctx, belay.Request{Graph: &g, Model: scripted, Workspace: "."})
	if err != nil {
		log.Fatal(err)
	}
	result, err := run.Result(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status, "after", checks.Load(), "checks")
	// Output: completed after 2 checks
}

// verdict is what check writes to the graph's state.
type verdict struct {
	Green bool   `json:"green"`
	Log   string `json:"log"`
}

var checks atomic.Int32

// check stands in for a test suite that passes the second time it runs.
func check(context.Context, struct{}) (verdict, error) {
	if checks.Add(1) == 1 {
		return verdict{Log: "TestWeek53 failed"}, nil
	}
	return verdict{Green: true}, nil
}
