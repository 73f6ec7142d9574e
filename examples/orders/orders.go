// Package orders shows Belay inside a team's own Temporal system. The workflow Complaint calls an
// agent, and the agent's tools are two of the team's activities. All of them share one worker.
package orders

import (
	"context"
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/workflows"
)

// TaskQueue is the team's task queue.
const TaskQueue = "orders"

// Shop holds the team's activities, which know nothing of Belay.
type Shop struct {
	// Pay pays a refund, once for each key.
	Pay func(key, order string, cents int) error
}

// Order is what the shop knows of an order.
type Order struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

// Lookup returns an order.
func (*Shop) Lookup(_ context.Context, id string) (Order, error) {
	return Order{ID: id, Cents: 1900}, nil
}

// Refund pays money back. The activity's ID is the idempotency key of the agent's call.
func (s *Shop) Refund(ctx context.Context, order Order) (string, error) {
	return "refunded", s.Pay(activity.GetInfo(ctx).ActivityID, order.ID, order.Cents)
}

// Verdict is the agent's answer.
type Verdict struct {
	Refunded bool   `json:"refunded"`
	Reply    string `json:"reply" jsonschema:"What to tell the customer."`
}

// Harness returns the agent. It pays small refunds by itself, and asks a person about the others.
func Harness() (harness.Definition, error) {
	type orderID struct {
		ID string `json:"id"`
	}
	schema, err := belay.SchemaFor[Verdict]()
	return harness.Definition{
		ID:           "complaints",
		Instructions: "You handle complaints. Look the order up, and refund it if the goods were damaged.",
		Abilities: []harness.Ability{
			harness.NewRemoteTool[orderID]("lookup", "Read an order.", harness.ReadOnly,
				harness.Remote{Activity: "Lookup", TaskQueue: TaskQueue, Arguments: []string{"id"}}),
			harness.NewRemoteTool[Order]("refund", "Pay some of an order back.", harness.Destructive,
				harness.Remote{Activity: "Refund", TaskQueue: TaskQueue}, harness.Repeatable()),
		},
		Policies:   []approvals.Policy{approvals.Rules{{Tool: "refund", When: "args.cents <= 5000", Action: approvals.Allow}}},
		Completion: []harness.CompletionPolicy{harness.OutputSchema{Schema: schema}},
	}, err
}

// Complaint is the team's workflow. It has the agent decide what to do about a customer's message.
func Complaint(ctx workflow.Context, order, message string) (verdict Verdict, _ error) {
	result, err := workflows.Execute(ctx, TaskQueue, workflows.ExecuteRequest{
		Harness: "complaints", Input: fmt.Sprintf("The customer of order %s writes: %q", order, message),
	})
	if err != nil {
		return verdict, err
	}
	if result.Status != harness.Completed {
		return verdict, fmt.Errorf("run %s %s: %s", result.RunID, result.Status, result.Error)
	}
	return verdict, json.Unmarshal(result.Output, &verdict)
}

// NewWorker returns the team's Temporal worker, with Belay on it. The Belay client must have been
// connected with the same Temporal client, and with [TaskQueue].
func NewWorker(temporal client.Client, agents *belay.Client, shop *Shop, options belay.WorkerOptions) (worker.Worker, error) {
	belayWorker, err := belay.NewWorker(agents, options)
	if err != nil {
		return nil, err
	}
	w := worker.New(temporal, TaskQueue, worker.Options{Plugins: []worker.Plugin{belayWorker.Plugin()}})
	w.RegisterWorkflow(Complaint)
	w.RegisterActivity(shop)
	return w, nil
}
