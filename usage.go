package belay

import (
	"context"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// UsageOptions selects and groups what [Client.Usage] returns.
type UsageOptions struct {
	// Since selects the usage from the start of its day in UTC. The default is all of it.
	Since time.Time
	// By lists what to group by: "tenant", "user", "harness", "model" or "day". By default there is
	// one row, with the total.
	By []string
	// AllTenants selects the usage of every tenant and user, not only the client's own.
	AllTenants bool
}

// UsageRow is a sum of what runs have used. The fields that it is not grouped by are empty.
type UsageRow struct {
	Tenant string `json:"tenant,omitempty"`
	User   string `json:"user,omitempty"`
	// Harness is that of the root run, even for a call that a child made.
	Harness string `json:"harness,omitempty"`
	Model   string `json:"model,omitempty"`
	// Day is YYYY-MM-DD, in UTC.
	Day string `json:"day,omitempty"`

	ModelCalls int `json:"model_calls"`
	model.Usage
	// Cost leaves out the models that have no price.
	Cost budgets.Money `json:"cost"`
}

// Usage returns what the client's user, or its whole tenant, has been charged for model calls, in
// the order of the fields that it is grouped by. Usage is recorded in the transaction that charges
// a run's budget, and is kept when the run is removed. It reads only the store.
func (c *Client) Usage(ctx context.Context, options UsageOptions) ([]UsageRow, error) {
	for _, name := range options.By {
		if store.UsageGroups[name] == "" {
			return nil, invalid("usage can be grouped by tenant, user, harness, model and day, not by %.80q", name)
		}
	}
	filter := store.UsageFilter{Since: store.Day(options.Since), By: options.By}
	if !options.AllTenants {
		filter.Tenant, filter.User = c.tenant, c.user
	}
	stored, err := c.store.Usage(ctx, filter)
	rows := make([]UsageRow, len(stored))
	for i, row := range stored {
		rows[i] = UsageRow(row)
	}
	return rows, err
}

// Add returns r with the figures of another row added to its own.
func (r UsageRow) Add(other UsageRow) UsageRow {
	r.ModelCalls, r.Usage, r.Cost = r.ModelCalls+other.ModelCalls, r.Usage.Add(other.Usage), r.Cost+other.Cost
	return r
}
