package schedule

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/belay/belay/graph"
	"github.com/belay/belay/internal/config/expr"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/graphs/template"
	"github.com/belay/belay/internal/text/plainjson"
)

// Holds reports whether a condition is true of the state. An empty condition is
// true.
func Holds(ctx context.Context, condition string, state graph.State) (bool, error) {
	if condition == "" {
		return true, nil
	}
	program, err := expr.CompileBool(condition, "state")
	if err != nil {
		return false, withReason(graph.ReasonExpression, err)
	}
	holds, err := program.Bool(ctx, expr.Vars{"state": template.ReadBy(condition, state)})
	return holds, withReason(graph.ReasonExpression, err)
}

// Render fills in a template. Values other than strings appear as JSON.
func Render(ctx context.Context, text string, state graph.State) (string, error) {
	text, err := template.Render(ctx, text, state)
	return text, withReason(graph.ReasonExpression, err)
}

// Arguments returns a tool node's arguments, with their templates filled in.
func Arguments(ctx context.Context, n graph.Node, state graph.State) (json.RawMessage, error) {
	args, err := arguments(n).Fill(ctx, state)
	return args, withReason(graph.ReasonExpression, err)
}

func arguments(n graph.Node) template.Arguments {
	return template.Arguments{Tool: n.Tool, JSON: n.Args}
}

// Patch returns the keys that a node writes. state is what the node sees, and
// result is the result of its tool, agent, plan or approval, if it has one.
func Patch[R graph.Result | graph.Decision](ctx context.Context, n graph.Node, state graph.State, result R) (graph.State, error) {
	if n.Set == nil {
		value, err := plainjson.Marshal(result)
		return graph.State{n.ID: value}, withReason(graph.ReasonExpression, err)
	}
	patch := graph.State{}
	for _, key := range slices.Sorted(maps.Keys(n.Set)) {
		program, err := expr.Compile(n.Set[key], "state", "result")
		if err == nil {
			patch[key], err = program.Eval(ctx, expr.Vars{"state": template.ReadBy(n.Set[key], state), "result": result})
		}
		if err != nil {
			return nil, withReason(graph.ReasonExpression, fielderr.At(err, "set", key))
		}
	}
	return patch, nil
}

// withReason wraps err in a [*graph.Error]. It returns nil if err is nil.
func withReason(reason string, err error) error {
	if err == nil {
		return nil
	}
	return &graph.Error{Reason: reason, Err: err}
}
