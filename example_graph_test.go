package belay_test

import (
	"context"
	"fmt"
	"log"
	"os/exec"

	"github.com/belay/belay"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
)

func ExampleClient_Start_graph() {
	ctx := context.Background()
	client, err := belay.Connect(ctx, belay.Config{TaskQueue: "repair"})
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

	run, err := client.Start(ctx, belay.Request{Graph: &g, Workspace: "."})
	if err != nil {
		log.Fatal(err)
	}
	result, err := run.Result(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status)
}

// verdict is what check writes to the graph's state.
type verdict struct {
	Green bool   `json:"green"`
	Log   string `json:"log"`
}

func check(ctx context.Context, _ struct{}) (verdict, error) {
	output, err := exec.CommandContext(ctx, "go", "vet", "./...").CombinedOutput()
	return verdict{Green: err == nil, Log: string(output)}, ctx.Err()
}
