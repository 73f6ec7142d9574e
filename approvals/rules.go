package approvals

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/belay/belay/internal/fielderr"
)

// Rules is a [Policy] that is plain data. Their order does not matter: the
// strictest rule that matches wins.
//
// A rule that asks or denies needs to match only some part of a call. Rules
// that allow must between them cover all of it: each path, each host, and each
// part of a command that is not harmless. Only a rule about secrets covers a
// secret-bearing file, and only one with a Host covers a command's use of the
// network. Where they fall short, or no rule matches, Rules abstains.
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
		c        = inspect(call)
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
		case rule.Action != Allow && rule.Command != "" && rule.selects(call) && c.script.hidden:
			decision = Decision{Action: Ask, Reason: fmt.Sprintf("nothing shows whether the command runs %q", rule.Command)}
		}
		if decision.stricterThan(verdict) {
			verdict = decision
		}
	}
	if verdict.Action == Abstain && len(allowing) > 0 && allowing.cover(c) {
		return Decision{Action: Allow, Reason: allowing[0].Reason}, nil
	}
	return verdict, nil
}

// cover reports whether rules that allow, and match the call, leave none of it out.
func (rules Rules) cover(c inspected) bool {
	risky := c.script.risky()
	// Only a rule that accepts the whole command can let it have a secret or the
	// network, which all its parts would share.
	whole := slices.DeleteFunc(slices.Clone(rules), func(r Rule) bool { return r.Command != "" && !all(risky, r.matchesCommand) })

	return (rules.some(Rule.blanket) || !c.script.opaque && all(risky, rules.coverCommand)) &&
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
				return r.blanket() && c.Command == "" || r.Host != "" && r.matchesHost(host)
			})
		})
}

func (rules Rules) coverCommand(c command) bool {
	return rules.some(func(r Rule) bool { return r.Command != "" && r.matchesCommand(c) })
}

// blanket reports whether a rule is about a call as such, whatever it touches.
func (r Rule) blanket() bool { return r.Path == "" && r.Command == "" && r.Host == "" && !r.Secret }

func (r Rule) coversPath(name string) bool {
	if r.Path != "" {
		return r.matchesPath(name)
	}
	return r.blanket() || r.Secret && IsSecretPath(name)
}

func (rules Rules) some(holds func(Rule) bool) bool { return slices.ContainsFunc(rules, holds) }

func all[T any](items []T, holds func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !holds(item) })
}

// joinRules makes one list of all the [Rules], so that a command may be allowed
// partly by a harness and partly by the one that it extends.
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
