package check

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

// Quota is the limits of a job's user. Zero means no limit.
type Quota struct{ RunsAtOnce, TokensPerDay int }

// DailyUsage is a row of Belay's usage ledger.
type DailyUsage struct {
	User       string `json:"user"`
	Day        string `json:"day"`
	ModelCalls int    `json:"model_calls"`
	Usage
	Cost float64 `json:"cost"`
}

// quotas checks each user's jobs against the user's quota and rows of the usage ledger.
func quotas(r Record, found *[]Violation) {
	jobs, rows := map[string][]Job{}, map[string][]DailyUsage{}
	for _, job := range r.Jobs {
		jobs[job.User] = append(jobs[job.User], job)
	}
	for _, row := range r.Usage {
		rows[row.User] = append(rows[row.User], row)
		if jobs[row.User] == nil {
			findings{row.User, found}.add(UsageAgrees, "the ledger charges a user who has no job")
		}
	}
	for _, user := range slices.Sorted(maps.Keys(jobs)) {
		f, quota := findings{user, found}, jobs[user][0].Quota
		usageAgrees(jobs[user], rows[user], r.TokenPrice, f)
		for _, row := range rows[user] {
			if used := row.Input + row.Output; quota.TokensPerDay > 0 && used > quota.TokensPerDay {
				f.add(Quotas, "%d tokens were used on %s, of %d", used, row.Day, quota.TokensPerDay)
			}
		}
		if most := mostAtOnce(jobs[user]); quota.RunsAtOnce > 0 && most > quota.RunsAtOnce {
			f.add(Quotas, "%d runs worked at once, of %d", most, quota.RunsAtOnce)
		}
	}
}

func usageAgrees(jobs []Job, rows []DailyUsage, tokenPrice float64, f findings) {
	// Cost is counted in tokens' worth, so that the sums are exact.
	type total struct{ Calls, Tokens, Cost float64 }
	var budgets, ledger total
	for _, job := range jobs {
		for _, run := range job.Runs() {
			b := run.Budget
			budgets = total{budgets.Calls + b.ModelCalls.Used, budgets.Tokens + b.Tokens.Used, budgets.Cost + math.Round(b.Cost.Used/tokenPrice)}
		}
	}
	for _, row := range rows {
		ledger = total{ledger.Calls + float64(row.ModelCalls), ledger.Tokens + float64(row.Input+row.Output), ledger.Cost + math.Round(row.Cost/tokenPrice)}
	}
	if ledger != budgets {
		f.add(UsageAgrees, "the ledger has %+v, and the budgets have %+v", ledger, budgets)
	}
}

// mostAtOnce returns the largest number of runs that were between their first call and their end
// at the same time.
func mostAtOnce(jobs []Job) (most int) {
	type change struct {
		at time.Time
		by int
	}
	var changes []change
	for _, job := range jobs {
		for _, run := range job.Runs() {
			if calls := (audit{Job: run}).events("model.started", "tool.started"); len(calls) > 0 {
				changes = append(changes, change{calls[0].Time, 1}, change{run.Events[len(run.Events)-1].Time, -1})
			}
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Or(a.at.Compare(b.at), a.by-b.by) })
	working := 0
	for _, c := range changes {
		working += c.by
		most = max(most, working)
	}
	return most
}
