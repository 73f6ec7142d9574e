package presets_test

import (
	"context"
	"fmt"
	"log"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/presets"
)

// Tickets is an ability with one option.
type Tickets struct {
	Queue string `json:"queue"`
}

func (t Tickets) Describe() (harness.Description, error) {
	return harness.Description{ID: "tickets", Requirements: []string{"tickets:" + t.Queue}}, nil
}

func (t Tickets) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	return harness.Binding{Fragments: []harness.Fragment{{ID: "tickets", Text: "You work on the queue " + t.Queue}}}, nil
}

// A harness file can name whatever the catalog holds.
func ExampleCatalog_extended() {
	refund := harness.NewTool("refund", "Pay an order back.", harness.Destructive,
		func(context.Context, struct{}) (string, error) { return "Refunded.", nil })

	catalog := presets.Catalog()
	catalog.Factories = append(catalog.Factories, harness.AbilityFactory[Tickets]("tickets", 1))
	catalog.Tools = append(catalog.Tools, refund) // {type: tool, name: refund}
	definition, err := catalog.Load("testdata/own.yaml")
	if err != nil {
		log.Fatal(err)
	}
	summary, err := definition.Describe()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(summary.Tools, summary.Requirements)
	// Output: [refund] [tickets:returns]
}
