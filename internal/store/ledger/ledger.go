// Package ledger keeps a run's account: it reserves, settles and refuses calls
// against [budgets.Limits].
package ledger

import (
	"cmp"
	"errors"
	"fmt"
	"sort"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model"
)

var (
	// ErrExhausted means that the budget cannot cover a call, now or later.
	ErrExhausted = errors.New("budget exhausted")
	// ErrBusy means that a call is short only because of other calls'
	// reservations, and should wait for them to settle.
	ErrBusy = errors.New("budget is reserved by other calls")
)

// Ledger is the account of one root run. It is a plain value, which the store keeps
// and changes in transactions.
type Ledger struct {
	Limits budgets.Limits `json:"limits"`

	ModelCalls        int           `json:"model_calls"`
	ToolCalls         int           `json:"tool_calls"`
	Revisions         int           `json:"revisions"`
	Usage             model.Usage   `json:"usage"`
	Cost              budgets.Money `json:"cost"`
	UnknownUsageCalls int           `json:"unknown_usage_calls"`

	// FinishingCalls and FinishingTokens are what finishing calls have spent.
	FinishingCalls  int `json:"finishing_calls"`
	FinishingTokens int `json:"finishing_tokens"`

	// Reservations holds the calls in flight, by their idempotency keys.
	Reservations map[string]Claim `json:"reservations,omitempty"`
}

// Claim is what one model call may use.
type Claim struct {
	InputTokens  int           `json:"input_tokens"`
	OutputTokens int           `json:"output_tokens"`
	Price        budgets.Price `json:"price"`
	// Finishing lets the call spend the finishing reserve.
	Finishing bool `json:"finishing,omitempty"`
	// Attempt tells apart the claimants that use one key.
	Attempt []int `json:"attempt,omitempty"`
}

// Reserve sets aside one call, its input and its output, and returns the output
// tokens granted: those claimed, or fewer if no more are left. Reserving a key
// again replaces its reservation, so a retry is not another call. The error is
// [ErrExhausted] or [ErrBusy].
func (l *Ledger) Reserve(key string, claim Claim) (outputTokens int, err error) {
	delete(l.Reservations, key)

	alone := *l
	alone.Reservations = nil
	if claim.OutputTokens, err = alone.afford(claim); err != nil {
		return 0, err
	}
	if now, err := l.afford(claim); err != nil || now < claim.OutputTokens {
		return 0, ErrBusy
	}
	if l.Reservations == nil {
		l.Reservations = map[string]Claim{}
	}
	l.Reservations[key] = claim
	return claim.OutputTokens, nil
}

// afford returns how much of a claim's output fits in what is left.
func (l *Ledger) afford(claim Claim) (int, error) {
	s := l.Snapshot()
	if available(s.ModelCalls, claim.Finishing) < 1 {
		return 0, fmt.Errorf("%w: %d of %d model calls are used", ErrExhausted, l.ModelCalls, *s.ModelCalls.Limit)
	}
	tokens := available(s.Tokens, claim.Finishing)
	if tokens <= claim.InputTokens {
		return 0, fmt.Errorf("%w: the next call needs about %d input tokens, and %d of %d tokens are left for it",
			ErrExhausted, claim.InputTokens, tokens, *s.Tokens.Limit)
	}
	money := available(s.Cost, claim.Finishing)
	output := sort.Search(min(claim.OutputTokens, tokens-claim.InputTokens), func(n int) bool {
		return dearest(claim.Price, claim.InputTokens, n+1) > money
	})
	if output == 0 {
		return 0, fmt.Errorf("%w: the next call costs more than the $%s that is left", ErrExhausted, money)
	}
	return output, nil
}

// Settle ends a reservation and counts its call. Reported usage replaces the
// reservation even if it is larger; nil usage is charged as reserved. Settle
// returns what it charged, which is nothing for a key with no reservation.
func (l *Ledger) Settle(key string, reported *model.Usage) (model.Usage, budgets.Money) {
	claim, ok := l.Reservations[key]
	if !ok {
		return model.Usage{}, 0
	}
	delete(l.Reservations, key)

	usage := *cmp.Or(reported, &model.Usage{InputTokens: claim.InputTokens, OutputTokens: claim.OutputTokens})
	if reported == nil {
		l.UnknownUsageCalls++
	}
	if claim.Finishing {
		l.FinishingCalls++
		l.FinishingTokens += usage.Total()
	}
	l.ModelCalls++
	return usage, l.Charge(usage, claim.Price)
}

// Release ends a reservation whose call produced nothing, and gives it all back.
func (l *Ledger) Release(key string) { delete(l.Reservations, key) }

// WriteOff ends the reservation of an attempt that was sent and then lost with
// its worker, along with whatever it reported. It charges the input as reserved,
// and returns that. The call and its output are left for the retry: the output
// may be all that remains, and a crash must not end a run.
func (l *Ledger) WriteOff(key string) model.Usage {
	claim, ok := l.Reservations[key]
	if !ok {
		return model.Usage{}
	}
	delete(l.Reservations, key)
	usage := model.Usage{InputTokens: claim.InputTokens}
	l.UnknownUsageCalls++
	l.Charge(usage, claim.Price)
	return usage
}

// Refund takes back a [Ledger.WriteOff], for an attempt that has reported after all.
func (l *Ledger) Refund(inputTokens int, price budgets.Price) {
	l.UnknownUsageCalls--
	l.Usage.InputTokens -= inputTokens
	l.Cost -= price.Cost(model.Usage{InputTokens: inputTokens})
}

// Charge adds usage without counting a call, as for an attempt that failed or
// reported late. It returns the cost.
func (l *Ledger) Charge(usage model.Usage, price budgets.Price) budgets.Money {
	cost := price.Cost(usage)
	l.Usage = l.Usage.Add(usage)
	l.Cost = min(l.Cost+min(cost, infinite-1), infinite)
	return cost
}

// SpendToolCall counts a tool call, unless none is left.
func (l *Ledger) SpendToolCall() bool { return spend(&l.ToolCalls, bound(l.Limits.ToolCalls)) }

// SpendRevision counts a revision, unless none is left.
func (l *Ledger) SpendRevision() bool { return spend(&l.Revisions, bound(l.revisionLimit())) }

func (l *Ledger) revisionLimit() *int { return cmp.Or(l.Limits.Revisions, new(0)) }

func spend(used *int, limit int) bool {
	if *used >= limit {
		return false
	}
	*used++
	return true
}

// dearest returns the most that a call can cost, whatever the cache does.
func dearest(p budgets.Price, input, output int) budgets.Money {
	p.Input = max(p.Input, *cmp.Or(p.CacheRead, &p.Input), *cmp.Or(p.CacheWrite, &p.Input))
	return p.Cost(model.Usage{InputTokens: input, OutputTokens: output})
}
