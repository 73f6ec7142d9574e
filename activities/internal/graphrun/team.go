package graphrun

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/graphs/frames"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// ReadDelegation is the activity that parses the reply of a team's leader. The workflow does not
// parse it itself, so that the text stays out of Temporal's history.
func ReadDelegation(ctx context.Context, _ *runenv.Worker, a *step.Attempt, in wire.LeaderReply) (wire.Delegation, error) {
	text, err := a.LoadText(ctx, in.Text)
	if err != nil {
		return wire.Delegation{}, err
	}
	var reply struct {
		Delegate []struct{ Member, Task string }
		Answer   string
	}
	objects, rest, err := frames.Split(text)
	switch {
	case err != nil || rest != "" || len(objects) != 1 || json.Unmarshal([]byte(objects[0]), &reply) != nil:
		return wire.Delegation{Fault: "it was not one JSON object of the form given"}, nil
	case (len(reply.Delegate) == 0) == (strings.TrimSpace(reply.Answer) == ""):
		return wire.Delegation{Fault: `it must have either "delegate" or "answer"`}, nil
	case len(reply.Delegate) > len(in.Members):
		return wire.Delegation{Fault: fmt.Sprintf("it may delegate at most %d tasks at once", len(in.Members))}, nil
	}
	return step.Once(ctx, a, func(tx *store.RunTx) (result wire.Delegation, err error) {
		for i, order := range reply.Delegate {
			member := slices.IndexFunc(in.Members, func(name string) bool { return strings.EqualFold(name, strings.TrimSpace(order.Member)) })
			if member < 0 {
				return wire.Delegation{Fault: "it named someone who is not among " + strings.Join(in.Members, ", ")}, nil
			}
			task, err := a.SaveText(ctx, tx, fmt.Sprint("task/", i), strings.TrimSpace(order.Task))
			if err != nil {
				return result, err
			}
			result.Assignments = append(result.Assignments, wire.Assignment{Member: member, Task: task})
		}
		result.Answer, err = a.SaveText(ctx, tx, "answer", strings.TrimSpace(reply.Answer))
		return result, err
	})
}
