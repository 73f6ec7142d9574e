package ledger

import (
	"fmt"
	"sort"
	"time"

	"github.com/belay/belay/budgets"
)

// Amount is some tokens and their cost.
type Amount struct {
	Tokens int
	Cost   budgets.Money
}

// Standing is what the owner of a quota has used and reserved, in all of its runs.
type Standing struct {
	Quota budgets.Quota
	// Today and ThisMonth have been used. Reserved is for model calls in progress.
	Today, ThisMonth, Reserved Amount
	// Runs counts the root runs that have begun and not finished.
	Runs int
}

// Owner names the tenant or the user.
func (s Standing) Owner() string {
	if s.Quota.User == "" {
		return "the tenant " + s.Quota.Tenant
	}
	return "the user " + s.Quota.User
}

// QuotaError means that a quota cannot cover a call before its period ends.
type QuotaError struct {
	Message string
	// Until is the end of the period. It is zero if the call would not fit in a new one either.
	Until time.Time
}

func (e *QuotaError) Error() string { return e.Message }

// allowance is one of a quota's limits on tokens or cost.
type allowance struct {
	limit, used, reserved int64
	// need returns the most that a call can use of it, given the call's output tokens.
	need func(output int) int64
	// format writes an amount, and period is "day" or "month".
	format func(int64) string
	period string
	ends   time.Time
}

// allowances returns the quota's limits, with those that last longest first.
func (s Standing) allowances(r Reservation, now time.Time) (all []allowance) {
	year, month, day := now.UTC().Date()
	for _, p := range []struct {
		name   string
		ends   time.Time
		used   Amount
		tokens *int
		cost   *budgets.Money
	}{
		{"month", time.Date(year, month+1, 1, 0, 0, 0, 0, time.UTC), s.ThisMonth, s.Quota.TokensPerMonth, s.Quota.CostPerMonth},
		{"day", time.Date(year, month, day+1, 0, 0, 0, 0, time.UTC), s.Today, s.Quota.TokensPerDay, s.Quota.CostPerDay},
	} {
		if p.tokens != nil {
			all = append(all, allowance{
				limit: int64(*p.tokens), used: int64(p.used.Tokens), reserved: int64(s.Reserved.Tokens), period: p.name, ends: p.ends,
				need:   func(output int) int64 { return int64(r.InputTokens + output) },
				format: func(n int64) string { return fmt.Sprint(n, " tokens") },
			})
		}
		if p.cost != nil {
			all = append(all, allowance{
				limit: int64(*p.cost), used: int64(p.used.Cost), reserved: int64(s.Reserved.Cost), period: p.name, ends: p.ends,
				need:   func(output int) int64 { return int64(maxCost(r.Price, r.InputTokens, output)) },
				format: func(n int64) string { return "$" + budgets.Money(n).String() },
			})
		}
	}
	return all
}

// Grant is the part of a reservation that quotas allow.
type Grant struct {
	OutputTokens int
	// MoreLater says that the output was lowered, and that a new period would allow more.
	MoreLater bool
}

// FitQuotas returns how much of a reservation's output fits in every quota, as [Ledger.Reserve]
// does for a budget. At least leastOutput tokens must fit. The error is [ErrBusy] or a [*QuotaError].
func FitQuotas(standings []Standing, r Reservation, leastOutput int, now time.Time) (Grant, error) {
	var (
		all      []allowance
		refusal  *QuotaError
		output   = r.OutputTokens
		ifUnused = r.OutputTokens
	)
	leastOutput = min(max(leastOutput, 1), r.OutputTokens)
	for _, s := range standings {
		for _, a := range s.allowances(r, now) {
			fits := func(room int64) int {
				return sort.Search(r.OutputTokens, func(n int) bool { return a.need(n+1) > room })
			}
			// A limit of zero suspends its owner, whose runs should wait and not end.
			if a.limit > 0 && fits(a.limit) < leastOutput {
				return Grant{}, &QuotaError{Message: fmt.Sprintf("the next call may need %s, which is more than the whole quota of %s: %s a %s",
					a.format(a.need(leastOutput)), s.Owner(), a.format(a.limit), a.period)}
			}
			if fits(a.limit-a.used) < leastOutput && (refusal == nil || a.ends.After(refusal.Until)) {
				refusal = &QuotaError{Until: a.ends, Message: fmt.Sprintf("%s has used %s of its quota of %s a %s, and the next call does not fit in the rest; the run waits until %s",
					s.Owner(), a.format(a.used), a.format(a.limit), a.period, a.ends.Format("2006-01-02 15:04 MST"))}
			}
			all, output, ifUnused = append(all, a), min(output, fits(a.limit-a.used)), min(ifUnused, fits(a.limit))
		}
	}
	if refusal != nil {
		return Grant{}, refusal
	}
	for _, a := range all {
		if a.need(output) > a.limit-a.used-a.reserved && a.need(output) > 0 {
			return Grant{}, ErrBusy
		}
	}
	return Grant{OutputTokens: output, MoreLater: output < ifUnused}, nil
}
