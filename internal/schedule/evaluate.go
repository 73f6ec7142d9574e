package graph

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/belay/belay/internal/expr"
	"github.com/belay/belay/internal/fielderr"
	"github.com/belay/belay/internal/plainjson"
)

// Holds evaluates a condition. The empty one holds.
func Holds(ctx context.Context, condition string, state State) (bool, error) {
	if condition == "" {
		return true, nil
	}
	program, err := expr.CompileBool(condition, "state")
	if err != nil {
		return false, because(ReasonExpression, err)
	}
	holds, err := program.Bool(ctx, expr.Vars{"state": state.readBy(condition)})
	return holds, because(ReasonExpression, err)
}

// Render fills in a template. Values other than strings appear as JSON.
func Render(ctx context.Context, text string, state State) (string, error) {
	t, err := parseTemplate(text)
	if err == nil {
		text, err = t.text(ctx, state)
	}
	return text, because(ReasonExpression, err)
}

// Arguments returns a tool node's arguments, with their templates filled in.
func (n Node) Arguments(ctx context.Context, state State) (json.RawMessage, error) {
	args, err := n.mapArguments(func(t template) (any, error) { return t.value(ctx, state) })
	if err != nil {
		return nil, because(ReasonExpression, err)
	}
	encoded, err := plainjson.Marshal(args)
	return encoded, because(ReasonExpression, err)
}

// mapArguments returns Args with each string replaced by what f makes of it.
func (n Node) mapArguments(f func(template) (any, error)) (map[string]any, error) {
	args, err := decodeArguments(n.Args)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(args)) {
		parse := parseTemplate
		if n.Tool == "shell" && key == "command" {
			parse = parseCommand
		}
		if args[key], err = mapStrings(args[key], func(text string) (any, error) {
			t, err := parse(text)
			if err != nil {
				return nil, err
			}
			return f(t)
		}); err != nil {
			return nil, fielderr.At(err, key)
		}
	}
	return args, nil
}

func decodeArguments(data json.RawMessage) (map[string]any, error) {
	args := map[string]any{}
	if len(data) > 0 && string(data) != "null" && plainjson.Decode(data, &args) != nil {
		return nil, errors.New("arguments are a map of names and values")
	}
	return args, nil
}

func mapStrings(value any, f func(string) (any, error)) (_ any, err error) {
	switch value := value.(type) {
	case string:
		return f(value)
	case []any:
		for i := range value {
			if value[i], err = mapStrings(value[i], f); err != nil {
				return nil, fielderr.At(err, i)
			}
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if value[key], err = mapStrings(value[key], f); err != nil {
				return nil, fielderr.At(err, key)
			}
		}
	}
	return value, nil
}

// Patch returns what a node writes, given what it sees and, for a tool, an agent
// or a plan, its result.
func (n Node) Patch(ctx context.Context, state State, result Result) (State, error) {
	if n.Set == nil {
		value, err := plainjson.Marshal(result)
		return State{n.ID: value}, because(ReasonExpression, err)
	}
	patch := State{}
	for _, key := range slices.Sorted(maps.Keys(n.Set)) {
		program, err := n.compile(n.Set[key])
		if err == nil {
			patch[key], err = program.Eval(ctx, expr.Vars{"state": state.readBy(n.Set[key]), "result": result})
		}
		if err != nil {
			return nil, because(ReasonExpression, fielderr.At(err, "set", key))
		}
	}
	return patch, nil
}

func (n Node) compile(source string) (*expr.Program, error) {
	if n.hasResult() {
		return expr.Compile(source, "state", "result")
	}
	return expr.Compile(source, "state")
}
