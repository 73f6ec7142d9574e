// Package budgets holds the limits on the calls, tokens, money and revisions of
// one run with all its children, and the form in which their use is reported.
package budgets

import (
	"cmp"
	"errors"
	"fmt"
	"math"
)

// Unlimited is the value in [Limits] that lifts a limit that would be inherited.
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
	// Revisions is how often a completion policy may send an answer back. With
	// no default it is zero.
	Revisions *int `json:"max_revisions,omitempty"`

	// FinishingCalls and FinishingTokens are the part of ModelCalls and Tokens
	// that only a finishing call can spend, so that a run that is out of budget
	// can still say where it stands. With no default they are zero.
	FinishingCalls  *int `json:"finishing_calls,omitempty"`
	FinishingTokens *int `json:"finishing_tokens,omitempty"`
}

// Or returns l with its nil fields taken from defaults. An inherited finishing
// reserve is dropped where it would take half or more of a total set in l.
func (l Limits) Or(defaults Limits) Limits {
	crowds := func(reserve, total *int) bool {
		return reserve != nil && total != nil && *total != Unlimited && *reserve*2 >= *total
	}
	if crowds(defaults.FinishingCalls, l.ModelCalls) || crowds(defaults.FinishingTokens, l.Tokens) {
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

// Within returns l with each total lowered to that of ceiling, where that is less.
// It raises none, and treats the finishing reserve as [Limits.Or] does.
func (l Limits) Within(ceiling Limits) Limits {
	return Limits{
		ModelCalls: ifLower(ceiling.ModelCalls, l.ModelCalls),
		ToolCalls:  ifLower(ceiling.ToolCalls, l.ToolCalls),
		Tokens:     ifLower(ceiling.Tokens, l.Tokens),
		Cost:       ifLower(ceiling.Cost, l.Cost),
		Revisions:  ifLower(ceiling.Revisions, cmp.Or(l.Revisions, new(0))),
	}.Or(l)
}

func ifLower[T amount](limit, than *T) *T {
	if bound(limit) < bound(than) {
		return limit
	}
	return nil
}

// Validate reports a negative limit, or a reserve that is larger than its total.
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

func bound[T amount](limit *T) T {
	if limit == nil || *limit == Unlimited {
		return math.MaxInt64
	}
	return *limit
}
