package belay_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
)

func ExampleRun_Events() {
	ctx := context.Background()
	run := startSupport(ctx, "Where is order 42?")

	for event, err := range run.Events(ctx, 0) {
		if err != nil {
			log.Fatal(err)
		}
		var delta harness.Delta
		if event.Type == harness.TextDelta && event.Decode(&delta) == nil {
			fmt.Print(delta.Text)
		}
	}
	// Output: Order 42 left today.
}

func ExampleRun_Approve() {
	ctx := context.Background()
	run := startSupport(ctx, "Refund order 42.")
	waitFor(ctx, run, harness.ApprovalRequested)

	info, err := run.Info(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for _, request := range info.Pending {
		fmt.Println("approving", request.Tool, string(request.Arguments))
		// The hash makes the approval count only for the call that was shown.
		err := run.Approve(ctx, request.ID, belay.WithHash(request.Hash))
		if rejection, ok := errors.AsType[*harness.Rejection](err); ok {
			fmt.Println("rejected:", rejection.Reason) // Someone else may have answered first.
		} else if err != nil {
			log.Fatal(err)
		}
	}
	printResult(ctx, run)
	// Output:
	// approving refund {"id":"42"}
	// completed: Order 42 is refunded.
}

func ExampleRun_Steer() {
	ctx := context.Background()
	run := startSupport(ctx, "Refund order 42.")
	waitFor(ctx, run, harness.ApprovalRequested)

	// With an ID, the message arrives once, however often it is sent.
	for range 2 {
		if err := run.Steer(ctx, "Keep your answer short.", belay.WithID("message-2")); err != nil {
			log.Fatal(err)
		}
	}
	if err := run.Approve(ctx, ""); err != nil {
		log.Fatal(err)
	}
	for event, err := range run.Events(ctx, 0) {
		if err != nil {
			log.Fatal(err)
		}
		var input harness.Input
		if event.Type == harness.InputApplied && event.Decode(&input) == nil && input.Mode == "steer" {
			fmt.Println("the model read", input.ID)
		}
	}
	// Output: the model read message-2
}

func ExampleRun_Resolve() {
	ctx := context.Background()
	run := startSupport(ctx, "Replace order 42.")
	waitFor(ctx, run, harness.ApprovalRequested)
	if err := run.Approve(ctx, ""); err != nil {
		log.Fatal(err)
	}

	// The tool cannot tell whether the parcel was sent, so the run asks a person.
	var request harness.Request
	if err := waitFor(ctx, run, harness.EffectUnknown).Decode(&request); err != nil {
		log.Fatal(err)
	}
	if err := run.Resolve(ctx, request.ID, harness.Happened, belay.WithReason("The carrier has the parcel.")); err != nil {
		log.Fatal(err)
	}
	printResult(ctx, run)
	// Output: completed: A replacement is on its way.
}

func ExampleRun_Fork() {
	ctx := context.Background()
	run := startSupport(ctx, "Where is order 42?")
	printResult(ctx, run)

	// The fork starts after the tool call, and answers again with more reasoning.
	fork, err := run.Fork(ctx, waitFor(ctx, run, harness.ToolFinished).Seq, belay.Request{Effort: "high"})
	if err != nil {
		log.Fatal(err)
	}
	result, err := fork.Result(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("fork, with %d more tool calls: %s\n", result.Budget.ToolCalls.Used, result.Text)
	// Output:
	// completed: Order 42 left today.
	// fork, with 0 more tool calls: Order 42 left today.
}

func ExampleRun_Continue() {
	ctx := context.Background()
	run, err := client.Start(ctx, belay.Request{Harness: "support", Input: "Where is order 42?", Budgets: budgets.Limits{ModelCalls: new(1)}})
	if err != nil {
		log.Fatal(err)
	}
	result, err := run.Result(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Status, result.Reason)

	// The new run has a fresh budget.
	next, err := run.Continue(ctx, belay.Request{Budgets: budgets.Limits{ModelCalls: new(10)}})
	if err != nil {
		log.Fatal(err)
	}
	printResult(ctx, next)
	// Output:
	// stopped budget_exhausted
	// completed: Order 42 left today.
}
