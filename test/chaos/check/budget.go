package check

import (
	"math"
	"strings"
)

// budget compares the usage that Belay reports for one root run with its events and its
// limits.
func (a audit) budget(tokenPrice float64) {
	b, result := a.Budget, a.result(a.ID)
	if result.Status != "" && result.Budget != b {
		a.add(Budgets, "the result has %+v, and the account is now %+v", result.Budget, b)
	}

	calls, attempts, replies := map[string]bool{}, a.events("model.started"), a.events("model.finished")
	for _, event := range attempts {
		calls[event.Data.CallID] = true
	}
	refused, _ := a.failedAttempts()
	if broken := len(attempts) - len(replies) - refused; b.UnknownUsage < 0 || b.UnknownUsage > max(broken, 0) {
		a.add(Budgets, "%d calls are of unknown usage, and %d attempts broke off", b.UnknownUsage, broken)
	}
	tools, tokens := len(a.events("tool.started")), result.Usage.Input+result.Usage.Output

	for _, line := range []struct {
		name string
		Line
		least, most, limit int
	}{
		{"model calls", b.ModelCalls, len(replies), len(calls), a.Limits.ModelCalls},
		{"tool calls", b.ToolCalls, tools, tools, a.Limits.ToolCalls},
		{"tokens", b.Tokens, tokens, tokens, a.Limits.Tokens},
	} {
		switch used := int(line.Used); {
		case line.Reserved != 0:
			a.add(Budgets, "%v %s are still reserved", line.Reserved, line.name)
		case used < line.least || used > line.most:
			a.add(Budgets, "%d %s are used, and the events show from %d to %d", used, line.name, line.least, line.most)
		case line.limit > 0 && used > line.limit:
			a.add(Budgets, "%d %s are used, of %d", used, line.name, line.limit)
		}
	}
	if b.Cost.Reserved != 0 || math.Round(b.Cost.Used/tokenPrice) != b.Tokens.Used {
		a.add(Budgets, "%v tokens cost $%v, with $%v still reserved", b.Tokens.Used, b.Cost.Used, b.Cost.Reserved)
	}
	if a.Limits.Cost > 0 && b.Cost.Used > a.Limits.Cost {
		a.add(Budgets, "$%v is used, of $%v", b.Cost.Used, a.Limits.Cost)
	}
}

// failedAttempts counts the attempts that a provider refused outright, and those whose
// worker read a stream up to the point where it was cut.
func (a audit) failedAttempts() (refused, cut int) {
	for _, event := range a.events("model.retrying") {
		switch message := string(event.Data.Error); {
		case strings.Contains(message, "(HTTP "):
			refused++
		case strings.Contains(message, "broke off"):
			cut++
		}
	}
	return refused, cut
}

// charges compares what Belay charged a job with what the providers really sent it.
// largest is the most that one call can use.
func (a audit) charges(largest Usage) {
	attempts, replies := len(a.events("model.started")), len(a.events("model.finished"))
	if a.Served.Requests < replies || a.Served.Requests > attempts {
		a.add(Charges, "the providers saw %d requests, and the events show from %d to %d", a.Served.Requests, replies, attempts)
	}

	// A worker that is killed, frozen or cancelled may not read all that it was sent.
	refused, cut := a.failedAttempts()
	unread := max(attempts-replies-refused-cut, 0) * largest.Output
	charged, estimates := a.Charged()
	for _, side := range []struct {
		name                       string
		charged, sent, under, over int
	}{
		{"input", charged.Input, a.Served.Input, 0, estimates * largest.Input},
		{"output", charged.Output, a.Served.Output, unread, estimates * largest.Output},
	} {
		if side.charged < side.sent-side.under || side.charged > side.sent+side.over {
			a.add(Charges, "%d %s tokens are charged, with %d estimates, and the providers counted %d", side.charged, side.name, estimates, side.sent)
		}
	}
}

// Charged returns what Belay charged a finished job, and for how many attempts that was an
// estimate.
func (j Job) Charged() (charged Usage, estimates int) {
	for _, run := range j.Runs() {
		charged = charged.Add(audit{Job: run}.result(run.ID).Usage)
		estimates += run.Budget.UnknownUsage
	}
	return charged, estimates
}
