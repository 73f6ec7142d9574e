package store

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/store/ledger"
	"github.com/belay/belay/model"
)

// Day returns the name of a time's day in the usage ledger.
func Day(t time.Time) string { return t.UTC().Format(time.DateOnly) }

// saveCharges adds what the transaction has charged to the tree's budget to the usage ledger.
func (t *tree) saveCharges(ctx context.Context) error {
	charges := t.Ledger.TakeCharges()
	// Transactions of several trees write the same rows, so they must lock them in one order.
	slices.SortFunc(charges, func(a, b ledger.Charge) int { return strings.Compare(a.Model, b.Model) })
	for _, c := range charges {
		err := t.exec(ctx, `INSERT INTO daily_usage
			SELECT tenant, CAST($2 AS TEXT), user_id, harness, CAST($3 AS TEXT), CAST($4 AS BIGINT), CAST($5 AS BIGINT),
				CAST($6 AS BIGINT), CAST($7 AS BIGINT), CAST($8 AS BIGINT), CAST($9 AS BIGINT) FROM runs WHERE key = $1
			ON CONFLICT (tenant, day, user_id, harness, model) DO UPDATE SET
				model_calls = daily_usage.model_calls + excluded.model_calls,
				input_tokens = daily_usage.input_tokens + excluded.input_tokens,
				output_tokens = daily_usage.output_tokens + excluded.output_tokens,
				cache_read_tokens = daily_usage.cache_read_tokens + excluded.cache_read_tokens,
				cache_write_tokens = daily_usage.cache_write_tokens + excluded.cache_write_tokens,
				cost = daily_usage.cost + excluded.cost`,
			t.root, Day(time.Now()), asColumn(c.Model), c.Calls, bounded(c.Usage.InputTokens), bounded(c.Usage.OutputTokens),
			bounded(c.Usage.CacheReadTokens), bounded(c.Usage.CacheWriteTokens), bounded(int64(c.Cost)))
		if err != nil {
			return err
		}
	}
	return nil
}

// bounded keeps an absurd report from a provider from overflowing a sum, which would fail every
// later call of its tenant.
func bounded[T int | int64](n T) int64 { return min(int64(n), 1<<47) }

// UsageFilter selects and groups the rows of the usage ledger.
type UsageFilter struct {
	// Tenant and User, if set, select only the usage of that tenant or user.
	Tenant, User string
	// Since is the first day.
	Since string
	// By lists the fields of [UsageRow] to group by, as keys of [UsageGroups].
	By []string
}

// UsageGroups maps what usage can be grouped by to its column.
var UsageGroups = map[string]string{"tenant": "tenant", "user": "user_id", "harness": "harness", "model": "model", "day": "day"}

// UsageRow is a sum of usage. The fields that it is not grouped by are empty.
type UsageRow struct {
	Tenant, User, Harness, Model, Day string

	ModelCalls int
	model.Usage
	Cost budgets.Money
}

// Usage returns sums from the usage ledger, in the order of the fields that they are grouped by.
func (r Reader) Usage(ctx context.Context, f UsageFilter) ([]UsageRow, error) {
	var columns, groups []string
	for _, name := range f.By {
		groups = append(groups, UsageGroups[name])
	}
	for _, column := range []string{"tenant", "user_id", "harness", "model", "day"} {
		if !slices.Contains(groups, column) {
			column = "''"
		}
		columns = append(columns, column)
	}
	for _, column := range []string{"model_calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "cost"} {
		columns = append(columns, sum(column))
	}
	query := `SELECT ` + strings.Join(columns, ", ") + ` FROM daily_usage WHERE ` + inScope + ` AND day >= $3`
	if len(groups) > 0 {
		query += fmt.Sprintf(` GROUP BY %s ORDER BY %[1]s`, strings.Join(groups, ", "))
	}
	return all(ctx, r, func(u *UsageRow) []any {
		return []any{
			&u.Tenant, &u.User, &u.Harness, &u.Model, &u.Day,
			&u.ModelCalls, &u.InputTokens, &u.OutputTokens, &u.CacheReadTokens, &u.CacheWriteTokens, &u.Cost,
		}
	}, query, f.Tenant, f.User, f.Since)
}

// sum returns the sum of an expression as an integer, which PostgreSQL's is not.
func sum(expression string) string { return `CAST(COALESCE(SUM(` + expression + `), 0) AS BIGINT)` }

// LockQuotas returns how the owners of some quotas stand, and keeps every other run of the tenant
// from reserving anything until the transaction ends.
//
// Charging a call needs no lock, because it moves an amount from reserved to used in one
// transaction, and [Reader.Standing] reads both in one statement.
func (tx *RunTx) LockQuotas(ctx context.Context, quotas []budgets.Quota) (standings []ledger.Standing, _ error) {
	if err := tx.store.lockTenantQuotas(ctx, tx.Tx, tx.Run.Identity.Tenant); err != nil {
		return nil, err
	}
	if err := tx.saveUsage(ctx); err != nil {
		return nil, err
	}
	for _, quota := range quotas {
		standing, err := tx.Standing(ctx, quota, time.Now())
		if err != nil {
			return nil, err
		}
		standings = append(standings, standing)
	}
	return standings, nil
}

// Standing returns what the owner of a quota has used and reserved.
func (r Reader) Standing(ctx context.Context, quota budgets.Quota, now time.Time) (ledger.Standing, error) {
	const tokens = `input_tokens + output_tokens`
	today := Day(now)
	standing, err := one(ctx, r, func(s *ledger.Standing) []any {
		return []any{&s.Today.Tokens, &s.Today.Cost, &s.ThisMonth.Tokens, &s.ThisMonth.Cost, &s.Reserved.Tokens, &s.Reserved.Cost, &s.Runs}
	}, `SELECT * FROM
		(SELECT `+sum(`CASE WHEN day >= $3 THEN `+tokens+` END`)+` AS a, `+sum(`CASE WHEN day >= $3 THEN cost END`)+` AS b,
			`+sum(tokens)+` AS c, `+sum(`cost`)+` AS d
			FROM daily_usage WHERE tenant = $1 AND $2 IN ('', user_id) AND day >= $4) AS used,
		(SELECT `+sum(`tokens`)+` AS e, `+sum(`cost`)+` AS f, COUNT(*) AS g
			FROM quota_holds WHERE tenant = $1 AND $2 IN ('', user_id)
			AND EXISTS (SELECT 1 FROM runs WHERE key = quota_holds.root_key AND finished_at = 0)) AS held`,
		quota.Tenant, quota.User, today, today[:len("2006-01")]+"-01")
	standing.Quota = quota
	return standing, err
}

// HoldQuota makes the tree count among its owner's runs, and its reservations among theirs, until it finishes.
func (tx *RunTx) HoldQuota(ctx context.Context) error {
	if tx.Ledger.HoldsQuota {
		return nil
	}
	tx.Ledger.HoldsQuota, tx.held = true, tx.Ledger.Reserved()
	return tx.exec(ctx, `INSERT INTO quota_holds VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (root_key) DO UPDATE SET tokens = excluded.tokens, cost = excluded.cost`,
		tx.root, tx.Run.Identity.Tenant, tx.Run.Identity.User, tx.held.Tokens, bounded(int64(tx.held.Cost)))
}

// ReleaseQuota undoes [RunTx.HoldQuota].
func (tx *RunTx) ReleaseQuota(ctx context.Context) error {
	if !tx.Ledger.HoldsQuota {
		return nil
	}
	tx.Ledger.HoldsQuota = false
	return tx.exec(ctx, `DELETE FROM quota_holds WHERE root_key = $1`, tx.root)
}

// saveUsage brings the usage ledger and the tree's hold on its quotas up to date with its budget.
func (t *tree) saveUsage(ctx context.Context) error {
	if err := t.saveCharges(ctx); err != nil || !t.Ledger.HoldsQuota || t.held == t.Ledger.Reserved() {
		return err
	}
	t.held = t.Ledger.Reserved()
	return t.exec(ctx, `UPDATE quota_holds SET tokens = $2, cost = $3 WHERE root_key = $1`, t.root, t.held.Tokens, bounded(int64(t.held.Cost)))
}
