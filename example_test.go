package belay_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

type order struct {
	ID string `json:"id" jsonschema:"The order's number."`
}

// One program can be both the worker and the client. A program that is only a
// worker calls [Worker.Run] instead of Start and Stop.
func Example() {
	ctx := context.Background()
	client, err := belay.Connect(ctx, belay.Config{Database: database, TaskQueue: "orders"})
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()

	track := harness.NewTool("track", "Say where an order is.", harness.ReadOnly,
		func(_ context.Context, in order) (string, error) { return "Order " + in.ID + " left today.", nil })
	support := harness.Definition{
		ID:           "support",
		Instructions: "Help customers with their orders.",
		Abilities:    []harness.Ability{track},
	}
	worker, err := belay.NewWorker(client, belay.WorkerOptions{Harnesses: []harness.Definition{support}})
	if err != nil {
		log.Fatal(err)
	}
	if err := worker.Start(); err != nil {
		log.Fatal(err)
	}
	defer worker.Stop()

	run, err := client.Start(ctx, belay.Request{Harness: "support", Model: scripted, Input: "Where is order 42?"})
	if err != nil {
		log.Fatal(err)
	}
	result, err := run.Result(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text)
	// Output: Order 42 left today.
}

// With an ID, starting again after a crash finds the run that was started before.
func ExampleClient_Start() {
	ctx := context.Background()
	ada := client.As("acme", "ada")

	for range 2 {
		run, err := ada.Start(ctx, belay.Request{ID: "ticket-7", Harness: "support", Input: "Where is order 42?"})
		if err != nil {
			log.Fatal(err)
		}
		printResult(ctx, run)
	}
	for run, err := range client.AsTenant("acme").List(ctx, belay.ListOptions{}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("listed:", run.ID, run.User)
	}
	// Output:
	// completed: Order 42 left today.
	// completed: Order 42 left today.
	// listed: ticket-7 ada
}

func ExampleOutput() {
	ctx := context.Background()

	type triage struct {
		Order  string `json:"order"`
		Urgent bool   `json:"urgent" jsonschema:"Whether a person must answer today."`
	}
	schema, err := belay.SchemaFor[triage]()
	if err != nil {
		log.Fatal(err)
	}
	run, err := client.Start(ctx, belay.Request{Harness: "support", Input: "Classify: order 42 is on fire.", OutputSchema: schema})
	if err != nil {
		log.Fatal(err)
	}
	answer, err := belay.Output[triage](ctx, run)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", answer)
	// Output: {Order:42 Urgent:true}
}

func ExampleClient_Upload() {
	ctx := context.Background()

	receipt, err := client.Upload(ctx, "chat-7", "receipt.txt", "text/plain", []byte("Order 42: $19.00"))
	if err != nil {
		log.Fatal(err)
	}
	// An attachment belongs to the session that it was uploaded to.
	run, err := client.Start(ctx, belay.Request{
		Session: "chat-7", Harness: "support", Input: "Is this receipt valid?", Attachments: []model.Part{receipt},
	})
	if err != nil {
		log.Fatal(err)
	}
	printResult(ctx, run)
	// Output: completed: The receipt is valid.
}

func ExampleClient_Prune() {
	ctx := context.Background()
	tenant := client.AsTenant("initech")
	run, err := tenant.Start(ctx, belay.Request{Harness: "support", Input: "Where is order 42?"})
	if err != nil {
		log.Fatal(err)
	}
	printResult(ctx, run)

	for _, age := range []time.Duration{24 * time.Hour, time.Nanosecond} {
		pruned, err := tenant.Prune(ctx, belay.PruneOptions{OlderThan: age})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("runs older than %s: %d removed\n", age, pruned.Runs)
	}
	// Output:
	// completed: Order 42 left today.
	// runs older than 24h0m0s: 0 removed
	// runs older than 1ns: 1 removed
}
