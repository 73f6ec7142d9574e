package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/expr"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/model"
)

// This file has the checks of what an agent did and answered, as opposed to what it left in files.

func (c Check) tool() string { return cmp.Or(c.ToolCalled, c.ToolNotCalled) }

func (c Check) checksOutput() bool { return c.OutputHas != nil || c.OutputSatisfies != "" }

// condition compiles the check's expression. It returns nil if the check has none.
func (c Check) condition() (*expr.Program, error) {
	switch {
	case c.When != "":
		return expr.CompileBool(c.When, "args")
	case c.OutputSatisfies != "":
		return expr.CompileBool(c.OutputSatisfies, "output")
	}
	return nil, nil
}

func (c Check) validateBehaviour(node yamlfile.Node, kind string) error {
	_, err := c.condition()
	switch {
	case err != nil && c.When != "":
		return node.At("when").Errorf("%w", err)
	case err != nil:
		return node.At(kind).Errorf("%w", err)
	case c.Times != nil && *c.Times < 1:
		return node.At("times").Errorf("it must be at least 1: for a tool that must not be called, use tool_not_called")
	case c.Args != nil && !node.At("args").IsMap():
		return node.At("args").Errorf("it must map the names of arguments to their values")
	}
	return nil
}

func (c Check) describeBehaviour() string {
	switch {
	case c.OutputSatisfies != "":
		return "the output satisfies " + clip.Line(c.OutputSatisfies, 120)
	case c.OutputHas != nil:
		return "the output has " + clip.Line(string(c.OutputHas), 120)
	}
	text := c.ToolCalled + " is called"
	if c.ToolNotCalled != "" {
		text = c.ToolNotCalled + " is not called"
	}
	if c.Times != nil {
		text += " " + english.Plural(*c.Times, "time", "")
	}
	if c.Args != nil {
		text += " with " + clip.Line(string(c.Args), 120)
	}
	if c.When != "" {
		text += " when " + clip.Line(c.When, 120)
	}
	return text
}

// noteCalls records the calls in an event: those that a model asked for, and those that started.
func (a *attempt) noteCalls(ctx context.Context, run *belay.Run, event harness.Event) error {
	var large struct {
		Artifact string `json:"artifact"`
	}
	if err := event.Decode(&large); err != nil {
		return err
	}
	if large.Artifact != "" {
		var err error
		if event.Data, err = run.Artifact(ctx, large.Artifact); err != nil {
			return err
		}
	}
	if event.Type == harness.ModelFinished {
		var reply harness.ModelReply
		err := event.Decode(&reply)
		a.asked = append(a.asked, reply.ToolCalls...)
		return err
	}
	var start harness.ToolStart
	err := event.Decode(&start)
	a.started = append(a.started, model.ToolCall{Name: start.Name, Arguments: start.Arguments})
	return err
}

// checkCalls evaluates a check of the tools. A call that was denied does not count as made, but
// does count against a check that it must not be.
func (a *attempt) checkCalls(ctx context.Context, c Check) error {
	calls := a.started
	if c.ToolNotCalled != "" {
		calls = append(calls[:len(calls):len(calls)], a.asked...)
	}
	var matching, others []string
	for _, call := range calls {
		if call.Name != c.tool() {
			continue
		}
		matches, err := c.matches(ctx, c.Args, expr.Vars{"args": call.Arguments}, call.Arguments)
		if err != nil {
			return fmt.Errorf("for the arguments %s: %w", call.Arguments, err)
		} else if matches {
			matching = append(matching, string(call.Arguments))
		} else {
			others = append(others, string(call.Arguments))
		}
	}
	switch {
	case c.ToolNotCalled != "" && len(matching) > 0:
		return errors.New("it was called with " + matching[0])
	case c.ToolNotCalled != "", len(matching) > 0 && (c.Times == nil || *c.Times == len(matching)):
		return nil
	case len(matching) > 0:
		return errors.New("it was called " + english.Plural(len(matching), "time", ""))
	case len(others) > 0:
		return errors.New("it was called only with:\n" + strings.Join(others, "\n"))
	}
	return errors.New("it never ran")
}

func (a *attempt) checkStructuredOutput(ctx context.Context, c Check) error {
	if a.output == nil {
		return errors.New("the run has no structured output: give the eval or its harness an output schema")
	}
	matches, err := c.matches(ctx, c.OutputHas, expr.Vars{"output": a.output}, a.output)
	if err == nil && !matches {
		err = errors.New("it does not")
	}
	if err != nil {
		return fmt.Errorf("%w. The output:\n%s", err, a.output)
	}
	return nil
}

// matches reports whether a value includes the wanted part, if there is one, and passes the
// check's condition, if there is one.
func (c Check) matches(ctx context.Context, wanted json.RawMessage, vars expr.Vars, value json.RawMessage) (bool, error) {
	if wanted != nil {
		var whole, part any
		if err := cmp.Or(json.Unmarshal(value, &whole), json.Unmarshal(wanted, &part)); err != nil || !includes(whole, part) {
			return false, err
		}
	}
	condition, err := c.condition()
	if err != nil || condition == nil {
		return err == nil, err
	}
	return condition.Bool(ctx, vars)
}

// includes reports whether two JSON values are equal, except that an object of whole may have more keys.
func includes(whole, part any) bool {
	wanted, isObject := part.(map[string]any)
	if !isObject {
		return reflect.DeepEqual(whole, part)
	}
	found, isObject := whole.(map[string]any)
	for key, value := range wanted {
		if own, ok := found[key]; !ok || !includes(own, value) {
			return false
		}
	}
	return isObject
}
