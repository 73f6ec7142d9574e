// Package template fills values from a graph's state into text, tool arguments and
// shell commands. A template is a string with CEL expressions inside ${…}, in
// which $${ stands for a literal ${.
//
// [Render] fills in text, and [Arguments] fills in a tool's arguments. See
// parseCommand for how values are quoted in a shell command.
package template

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/config/expr"
)

const maxRenderedBytes = 32 << 20

// State is a graph's state, which expressions read as the variable "state".
type State = map[string]json.RawMessage

// Check returns an error if the template does not parse.
func Check(text string) error {
	_, err := parse(text)
	return err
}

// Render fills in a template. Values other than strings appear as JSON.
func Render(ctx context.Context, text string, state State) (string, error) {
	t, err := parse(text)
	if err != nil {
		return "", err
	}
	return t.text(ctx, state)
}

// template is a parsed template. Its literals and holes alternate, starting and
// ending with a literal, which may be empty.
type template struct {
	literals []string
	holes    []hole
}

// hole is one ${…} expression in a template.
type hole struct {
	source  string
	program *expr.Program
	// quote, if set, quotes the value for use in a shell command.
	quote func(string) string
}

func parse(text string) (t template, err error) {
	var literal strings.Builder
	for {
		before, after, found := strings.Cut(text, "${")
		if !found {
			t.literals = append(t.literals, literal.String()+text)
			return t, nil
		}
		literal.WriteString(before)
		if strings.HasSuffix(before, "$") {
			literal.WriteByte('{')
			text = after
			continue
		}
		end := closingBrace(after)
		if end < 0 {
			return t, errors.New("a ${ has no closing }: for a literal ${, write $${")
		}
		program, err := expr.Compile(after[:end], "state")
		if err != nil {
			return t, fmt.Errorf("%w; for a literal ${, write $${", err)
		}
		t.literals, t.holes = append(t.literals, literal.String()), append(t.holes, hole{source: after[:end], program: program})
		literal.Reset()
		text = after[end+1:]
	}
}

// closingBrace returns the index of the } that ends an expression, or -1. It skips
// braces that are inside the expression's own maps and strings.
func closingBrace(source string) int {
	var quote byte
	for i, depth := 0, 0; i < len(source); i++ {
		switch c := source[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0 && c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == '{':
			depth++
		case c == '}' && depth == 0:
			return i
		case c == '}':
			depth--
		}
	}
	return -1
}

// Escape returns a template that renders as exactly the given text.
func Escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

func (h hole) evaluate(ctx context.Context, state State) (json.RawMessage, error) {
	return h.program.Eval(ctx, expr.Vars{"state": ReadBy(h.source, state)})
}

// keepsType reports whether the template yields its expression's value with its
// JSON type, rather than as text. That is so if it consists of a single hole,
// outside a shell command.
func (t template) keepsType() bool {
	return len(t.holes) == 1 && t.literals[0]+t.literals[1] == "" && t.holes[0].quote == nil
}

// value returns the JSON value of a template that keeps its type, and the rendered
// text of any other.
func (t template) value(ctx context.Context, state State) (any, error) {
	if t.keepsType() {
		return t.holes[0].evaluate(ctx, state)
	}
	return t.text(ctx, state)
}

func (t template) text(ctx context.Context, state State) (string, error) {
	var out strings.Builder
	for i, h := range t.holes {
		value, err := h.evaluate(ctx, state)
		if err != nil {
			return "", err
		}
		text := string(value)
		if value[0] == '"' {
			if err := json.Unmarshal(value, &text); err != nil {
				return "", err
			}
		}
		if h.quote != nil {
			text = h.quote(text)
		}
		out.WriteString(t.literals[i] + text)
		if out.Len() > maxRenderedBytes {
			return "", errors.New("the template's text is over the limit of 32 MB")
		}
	}
	return out.String() + t.literals[len(t.holes)], nil
}
