package belay_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

type order struct {
	ID string `json:"id" jsonschema:"The order's number."`
}

// One program can be both the worker and the client.
func Example() {
	ctx := context.Background()
	client, err := belay.Connect(ctx, belay.Config{TaskQueue: "support"})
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

	run, err := client.Start(ctx, belay.Request{Harness: "support", Model: "ollama/qwen3", Input: "Where is order 42?"})
	if err != nil {
		log.Fatal(err)
	}
	result, err := run.Result(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Text)
}

func ExampleClient_Start() {
	ctx, client := connect()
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

func ExampleClient_Upload() {
	ctx, client := connect()
	defer client.Close()

	data, err := os.ReadFile("parcel.jpg")
	if err != nil {
		log.Fatal(err)
	}
	photo, err := client.Upload(ctx, "chat-7", "parcel.jpg", "image/jpeg", data)
	if err != nil {
		log.Fatal(err)
	}
	// An attachment belongs to the session that it was uploaded to.
	request := belay.Request{Session: "chat-7", Harness: "support", Input: "It came like this.", Attachments: []model.Part{photo}}
	if _, err := client.Start(ctx, request); err != nil {
		log.Fatal(err)
	}
}

func ExampleClient_List() {
	ctx, client := connect()
	defer client.Close()

	for run, err := range client.AsTenant("acme").List(ctx, belay.ListOptions{Open: true}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(run.ID, run.User, run.Status)
	}
}

func ExampleClient_Prune() {
	ctx, client := connect()
	defer client.Close()

	pruned, err := client.Prune(ctx, belay.PruneOptions{OlderThan: 90 * 24 * time.Hour, DryRun: true})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(pruned.Runs, "runs would be removed")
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

func connect() (context.Context, *belay.Client) {
	ctx := context.Background()
	client, err := belay.Connect(ctx, belay.Config{})
	if err != nil {
		log.Fatal(err)
	}
	return ctx, client
}

func findRun(id string) (context.Context, *belay.Run) {
	ctx, client := connect()
	run, err := client.Run(ctx, id)
	if err != nil {
		log.Fatal(err)
	}
	return ctx, run
}
