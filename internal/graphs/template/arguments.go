package template

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/text/plainjson"
	"github.com/belay/belay/internal/toolname"
)

// Arguments holds the arguments of a call to Tool, in which every string is a
// template. A string that consists of a single ${…} keeps the type of its value.
type Arguments struct {
	Tool string
	JSON json.RawMessage
}

// Check returns an error if any template in the arguments does not parse.
func (a Arguments) Check() error {
	_, err := a.walk(func(template) (any, error) { return nil, nil })
	return err
}

// Fill returns the arguments with their templates filled in.
func (a Arguments) Fill(ctx context.Context, state State) (json.RawMessage, error) {
	args, err := a.walk(func(t template) (any, error) { return t.value(ctx, state) })
	if err != nil {
		return nil, err
	}
	return plainjson.Marshal(args)
}

// Texts returns every template in the arguments, or nil if the arguments are not a
// JSON object.
func (a Arguments) Texts() (texts []string) {
	args, _ := Decode(a.JSON)
	_, _ = mapStrings(args, func(text string) (any, error) {
		texts = append(texts, text)
		return nil, nil
	})
	return texts
}

// walk parses each string in the arguments as a template, and returns the
// arguments with each string replaced by the result of f.
func (a Arguments) walk(f func(template) (any, error)) (map[string]any, error) {
	args, err := Decode(a.JSON)
	if err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(args)) {
		parse := parse
		if a.Tool == toolname.Shell && key == "command" {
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

// Decode decodes a tool's arguments without knowing their schema. Empty data and
// null mean no arguments.
func Decode(data json.RawMessage) (map[string]any, error) {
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
