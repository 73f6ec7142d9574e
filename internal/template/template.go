// Package template fills a graph's state into text, tool arguments and shell
// commands. An expression is written ${…}, and $${ is a literal ${.
package template

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/expr"
)

const maxRenderedBytes = 32 << 20

// State is what expressions read.
type State = map[string]json.RawMessage

// Check refuses a template that does not parse.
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

// template is text with holes. It has one more literal than holes.
type template struct {
	literals []string
	holes    []hole
}

type hole struct {
	source  string
	program *expr.Program
	// quote is set in a shell command.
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
		if literal.WriteString(before); strings.HasSuffix(before, "$") {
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

// closingBrace finds the end of an expression, past its own maps and strings.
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

// Escape makes text a template that stands for itself.
func Escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

func (h hole) evaluate(ctx context.Context, state State) (json.RawMessage, error) {
	return h.program.Eval(ctx, expr.Vars{"state": ReadBy(h.source, state)})
}

// keepsType reports whether a template is only a hole, and outside a shell command.
func (t template) keepsType() bool {
	return len(t.holes) == 1 && t.literals[0]+t.literals[1] == "" && t.holes[0].quote == nil
}

// value is like text, unless the template keeps its value's type.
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
		if out.WriteString(t.literals[i] + text); out.Len() > maxRenderedBytes {
			return "", errors.New("the template's text is over the limit of 32 MB")
		}
	}
	return out.String() + t.literals[len(t.holes)], nil
}
