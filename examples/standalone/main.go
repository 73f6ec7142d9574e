// Standalone is a complete program that uses Belay from a separate Go module. Start
// "belay serve", and then run:
//
//	go run . "What time is it in Tokyo?"
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
)

type place struct {
	Zone string `json:"zone" jsonschema:"An IANA time zone, such as Asia/Tokyo."`
}

var clock = harness.Definition{ID: "clock", Abilities: []harness.Ability{
	harness.NewTool("now", "Tell the time.", harness.ReadOnly, func(_ context.Context, in place) (time.Time, error) {
		zone, err := time.LoadLocation(in.Zone)
		if err != nil {
			return time.Time{}, err // The model is shown the error, and the run continues.
		}
		return time.Now().In(zone), nil
	}),
}}

func main() {
	ctx := context.Background()
	client := must(belay.Connect(ctx, belay.Config{TaskQueue: "clock"}))
	defer client.Close()
	worker := must(belay.NewWorker(client, belay.WorkerOptions{Harnesses: []harness.Definition{clock}}))
	if err := worker.Start(); err != nil {
		log.Fatal(err)
	}
	defer worker.Stop()

	run := must(client.Start(ctx, belay.Request{Harness: "clock", Model: os.Getenv("BELAY_MODEL"), Input: strings.Join(os.Args[1:], " ")}))
	result := must(run.Result(ctx))
	if result.Status != harness.Completed {
		log.Fatalf("%s: %s", result.Status, result.Error)
	}
	fmt.Println(result.Text)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
