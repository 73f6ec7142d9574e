package belay_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
)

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

func ExampleRun_Steer() {
	ctx, run := findRun("ticket-7")

	// With an ID, the message arrives once however often it is sent.
	if err := run.Steer(ctx, "It is order 43, not 42.", belay.WithID("message-2")); err != nil {
		log.Fatal(err)
	}
}

func ExampleRun_Resolve() {
	ctx, run := findRun("ticket-7")

	info, err := run.Info(ctx)
	if err != nil {
		log.Fatal(err)
	}
	// A worker died during a refund, and the run waits for someone to look it up.
	for _, request := range info.Pending {
		if request.Kind != harness.EffectRequest {
			continue
		}
		if err := run.Resolve(ctx, request.ID, harness.Happened, belay.WithReason("It is on the bank statement.")); err != nil {
			log.Fatal(err)
		}
	}
}

func ExampleRun_Fork() {
	ctx, run := findRun("ticket-7")

	// The fork has the conversation up to event 12, and goes on with another model.
	fork, err := run.Fork(ctx, 12, belay.Request{Model: "ollama/qwen3"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("forked as", fork.ID())
}

func ExampleRun_Continue() {
	ctx, run := findRun("ticket-7")

	// The run was stopped by its budget. The new one has its own.
	next, err := run.Continue(ctx, belay.Request{Budgets: budgets.Limits{Cost: new(2 * budgets.Dollar)}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("going on as", next.ID())
}
