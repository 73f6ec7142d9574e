// Package expr evaluates CEL expressions over JSON values, with a limit on the
// cost of each evaluation. [Compile] returns a [Program] that can be run many
// times.
//
// JSON has one kind of number and CEL has two. A whole number is read as an int
// and any other as a double, and the two can be mixed in comparisons and
// arithmetic. As in CEL, dividing two ints drops the remainder.
package expr

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

const (
	maxSourceLength = 16_384
	// maxCost limits one evaluation, in CEL's cost units. A unit is roughly one step.
	maxCost = 1_000_000
)

var baseEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append(arithmeticFunctions(),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		cel.ParserExpressionSizeLimit(maxSourceLength),
		ext.Strings(),
	)...)
})

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	source  string
	result  *cel.Type
	program cel.Program
}

// Compile parses and checks an expression that may use the named variables.
func Compile(source string, variables ...string) (*Program, error) {
	env, err := baseEnv()
	if err != nil {
		return nil, err
	}
	var declarations []cel.EnvOption
	for _, name := range variables {
		declarations = append(declarations, cel.Variable(name, cel.DynType))
	}
	if env, err = env.Extend(declarations...); err != nil {
		return nil, err
	}
	p := &Program{source: source}
	tree, issues := env.Parse(source)
	if issues.Err() == nil {
		mixNumbers(tree)
		tree, issues = env.Check(tree)
	}
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message := strings.TrimSuffix(strings.Join(strings.Fields(first.Message), " "), " (in container '')")
		if strings.HasPrefix(message, "undeclared reference") && len(variables) > 0 {
			message += "; it can use " + strings.Join(variables, ", ")
		}
		return nil, p.errorf("column %d: %s", first.Location.Column()+1, message)
	}
	p.result = tree.OutputType()
	p.program, err = env.Program(tree, cel.CostTracking(sizeCost{}), cel.CostLimit(maxCost), cel.InterruptCheckFrequency(100))
	if err != nil {
		return nil, p.errorf("%w", err)
	}
	return p, nil
}

// CompileBool is like [Compile], but also refuses an expression whose type cannot
// be a boolean.
func CompileBool(source string, variables ...string) (*Program, error) {
	p, err := Compile(source, variables...)
	if err == nil && !p.result.IsAssignableType(cel.BoolType) {
		return nil, p.errorf("it gives %s, not true or false", p.result)
	}
	return p, err
}

// Vars holds the values of variables. The expression sees each value as
// encoding/json would encode it, so a [json.RawMessage] is seen as the JSON that
// it holds.
type Vars map[string]any

// Eval returns the expression's value as JSON, with keys sorted.
func (p *Program) Eval(ctx context.Context, vars Vars) (json.RawMessage, error) {
	value, err := p.eval(ctx, vars)
	if err != nil {
		return nil, err
	}
	data, err := toJSON(value)
	if err != nil {
		return nil, p.errorf("%w", err)
	}
	return data, nil
}

// Bool returns the value of a condition.
func (p *Program) Bool(ctx context.Context, vars Vars) (bool, error) {
	value, err := p.eval(ctx, vars)
	if err != nil {
		return false, err
	}
	truth, ok := value.(types.Bool)
	if !ok {
		return false, p.errorf("it gives %s, not true or false", value.Type().TypeName())
	}
	return bool(truth), nil
}

func (p *Program) eval(ctx context.Context, vars Vars) (ref.Val, error) {
	input := make(map[string]any, len(vars))
	for name, value := range vars {
		var err error
		if input[name], err = fromJSON(value); err != nil {
			return nil, p.errorf("%s is not JSON: %w", name, err)
		}
	}
	value, _, err := p.program.ContextEval(ctx, input)
	if err != nil {
		return nil, p.errorf("%w", err)
	}
	return value, nil
}

func (p *Program) errorf(format string, args ...any) error {
	return fmt.Errorf("expression %.120q: %w", p.source, fmt.Errorf(format, args...))
}
