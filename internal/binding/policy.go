package binding

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/text/suggest"
)

// misspeltTools warns of each rule that asks or denies for a name which is close to that of a tool,
// because such a rule protects nothing. Any other unknown name may be that of a subagent's tool.
func misspeltTools(policies []approvals.Policy, tools []string) (warnings []string) {
	for _, policy := range policies {
		rules, _ := policy.(approvals.Rules)
		for _, rule := range rules {
			isPattern := rule.Tool == "" || strings.ContainsAny(rule.Tool, "*?[")
			if rule.Action == approvals.Allow || isPattern || slices.Contains(tools, rule.Tool) {
				continue
			}
			if nearest, found := suggest.Nearest(rule.Tool, tools); found {
				warnings = append(warnings, fmt.Sprintf("the policy has a rule to %s %q, which is not a tool of this harness: did you mean %q?", rule.Action, rule.Tool, nearest))
			}
		}
	}
	return warnings
}
