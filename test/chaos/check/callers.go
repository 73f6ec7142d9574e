package check

import "slices"

// Caller is a workflow that has started a job, and other runs, through belay.Execute.
type Caller struct {
	ID string
	// Tasks holds the task of each call. Equal calls have the same task, and no other run has it.
	Tasks []string
	// Attempts counts the workflow's attempts, and RunIDs holds the run that each call of the last
	// one returned.
	Attempts int
	RunIDs   []string
}

// check compares the calls with the runs in the store. job is the ID of the caller's job, which
// alone may end without completing.
func (c Caller) check(runs []Run, job string, f findings) {
	for _, task := range slices.Compact(slices.Sorted(slices.Values(c.Tasks))) {
		calls := count(c.Tasks, func(other string) bool { return other == task })
		if started := count(runs, func(run Run) bool { return run.Title == task }); started != calls {
			f.add(Executed, "%d calls for %s gave %d runs", calls, task, started)
		}
	}
	if len(c.RunIDs) != len(c.Tasks) {
		f.add(Executed, "%d calls returned, of %d", len(c.RunIDs), len(c.Tasks))
		return
	}
	for i, id := range c.RunIDs {
		switch at := slices.IndexFunc(runs, func(run Run) bool { return run.ID == id }); {
		case slices.Index(c.RunIDs, id) < i:
			f.add(Executed, "two calls returned run %s", id)
		case at < 0 || runs[at].Title != c.Tasks[i]:
			f.add(Executed, "the call for %s returned %s, which is not its run", c.Tasks[i], id)
		case id != job && runs[at].Status != "completed":
			f.add(Survives, "run %s is %s", id, runs[at].Status)
		}
	}
}
