package activities

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/frames"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// readOrders makes sense of what a team's leader said, here rather than in the
// workflow so that the words stay out of history.
func (o *op) readOrders(ctx context.Context, in wire.LeaderReply) (wire.Orders, error) {
	text, err := o.text(ctx, in.Text)
	if err != nil {
		return wire.Orders{}, err
	}
	var said struct {
		Delegate []struct{ Member, Task string }
		Answer   string
	}
	objects, rest, err := frames.Split(text)
	switch {
	case err != nil || rest != "" || len(objects) != 1 || json.Unmarshal([]byte(objects[0]), &said) != nil:
		return wire.Orders{Fault: "it was not one JSON object of the form given"}, nil
	case (len(said.Delegate) == 0) == (strings.TrimSpace(said.Answer) == ""):
		return wire.Orders{Fault: `it must have either "delegate" or "answer"`}, nil
	case len(said.Delegate) > len(in.Members):
		return wire.Orders{Fault: fmt.Sprintf("it may delegate at most %d tasks at once", len(in.Members))}, nil
	}
	return once(ctx, o, func(tx *store.RunTx) (orders wire.Orders, err error) {
		for i, order := range said.Delegate {
			member := slices.IndexFunc(in.Members, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(order.Member)) })
			if member < 0 {
				return wire.Orders{Fault: "it named someone who is not among " + strings.Join(in.Members, ", ")}, nil
			}
			task, err := o.keep(ctx, tx, fmt.Sprint("task/", i), strings.TrimSpace(order.Task))
			if err != nil {
				return orders, err
			}
			orders.Assignments = append(orders.Assignments, wire.Assignment{Member: member, Task: task})
		}
		orders.Answer, err = o.keep(ctx, tx, "answer", strings.TrimSpace(said.Answer))
		return orders, err
	})
}
