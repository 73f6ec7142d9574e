package belay_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
)

func ExampleClient_Start() {
	ctx := context.Background()
	client, err := belay.Connect(ctx, belay.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	// With an ID, starting again after a crash finds the same run.
	run, err := client.As("acme", "ada").Start(ctx, belay.Request{ID: "ticket-7", Harness: "support", Input: "Where is order 42?"})
	if err != nil {
		log.Fatal(err)
	}
	result, err := run.Result(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status, result.Text)
}

func ExampleRun_Events() {
	ctx, run := findRun("ticket-7")

	for event, err := range run.Events(ctx, 0) {
		if err != nil {
			log.Fatal(err)
		}
		var delta harness.Delta
		if event.Type == harness.TextDelta && event.Decode(&delta) == nil {
			fmt.Print(delta.Text)
		}
	}
}

func ExampleRun_Approve() {
	ctx, run := findRun("ticket-7")

	info, err := run.Info(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, request := range info.Pending {
		if request.Kind != harness.ApprovalRequest || request.Tool != "refund" {
			continue
		}
		err := run.Approve(ctx, request.ID, belay.WithHash(request.Hash))
		if rejection, ok := errors.AsType[*harness.Rejection](err); ok {
			fmt.Println("not taken:", rejection.Reason) // Someone else may have been first.
		} else if err != nil {
			log.Fatal(err)
		}
	}
}

func ExampleWorker_Run() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	client, err := belay.Connect(ctx, belay.Config{TaskQueue: "support"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	support := harness.Definition{ID: "support", Instructions: "Help customers with their orders."}
	worker, err := belay.NewWorker(client, belay.WorkerOptions{Harnesses: []harness.Definition{support}})
	if err != nil {
		log.Fatal(err)
	}
	if err := worker.Run(ctx); err != nil {
		log.Print(err)
	}
}

func findRun(id string) (context.Context, *belay.Run) {
	ctx := context.Background()
	client, err := belay.Connect(ctx, belay.Config{})
	if err != nil {
		log.Fatal(err)
	}
	run, err := client.Run(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	return ctx, run
}
