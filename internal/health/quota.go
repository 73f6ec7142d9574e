package health

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/ledger"
)

// QuotaUse is how much of one limit its owner has used.
type QuotaUse struct {
	// User is empty for a quota that all of a tenant's users share.
	Tenant, User string
	// Limit is the limit's key in a settings file, such as "cost_per_day".
	Limit string
	// Share is 1 when the limit is used up.
	Share float64
}

// readQuotaUse covers the owners who have used anything this month or have a run now, the fullest first.
func readQuotaUse(ctx context.Context, s *store.Store, quotas budgets.Quotas, now time.Time) (uses []QuotaUse, _ error) {
	if len(quotas) == 0 {
		return nil, nil
	}
	standings, err := readStandings(ctx, s, now)
	if err != nil {
		return nil, err
	}
	for owner, standing := range standings {
		for _, q := range quotas.For(owner.Tenant, owner.User) {
			if q.User == owner.User {
				standing.Quota = q
				uses = append(uses, usesOf(*standing)...)
			}
		}
	}
	slices.SortFunc(uses, func(a, b QuotaUse) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.User, b.User), cmp.Compare(a.Limit, b.Limit))
	})
	return slices.Compact(uses), nil
}

// readStandings returns what each user has used and, under an empty user, what each tenant has.
func readStandings(ctx context.Context, s *store.Store, now time.Time) (map[harness.Identity]*ledger.Standing, error) {
	standings := map[harness.Identity]*ledger.Standing{}
	add := func(tenant, user string, to func(*ledger.Standing)) {
		for _, owner := range []harness.Identity{{Tenant: tenant}, {Tenant: tenant, User: user}} {
			standings[owner] = cmp.Or(standings[owner], &ledger.Standing{})
			to(standings[owner])
		}
	}
	now = now.UTC()
	rows, err := s.Usage(ctx, store.UsageFilter{Since: store.Day(now.AddDate(0, 0, 1-now.Day())), By: []string{"tenant", "user", "day"}})
	if err != nil {
		return nil, err
	}
	for _, row := range rows {
		add(row.Tenant, row.User, func(standing *ledger.Standing) {
			periods := []*ledger.Amount{&standing.ThisMonth}
			if row.Day == store.Day(now) {
				periods = append(periods, &standing.Today)
			}
			for _, used := range periods {
				used.Tokens += row.InputTokens + row.OutputTokens
				used.Cost += row.Cost
			}
		})
	}
	running, err := s.RunsUnderQuota(ctx)
	for owner, runs := range running {
		add(owner.Tenant, owner.User, func(standing *ledger.Standing) { standing.Runs += runs })
	}
	return standings, err
}

func usesOf(s ledger.Standing) []QuotaUse {
	q := s.Quota
	return slices.Concat(
		useOf(q, "cost_per_day", s.Today.Cost, q.CostPerDay), useOf(q, "cost_per_month", s.ThisMonth.Cost, q.CostPerMonth),
		useOf(q, "tokens_per_day", s.Today.Tokens, q.TokensPerDay), useOf(q, "tokens_per_month", s.ThisMonth.Tokens, q.TokensPerMonth),
		useOf(q, "runs_at_once", s.Runs, q.RunsAtOnce),
	)
}

// useOf returns nothing for a limit that is not set. Nor does it for a limit of zero, with which
// an operator suspends an owner on purpose.
func useOf[T ~int | ~int64](q budgets.Quota, name string, used T, limit *T) []QuotaUse {
	if limit == nil || *limit == 0 {
		return nil
	}
	return []QuotaUse{{Tenant: q.Tenant, User: q.User, Limit: name, Share: float64(used) / float64(*limit)}}
}
