package check

import "math"

// budget compares the usage that Belay reports with the events, with the requests that
// providers received, and with the limits.
func (a audit) budget(callTokens int, tokenPrice float64) {
	b := a.Budget
	if result := a.result(a.ID); result.Status != "" && result.Budget != b {
		a.add(Budgets, "the result has %+v, and the account is now %+v", result.Budget, b)
	}

	calls, attempts, replies := map[string]bool{}, a.events("model.started"), a.events("model.finished")
	for _, event := range attempts {
		calls[event.Data.CallID] = true
	}
	if a.Requests < len(replies) || a.Requests > len(attempts) {
		a.add(Budgets, "the providers saw %d requests, and the events show from %d to %d", a.Requests, len(replies), len(attempts))
	}
	tokens := 0
	for _, event := range replies {
		tokens += event.Data.Usage.Input + event.Data.Usage.Output
	}
	// An attempt that gave no reply may still have reported usage. An attempt that was
	// cancelled or lost is charged an estimate, which appears in no event.
	broken := len(attempts) - len(replies)
	if b.UnknownUsage < 0 || b.UnknownUsage > broken {
		a.add(Budgets, "%d calls are of unknown usage, and %d attempts gave no reply", b.UnknownUsage, broken)
	}
	mostTokens := tokens + broken*callTokens
	if b.UnknownUsage > 0 {
		mostTokens = math.MaxInt
	}
	tools := len(a.events("tool.started"))

	for _, line := range []struct {
		name string
		Line
		least, most, limit int
	}{
		{"model calls", b.ModelCalls, len(replies), len(calls), a.Limits.ModelCalls},
		{"tool calls", b.ToolCalls, tools, tools, a.Limits.ToolCalls},
		{"tokens", b.Tokens, tokens + b.UnknownUsage, mostTokens, a.Limits.Tokens},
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
}
