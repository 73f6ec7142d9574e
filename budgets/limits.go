// Package budgets defines the limits on the calls, tokens, money and revisions
// that a run and all its child runs may use together.
//
// [Limits] sets a budget, [Snapshot] reports how much of it has been used, and
// [Price] converts tokens to [Money]. A [Quota] limits many runs together. The engine enforces the limits; this package
// only describes them.
package budgets

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// Unlimited is a value for a field of [Limits]. It removes the limit that the field
// would otherwise inherit.
const Unlimited = -1

// Limits bounds a run and all its children together. A nil field takes the
// harness's default, and is unlimited if there is none:
//
//	budgets.Limits{ModelCalls: new(12), Cost: new(50 * budgets.Cent)}
type Limits struct {
	ModelCalls *int `json:"max_model_calls,omitempty"`
	ToolCalls  *int `json:"max_tool_calls,omitempty"`
	// Tokens counts input and output.
	Tokens *int `json:"max_tokens,omitempty"`
	// Cost needs a [Price] for every model that the run may use.
	Cost *Money `json:"max_cost,omitempty"`
	// Revisions is how many times a completion policy may reject the agent's answer
	// and ask for a better one. If the harness has no default, it is zero.
	Revisions *int `json:"max_revisions,omitempty"`

	// FinishingCalls and FinishingTokens are the parts of ModelCalls and Tokens that
	// are reserved for a finishing call. That is a last model call, in which a run
	// that is out of budget reports how far it got. If the harness has no default,
	// they are zero.
	FinishingCalls  *int `json:"finishing_calls,omitempty"`
	FinishingTokens *int `json:"finishing_tokens,omitempty"`
}

// Or returns l with its nil fields taken from defaults. The finishing reserve is
// not inherited if it would take half or more of a total that l sets.
func (l Limits) Or(defaults Limits) Limits {
	takesHalf := func(reserve, total *int) bool {
		return reserve != nil && total != nil && *total != Unlimited && *reserve*2 >= *total
	}
	if takesHalf(defaults.FinishingCalls, l.ModelCalls) || takesHalf(defaults.FinishingTokens, l.Tokens) {
		defaults.FinishingCalls, defaults.FinishingTokens = nil, nil
	}
	return Limits{
		ModelCalls:      cmp.Or(l.ModelCalls, defaults.ModelCalls),
		ToolCalls:       cmp.Or(l.ToolCalls, defaults.ToolCalls),
		Tokens:          cmp.Or(l.Tokens, defaults.Tokens),
		Cost:            cmp.Or(l.Cost, defaults.Cost),
		Revisions:       cmp.Or(l.Revisions, defaults.Revisions),
		FinishingCalls:  cmp.Or(l.FinishingCalls, defaults.FinishingCalls),
		FinishingTokens: cmp.Or(l.FinishingTokens, defaults.FinishingTokens),
	}
}

// Within returns l with each limit lowered to the one in ceiling, wherever that is
// lower. It never raises a limit. As in [Limits.Or], the finishing reserve is
// dropped if it would take half or more of a lowered total.
func (l Limits) Within(ceiling Limits) Limits {
	return Limits{
		ModelCalls: ifLower(ceiling.ModelCalls, l.ModelCalls),
		ToolCalls:  ifLower(ceiling.ToolCalls, l.ToolCalls),
		Tokens:     ifLower(ceiling.Tokens, l.Tokens),
		Cost:       ifLower(ceiling.Cost, l.Cost),
		Revisions:  ifLower(ceiling.Revisions, cmp.Or(l.Revisions, new(0))),
	}.Or(l)
}

// ifLower returns limit if it is lower than the other limit, and otherwise nil.
func ifLower[T amount](limit, than *T) *T {
	if bound(limit) < bound(than) {
		return limit
	}
	return nil
}

// Validate returns an error if a limit is negative (other than [Unlimited]), or if
// a finishing reserve is larger than the total that it is part of.
func (l Limits) Validate() error {
	for _, field := range []struct {
		name         string
		value, least int
	}{
		{"max_model_calls", valueOr(l.ModelCalls, 0), Unlimited},
		{"max_tool_calls", valueOr(l.ToolCalls, 0), Unlimited},
		{"max_tokens", valueOr(l.Tokens, 0), Unlimited},
		{"max_cost", int(valueOr(l.Cost, 0)), Unlimited},
		{"max_revisions", valueOr(l.Revisions, 0), Unlimited},
		{"finishing_calls", valueOr(l.FinishingCalls, 0), 0},
		{"finishing_tokens", valueOr(l.FinishingTokens, 0), 0},
	} {
		if field.value < field.least {
			return fmt.Errorf("%s is negative", field.name)
		}
	}
	if valueOr(l.FinishingCalls, 0) > bound(l.ModelCalls) {
		return errors.New("finishing_calls is part of max_model_calls, and cannot exceed it")
	}
	if valueOr(l.FinishingTokens, 0) > bound(l.Tokens) {
		return errors.New("finishing_tokens is part of max_tokens, and cannot exceed it")
	}
	return nil
}

// amount is a count or a sum of money.
type amount interface{ ~int | ~int64 }

// bound returns a limit as a number, using the largest possible number for no
// limit.
func bound[T amount](limit *T) T {
	if limit == nil || *limit == Unlimited {
		return math.MaxInt64
	}
	return *limit
}
