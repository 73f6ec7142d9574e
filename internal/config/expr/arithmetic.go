package expr

import (
	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// arithmetic maps CEL's arithmetic operators to replacement functions. CEL refuses
// to mix an int with a double, and does not allow new overloads of its operators.
// So mixNumbers rewrites each use of an operator into a call to its replacement,
// which converts the int to a double first.
var arithmetic = map[string]struct {
	name  string
	trait int
	apply func(a, b ref.Val) ref.Val
}{
	operators.Add:      {"+", traits.AdderType, func(a, b ref.Val) ref.Val { return a.(traits.Adder).Add(b) }},
	operators.Subtract: {"-", traits.SubtractorType, func(a, b ref.Val) ref.Val { return a.(traits.Subtractor).Subtract(b) }},
	operators.Multiply: {"*", traits.MultiplierType, func(a, b ref.Val) ref.Val { return a.(traits.Multiplier).Multiply(b) }},
	operators.Divide:   {"/", traits.DividerType, func(a, b ref.Val) ref.Val { return a.(traits.Divider).Divide(b) }},
}

func arithmeticFunctions() (functions []cel.EnvOption) {
	for _, op := range arithmetic {
		binding := cel.BinaryBinding(func(a, b ref.Val) ref.Val {
			if !a.Type().HasTrait(op.trait) {
				return types.NewErr("%s does not apply to %s", op.name, a.Type().TypeName())
			}
			return op.apply(widen(a, b), widen(b, a))
		})
		functions = append(functions, cel.Function(op.name,
			cel.Overload(op.name, []*cel.Type{cel.DynType, cel.DynType}, cel.DynType, binding)))
	}
	return functions
}

// widen converts v to a double if v is an int and the other operand is a double.
func widen(v, beside ref.Val) ref.Val {
	if whole, ok := v.(types.Int); ok && beside.Type() == types.DoubleType {
		return types.Double(whole)
	}
	return v
}

// mixNumbers replaces the arithmetic operators in tree with the functions in
// arithmetic.
func mixNumbers(tree *cel.Ast) {
	ast.PostOrderVisit(tree.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() != ast.CallKind {
			return
		}
		if op, ok := arithmetic[e.AsCall().FunctionName()]; ok {
			e.SetKindCase(ast.NewExprFactory().NewCall(e.ID(), op.name, e.AsCall().Args()...))
		}
	}))
}

// sizeCost makes the cost of + depend on the size of the strings or lists that it
// joins. The cost limit then stops an expression that doubles one again and again.
type sizeCost struct{}

func (sizeCost) CallCost(function, _ string, args []ref.Val, result ref.Val) *uint64 {
	if function != "+" {
		return nil
	}
	if text, ok := result.(types.String); ok {
		return new(1 + uint64(len(text))/10)
	}
	if list, ok := args[1].(traits.Lister); ok {
		return new(1 + uint64(list.Size().(types.Int)))
	}
	return nil
}
