package approvals

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/fielderr"
)

// Rules is a [Policy] that is written as data. The order of the rules does not
// matter: the strictest rule that matches wins.
//
// A rule that asks or denies needs to match only one part of a call. The rules
// that allow must, between them, cover the whole call: every path, every host, and
// every part of a shell command that is not harmless. A file that may hold secrets
// is covered only by a rule that sets Secret or whose Path is itself a secret's
// name. A command's network access is covered only by a rule that has a Host.
//
// If no rule matches, or the allow rules leave a part of the call uncovered, Rules
// abstains.
type Rules []Rule

// Validate reports the first rule that is invalid.
func (rules Rules) Validate() error {
	for i, rule := range rules {
		if err := rule.Validate(); err != nil {
			return fielderr.At(err, i)
		}
	}
	return nil
}

// Decide implements [Policy].
func (rules Rules) Decide(ctx context.Context, call Call) (Decision, error) {
	if err := rules.Validate(); err != nil {
		return Decision{}, fielderr.At(err, "policy")
	}
	var (
		c        = parseCall(call)
		verdict  = Decision{Action: Abstain}
		allowing Rules
	)
	for i, rule := range rules {
		matched, err := rule.matches(ctx, c)
		if err != nil {
			return Decision{}, fielderr.At(err, "policy", i, "when")
		}
		decision := Decision{Action: Abstain}
		switch {
		case matched && rule.Action == Allow:
			allowing = append(allowing, rule)
		case matched:
			reason := cmp.Or(rule.Reason, fmt.Sprintf("rule %d of the policy says to %s", i+1, rule.Action))
			decision = Decision{Action: rule.Action, Reason: reason, Final: rule.Final}
		case rule.Action != Allow && rule.Command != "" && rule.matchesTool(call) && c.script.unknownProgram:
			decision = Decision{Action: Ask, Reason: fmt.Sprintf("nothing shows whether the command runs %q", rule.Command)}
		}
		if decision.Action == Ask {
			decision.Approvers, decision.NoSelfApproval = rule.Approvers, rule.SelfApproval != nil && !*rule.SelfApproval
		}
		verdict = verdict.Stricter(decision)
	}
	if verdict.Action == Abstain && len(allowing) > 0 && allowing.cover(c) {
		return Decision{Action: Allow, Reason: allowing[0].Reason}, nil
	}
	return verdict, nil
}

// NamesHost reports whether a rule that allows or asks has a Host that matches, other than
// one that is only wildcards.
func (rules Rules) NamesHost(host string) bool {
	return rules.some(func(r Rule) bool {
		return r.Action != Deny && strings.Trim(r.Host, "*?.:") != "" && r.matchesHost(host)
	})
}

// cover reports whether the rules together cover every command, path, secret file
// and host of the call. All the rules must be allow rules that match the call.
func (rules Rules) cover(c parsedCall) bool {
	commands := c.script.riskyCommands()
	// Every part of a shell command could use a secret file or the network. So a rule
	// that names a command can allow those only if it matches every risky part.
	whole := slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.Command != "" && !all(commands, r.matchesCommand) })

	return (rules.some(Rule.general) || !c.script.unsupported && all(commands, rules.coverCommand)) &&
		all(c.Paths, func(name string) bool {
			return c.Class == ReadOnly && !outsideWorkspace(name) || rules.some(func(r Rule) bool { return r.coversPath(name) })
		}) &&
		all(c.secrets(), func(name string) bool {
			return whole.some(func(r Rule) bool {
				return (r.Secret || IsSecretPath(r.Path)) && (r.Path == "" || r.matchesPath(name))
			})
		}) &&
		all(c.Hosts, func(host string) bool {
			return whole.some(func(r Rule) bool {
				return r.general() && c.Command == "" || r.Host != "" && r.matchesHost(host)
			})
		})
}

func (rules Rules) coverCommand(c command) bool {
	return rules.some(func(r Rule) bool { return r.Command != "" && r.matchesCommand(c) })
}

// general reports whether the rule has no condition on what a call
// touches, and so applies to a call as a whole.
func (r Rule) general() bool { return r.Path == "" && r.Command == "" && r.Host == "" && !r.Secret }

func (r Rule) coversPath(name string) bool {
	if r.Path != "" {
		return r.matchesPath(name)
	}
	return r.general() || r.Secret && IsSecretPath(name)
}

func (rules Rules) some(holds func(Rule) bool) bool { return slices.ContainsFunc(rules, holds) }

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// joinRules merges all the [Rules] among the policies into one list. This lets a
// harness allow one part of a command while the harness that it extends allows the
// rest.
func joinRules(policies []Policy) []Policy {
	var (
		joined Rules
		others []Policy
	)
	for _, policy := range policies {
		if rules, ok := policy.(Rules); ok {
			joined = append(joined, rules...)
		} else {
			others = append(others, policy)
		}
	}
	if len(joined) == 0 {
		return others
	}
	return append(others, joined)
}
