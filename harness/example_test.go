package harness_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/belay/belay/harness"
)

func ExampleNewTool() {
	type query struct {
		ID string `json:"id" jsonschema:"The order's ID."`
	}
	type order struct {
		Status string `json:"status"`
	}
	lookup := harness.NewTool("lookup", "Read one order by its ID.", harness.ReadOnly,
		func(_ context.Context, in query) (order, error) {
			if in.ID != "42" {
				return order{}, &harness.Failure{Kind: "not_found", Message: "no such order", Recovery: "Ask the user for the ID."}
			}
			return order{Status: "shipped"}, nil
		})

	out, err := lookup.Run(context.Background(), json.RawMessage(`{"id": "42"}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(lookup.Schema))
	fmt.Println(out.Text)
	// Output:
	// {"type":"object","properties":{"id":{"type":"string","description":"The order's ID."}},"required":["id"],"additionalProperties":false}
	// {"status":"shipped"}
}

func ExampleDefinition_Extend() {
	nothing := func(context.Context, struct{}) (string, error) { return "", nil }
	support := harness.Definition{ID: "support", Abilities: []harness.Ability{
		harness.NewTool("lookup", "Read an order.", harness.ReadOnly, nothing),
		harness.NewTool("refund", "Pay an order back.", harness.Destructive, nothing),
	}}

	trainee, err := support.Extend(harness.Definition{ID: "trainee"}, "refund")
	if err != nil {
		log.Fatal(err)
	}
	summary, err := trainee.Describe()
	fmt.Println(summary.ID, summary.Tools, err)
	// Output: trainee [lookup] <nil>
}

func ExampleGrants_Intersect() {
	worker := harness.Grants{Tools: []string{"orders_*"}}
	request := harness.Grants{Tools: []string{"orders_lookup", "shell"}}
	fmt.Println(worker.Intersect(request).Tools)
	// Output: [orders_lookup]
}
