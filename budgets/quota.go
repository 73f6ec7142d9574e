package budgets

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/fields"
	"github.com/belay/belay/internal/runid"
)

// Each stands for every tenant or every user in a [Quota]. Each of them has the quota to itself.
const Each = "*"

// Quota limits what all the runs of a tenant, or of one of its users, may use together. A run
// that reaches a limit pauses until the limit lets it go on. Days and months are those of UTC.
type Quota struct {
	// Tenant is a name, or [Each], which is the default.
	Tenant string `json:"tenant,omitempty"`
	// User is a name or [Each]. If it is empty, the quota is shared by all the tenant's users.
	User string `json:"user,omitempty"`

	// A nil limit is taken from a less specific quota, and [Unlimited] removes such a limit. A
	// limit on cost needs a [Price] for every model that the runs use.
	CostPerDay     *Money `json:"cost_per_day,omitempty"`
	CostPerMonth   *Money `json:"cost_per_month,omitempty"`
	TokensPerDay   *int   `json:"tokens_per_day,omitempty"`
	TokensPerMonth *int   `json:"tokens_per_month,omitempty"`
	// RunsAtOnce counts the root runs that have begun and not finished, even while they wait.
	RunsAtOnce *int `json:"runs_at_once,omitempty"`
}

// Quotas is a list of quotas, in any order.
type Quotas []Quota

// Validate reports a quota that has no limit, a negative limit, or the same owner as another.
func (quotas Quotas) Validate() error {
	owners := map[[2]string]bool{}
	for i, q := range quotas {
		owner := [2]string{cmp.Or(q.Tenant, Each), q.User}
		if owners[owner] {
			return fielderr.At(errors.New("an earlier quota has the same tenant and user: put all their limits in one"), i)
		}
		owners[owner] = true
		if err := q.validate(); err != nil {
			return fielderr.At(err, i)
		}
	}
	return nil
}

func (q Quota) validate() error {
	for _, name := range [][2]string{{"tenant", q.Tenant}, {"user", q.User}} {
		if name[1] != "" && name[1] != Each && !runid.Valid(name[1]) {
			return fielderr.At(fmt.Errorf(`use "*", or a name of %s`, runid.Rule), name[0])
		}
	}
	if q == (Quota{Tenant: q.Tenant, User: q.User}) {
		return errors.New("it sets no limit")
	}
	if min(valueOr(q.CostPerDay, 0), valueOr(q.CostPerMonth, 0)) < Unlimited ||
		min(valueOr(q.TokensPerDay, 0), valueOr(q.TokensPerMonth, 0), valueOr(q.RunsAtOnce, 0)) < Unlimited {
		return errors.New("a limit is negative")
	}
	return nil
}

// For returns the quotas that apply to one user's runs: the tenant's and the user's own, if they
// have any limit. Each limit comes from the most specific quota that sets it, and a user's name is
// more specific than a tenant's. The results have no [Each] and no [Unlimited].
func (quotas Quotas) For(tenant, user string) (applying []Quota) {
	for _, q := range []Quota{
		quotas.merge(Quota{Tenant: tenant}, [2]string{tenant, ""}, [2]string{Each, ""}),
		quotas.merge(Quota{Tenant: tenant, User: user}, [2]string{tenant, user}, [2]string{Each, user}, [2]string{tenant, Each}, [2]string{Each, Each}),
	} {
		if q != (Quota{Tenant: q.Tenant, User: q.User}) {
			applying = append(applying, q)
		}
	}
	return applying
}

// merge gives a quota the limits of the first of some owners that sets each.
func (quotas Quotas) merge(merged Quota, owners ...[2]string) Quota {
	for _, owner := range owners {
		for _, q := range quotas {
			if owner == [2]string{cmp.Or(q.Tenant, Each), q.User} {
				q.Tenant, q.User = merged.Tenant, merged.User
				merged = fields.Or(merged, q)
			}
		}
	}
	merged.CostPerDay, merged.CostPerMonth = finite(merged.CostPerDay), finite(merged.CostPerMonth)
	merged.TokensPerDay, merged.TokensPerMonth = finite(merged.TokensPerDay), finite(merged.TokensPerMonth)
	merged.RunsAtOnce = finite(merged.RunsAtOnce)
	return merged
}

func finite[T amount](limit *T) *T {
	if limit != nil && *limit == Unlimited {
		return nil
	}
	return limit
}
