package conversation

import (
	"context"
	"errors"
	"iter"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/runview"
)

// runs returns the conversation's runs, newest first.
func (c *Conversation) runs(ctx context.Context) iter.Seq2[*belay.Run, error] {
	if c.only != nil {
		return func(yield func(*belay.Run, error) bool) { yield(c.only, nil) }
	}
	return c.list(ctx, belay.ListOptions{Session: c.Settings().Session})
}

func (c *Conversation) list(ctx context.Context, options belay.ListOptions) iter.Seq2[*belay.Run, error] {
	return func(yield func(*belay.Run, error) bool) {
		client, err := c.app.OpenOwnRuns(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for summary, err := range client.List(ctx, options) {
			var run *belay.Run
			if err == nil {
				run, err = c.app.FindRun(ctx, summary.ID) // Its answers then carry the same name as those of other commands.
			}
			if !yield(run, err) || err != nil {
				return
			}
		}
	}
}

// infos returns the state of each of the conversation's runs, newest first.
func (c *Conversation) infos(ctx context.Context) iter.Seq2[belay.Info, error] {
	return func(yield func(belay.Info, error) bool) {
		for run, err := range c.runs(ctx) {
			var info belay.Info
			if err == nil {
				info, err = run.Info(ctx)
			}
			if !yield(info, err) || err != nil {
				return
			}
		}
	}
}

// History is what has happened in a session so far.
type History struct {
	// Runs is oldest first. Only the last can be unfinished.
	Runs []runview.Past
	// Omitted is set if earlier entries were left out.
	Omitted bool
}

// History returns the end of the session, with at most this many entries.
func (c *Conversation) History(ctx context.Context, entries int) (history History, err error) {
	for run, err := range c.runs(ctx) {
		if err != nil {
			return history, err
		}
		if entries <= 0 {
			history.Omitted = true
			break
		}
		past, err := runview.Replay(ctx, run, entries)
		if err != nil {
			return history, err
		}
		history.Runs, history.Omitted = append(history.Runs, past), history.Omitted || past.Omitted
		entries -= len(past.Entries)
	}
	slices.Reverse(history.Runs)
	return history, nil
}

// RunAfter returns the run that follows the one with this ID, as when another terminal has sent a
// message. With the empty ID, it returns the first run. It returns nil if there is none.
func (c *Conversation) RunAfter(ctx context.Context, runID string) (next *belay.Run, err error) {
	for run, err := range c.runs(ctx) {
		if err != nil || run.ID() == runID {
			return next, err
		}
		next = run
	}
	return next, nil
}

// Usage is what a conversation has used.
type Usage struct {
	ModelCalls, Tokens int
	Costs              Costs
}

// Costs holds the cost of each run, by its ID.
type Costs map[string]budgets.Money

// Total adds up the costs.
func (c Costs) Total() (total budgets.Money) {
	for _, cost := range c {
		total += cost
	}
	return total
}

// Usage adds up the conversation's runs.
func (c *Conversation) Usage(ctx context.Context) (Usage, error) {
	usage := Usage{Costs: Costs{}}
	for info, err := range c.infos(ctx) {
		if err != nil {
			return usage, err
		}
		usage.ModelCalls += info.Budget.ModelCalls.Used
		usage.Tokens += info.Budget.Tokens.Used
		usage.Costs[info.ID] = info.Budget.Cost.Used
	}
	return usage, nil
}

// recentRuns is how many runs [Conversation.RecentMessages] reads.
const recentRuns = 50

// RecentMessages returns the messages that started the workspace's last runs, oldest first.
func (c *Conversation) RecentMessages(ctx context.Context) (messages []string, err error) {
	read := 0
	for run, err := range c.list(ctx, belay.ListOptions{Workspace: c.Workspace()}) {
		if err != nil {
			return nil, err
		}
		task, err := runview.TaskOf(ctx, run)
		if err != nil && !errors.As(err, new(*belay.GapError)) {
			return nil, err
		}
		if task != "" {
			messages = append(messages, task)
		}
		if read++; read == recentRuns {
			break
		}
	}
	slices.Reverse(messages)
	return slices.Compact(messages), nil
}
