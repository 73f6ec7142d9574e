// Package ledger keeps the model calls and tool calls of a run within its
// [budgets.Limits]. A root run and all its children share one [Ledger].
//
// The cost of a model call is known only when the call has ended. Meanwhile other
// workers may be making calls on the same budget, and any worker may crash. So each
// call reserves the most that it can use before it is sent, and the reservation is
// later replaced by what the call really used.
//
// # Invariants
//
//  1. The ledger changes only in a transaction that holds the lock of the run's tree
//     (see package store), so two calls never reserve the same tokens.
//  2. A reservation is granted only if it fits within every limit, together with what
//     has been used and what other calls have reserved. It covers one call, the
//     estimated input and the largest allowed output, at the highest price that could
//     apply.
//  3. A key has at most one reservation. All attempts at a step use the same key, so a
//     retry finds what a crashed attempt left reserved.
//  4. Usage that a provider reports is charged in full, even if it is more than was
//     reserved. The input is only estimated, so this can take a total past its limit.
//     No further model call is granted then.
//  5. Usage that nobody reports is estimated, and counted in UnknownUsageCalls. A call
//     records in its reservation how much it has streamed, so that an estimate can be
//     made even if its worker is lost.
//  6. Only a finishing call may reserve the calls and tokens that the limits set aside
//     for it. That is the last call, in which a run that is out of budget reports how
//     far it got.
//
// # Outline
//
// [Ledger.Reserve] makes a reservation, and one of three methods ends it:
//
//	ChargeReservation  the call counts, and is charged its usage
//	Release            the attempt failed; it does not count, and charges its own usage
//	WriteOff           the attempt was lost; it does not count, and is charged an estimate
//
// Tool calls and revisions need no reservation, because each simply counts as one.
//
// It would be simpler to check the totals before a call and add its usage afterwards.
// But calls that run at the same time would all pass the check and together exceed the
// limit, and a call whose worker crashed would never be charged.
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
	// ErrBusy means that a call would fit in the budget if other calls had not reserved
	// part of it. The caller should try again when they have ended.
	ErrBusy = errors.New("budget is reserved by other calls")
)

// Ledger is the budget of one root run and its children. It is a plain value, which
// package store loads and saves in each transaction on one of those runs.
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

	// Reservations holds the reservations of the model calls in progress, by key.
	Reservations map[string]Reservation `json:"reservations,omitempty"`
	// HoldsQuota is set while the reservations also count towards quotas; see quota.go.
	HoldsQuota bool `json:"holds_quota,omitempty"`

	// charges lists what has been charged since the ledger was loaded.
	charges []Charge
}

// Charge is a change to what has been used of one model. A refund is negative.
type Charge struct {
	Model string
	Calls int
	Usage model.Usage
	Cost  budgets.Money
}

// TakeCharges returns the charges since its last call, for the store's record of usage.
func (l *Ledger) TakeCharges() []Charge {
	charges := l.charges
	l.charges = nil
	return charges
}

// Reservation is the most that one model call may use.
type Reservation struct {
	Model        string        `json:"model,omitempty"`
	InputTokens  int           `json:"input_tokens"`
	OutputTokens int           `json:"output_tokens"`
	Price        budgets.Price `json:"price"`
	// Finishing lets the call use what the limits set aside for a finishing call.
	Finishing bool `json:"finishing,omitempty"`
	// Attempt identifies the attempt that made the reservation, since all attempts at a
	// step use the same key.
	Attempt []int `json:"attempt,omitempty"`
	// Streamed estimates the output tokens that the call has produced so far.
	Streamed int `json:"streamed,omitempty"`
}

// estimate returns what the call is known to have used so far.
func (r Reservation) estimate() model.Usage {
	return model.Usage{InputTokens: r.InputTokens, OutputTokens: r.Streamed}
}

// Reserve sets aside one call with its input and output tokens, and returns the number
// of output tokens granted. That is fewer than were wanted if the budget has no more.
// It replaces any reservation that has the same key. The error is [ErrExhausted] or
// [ErrBusy].
func (l *Ledger) Reserve(key string, reservation Reservation) (outputTokens int, err error) {
	delete(l.Reservations, key)

	// First find what the call could have if no other call were in progress.
	alone := *l
	alone.Reservations = nil
	if reservation.OutputTokens, err = alone.affordableOutput(reservation); err != nil {
		return 0, err
	}
	if now, err := l.affordableOutput(reservation); err != nil || now < reservation.OutputTokens {
		return 0, ErrBusy
	}
	if l.Reservations == nil {
		l.Reservations = map[string]Reservation{}
	}
	l.Reservations[key] = reservation
	return reservation.OutputTokens, nil
}

// affordableOutput returns how many of a reservation's output tokens fit in the
// remaining budget.
func (l *Ledger) affordableOutput(reservation Reservation) (int, error) {
	s := l.Snapshot()
	if available(s.ModelCalls, reservation.Finishing) < 1 {
		return 0, fmt.Errorf("%w: %d of %d model calls are used", ErrExhausted, l.ModelCalls, *s.ModelCalls.Limit)
	}
	tokens := available(s.Tokens, reservation.Finishing)
	if tokens <= reservation.InputTokens {
		return 0, fmt.Errorf("%w: the next call needs about %d input tokens, and %d of %d tokens are left for it",
			ErrExhausted, reservation.InputTokens, tokens, *s.Tokens.Limit)
	}
	money := available(s.Cost, reservation.Finishing)
	output := sort.Search(min(reservation.OutputTokens, tokens-reservation.InputTokens), func(n int) bool {
		return maxCost(reservation.Price, reservation.InputTokens, n+1) > money
	})
	if output == 0 {
		return 0, fmt.Errorf("%w: the next call costs more than the $%s that is left", ErrExhausted, money)
	}
	return output, nil
}

// RecordStreamed notes how many output tokens a call in progress has produced.
func (l *Ledger) RecordStreamed(key string, tokens int) {
	if reservation, ok := l.Reservations[key]; ok {
		reservation.Streamed = tokens
		l.Reservations[key] = reservation
	}
}

// ChargeReservation ends a reservation and counts its call. It charges the reported
// usage, even if that is more than was reserved. If reported is nil, it charges the
// reserved input and what was streamed. It returns what it charged, which is nothing if
// the key has no reservation.
func (l *Ledger) ChargeReservation(key string, reported *model.Usage) (model.Usage, budgets.Money) {
	reservation, ok := l.Reservations[key]
	if !ok {
		return model.Usage{}, 0
	}
	delete(l.Reservations, key)

	usage := *cmp.Or(reported, new(reservation.estimate()))
	if reported == nil {
		l.UnknownUsageCalls++
	}
	if reservation.Finishing {
		l.FinishingCalls++
		l.FinishingTokens += usage.Total()
	}
	l.ModelCalls++
	return usage, l.charge(Charge{Model: reservation.Model, Calls: 1, Usage: usage}, reservation.Price)
}

// Release ends a reservation without charging anything or counting its call.
func (l *Ledger) Release(key string) { delete(l.Reservations, key) }

// WriteOff ends the reservation of an attempt that was lost with its worker, so that
// its real usage is unknown. It charges the reserved input and what was streamed, and
// returns that usage. It does not count the call or charge the rest of the reserved
// output. That may be all that is left of the budget, so a crash would end the run.
func (l *Ledger) WriteOff(key string) model.Usage {
	reservation, ok := l.Reservations[key]
	if !ok {
		return model.Usage{}
	}
	delete(l.Reservations, key)
	usage := reservation.estimate()
	l.UnknownUsageCalls++
	l.Charge(reservation.Model, usage, reservation.Price)
	return usage
}

// Refund undoes a [Ledger.WriteOff] when the lost attempt reports its usage after all.
func (l *Ledger) Refund(modelName string, writtenOff model.Usage, price budgets.Price) {
	l.UnknownUsageCalls--
	l.Usage.InputTokens -= writtenOff.InputTokens
	l.Usage.OutputTokens -= writtenOff.OutputTokens
	l.Cost -= price.Cost(writtenOff)
	refund := model.Usage{InputTokens: -writtenOff.InputTokens, OutputTokens: -writtenOff.OutputTokens}
	l.charges = append(l.charges, Charge{Model: modelName, Usage: refund, Cost: -price.Cost(writtenOff)})
}

// Charge adds usage without counting a call, as for an attempt that failed or
// reported late.
func (l *Ledger) Charge(modelName string, usage model.Usage, price budgets.Price) {
	l.charge(Charge{Model: modelName, Usage: usage}, price)
}

func (l *Ledger) charge(c Charge, price budgets.Price) budgets.Money {
	c.Cost = price.Cost(c.Usage)
	l.Usage = l.Usage.Add(c.Usage)
	l.Cost = min(l.Cost+min(c.Cost, infinite-1), infinite)
	l.charges = append(l.charges, c)
	return c.Cost
}

// SpendToolCall counts a tool call, unless none is left.
func (l *Ledger) SpendToolCall() bool { return spend(&l.ToolCalls, limitOf(l.Limits.ToolCalls)) }

// SpendRevision counts a revision, unless none is left.
func (l *Ledger) SpendRevision() bool { return spend(&l.Revisions, limitOf(l.revisionLimit())) }

func (l *Ledger) revisionLimit() *int { return cmp.Or(l.Limits.Revisions, new(0)) }

func spend(used *int, limit int) bool {
	if *used >= limit {
		return false
	}
	*used++
	return true
}

// maxCost returns the most that a call can cost, whether or not its input is read from
// or written to the provider's cache.
func maxCost(p budgets.Price, input, output int) budgets.Money {
	p.Input = max(p.Input, *cmp.Or(p.CacheRead, &p.Input), *cmp.Or(p.CacheWrite, &p.Input))
	return p.Cost(model.Usage{InputTokens: input, OutputTokens: output})
}
