package harness

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/graphs/drivername"
)

// Summary is what can be known of a [Definition] without running it.
type Summary struct {
	ID          string `json:"id"`
	Description string `json:"description,omitempty"`
	// Abilities are in the order in which they are bound.
	Abilities []Description `json:"abilities"`
	// Replaced lists the IDs of the abilities that replace one of the harness that this one extends.
	// Only [Catalog.Describe] sets it.
	Replaced []string `json:"replaced,omitempty"`
	// Tools names the granted tools that are known before the abilities are bound to
	// a run.
	Tools []string `json:"tools"`
	// Requirements lists what all the abilities require, in sorted order.
	Requirements []string `json:"requirements"`

	Models  map[string]Model `json:"models,omitempty"`
	Budgets budgets.Limits   `json:"budgets"`
	Limits  Limits           `json:"limits,omitzero"`
	Grants  Grants           `json:"grants,omitzero"`
	// Policy holds the approval rules. Policies that are written in Go are not shown.
	Policy approvals.Rules `json:"policy,omitempty"`
	// Driver is empty for the agent loop. A version follows the name, as in "polish@2".
	Driver string `json:"driver,omitempty"`
}

var identifier = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$`)

func checkIdentifier(name string) error {
	if identifier.MatchString(name) {
		return nil
	}
	return fmt.Errorf("%.80q is not a name: use 1 to 64 letters, digits, dots, dashes and underscores", name)
}

// Describe checks the definition as far as is possible without I/O, and returns a
// summary of it. An error names the faulty field by its key in a manifest.
func (d Definition) Describe() (Summary, error) {
	summary, err := d.describe()
	if err != nil {
		return Summary{}, fmt.Errorf("harness %.80q: %w", d.ID, err)
	}
	return summary, nil
}

func (d Definition) describe() (Summary, error) {
	if err := d.validate(); err != nil {
		return Summary{}, err
	}
	summary := Summary{
		ID: d.ID, Description: d.Description, Abilities: []Description{}, Tools: []string{}, Requirements: []string{},
		Models: maps.Clone(d.Models), Budgets: d.Budgets, Limits: d.Limits, Grants: d.Grants, Driver: drivername.WithVersion(d.Driver.Name, d.Driver.Version),
	}
	for i, policy := range d.Policies {
		if isNil(policy) {
			return Summary{}, fielderr.At(errors.New("it is nil"), "policy", i)
		}
		if rules, ok := policy.(approvals.Rules); ok {
			summary.Policy = append(summary.Policy, rules...)
		}
	}
	if err := summary.Policy.Validate(); err != nil {
		return Summary{}, fielderr.At(err, "policy")
	}
	if err := summary.addAbilities(d.Abilities); err != nil {
		return Summary{}, fielderr.At(err, "abilities")
	}
	return summary, nil
}

func (s *Summary) addAbilities(abilities []Ability) error {
	ids, owners := map[string]bool{}, map[string]string{}
	for i, ability := range abilities {
		description, err := describeAbility(ability)
		if err != nil {
			return fielderr.At(err, i)
		}
		if ids[description.ID] {
			return fielderr.At(fmt.Errorf("two abilities have the ID %q: give each its own", description.ID), i)
		}
		ids[description.ID] = true
		for _, tool := range description.Tools {
			if owner, taken := owners[tool]; taken {
				return fielderr.At(fmt.Errorf("both %q and %q supply the tool %q", owner, description.ID, tool), i)
			}
			owners[tool] = description.ID
			if s.Grants.AllowsTool(tool) {
				s.Tools = append(s.Tools, tool)
			}
		}
		for _, requirement := range description.Requirements {
			if !s.Grants.AllowsRequirement(requirement) {
				return fielderr.At(fmt.Errorf("%q requires %q: add it to grants.requirements", description.ID, requirement), i)
			}
		}
		s.Abilities = append(s.Abilities, description)
		s.Requirements = append(s.Requirements, description.Requirements...)
	}
	slices.Sort(s.Requirements)
	s.Requirements = slices.Compact(s.Requirements)
	return nil
}

func describeAbility(ability Ability) (Description, error) {
	if isNil(ability) {
		return Description{}, errors.New("it is nil")
	}
	description, err := ability.Describe()
	if err == nil && description.ID == "" {
		err = fmt.Errorf("%T describes itself with no ID", ability)
	}
	return description, err
}

func isNil(v any) bool {
	value := reflect.ValueOf(v)
	return v == nil || (value.Kind() == reflect.Pointer || value.Kind() == reflect.Func) && value.IsNil()
}

// validate checks everything except the abilities and the approval policies.
func (d Definition) validate() error {
	if d.ID == "" {
		return fielderr.At(errors.New("a harness needs an ID"), "id")
	}
	checks := []error{
		fielderr.At(checkIdentifier(d.ID), "id"),
		fielderr.At(d.Budgets.Validate(), "budgets"),
		notNegative(d.Limits.ToolRounds, "limits", "max_tool_rounds"),
		notNegative(d.Limits.ToolSeconds, "limits", "max_tool_seconds"),
		notNegative(d.Context.MaxMessages, "context", "max_messages"),
		notNegative(d.Context.MaxBytes, "context", "max_bytes"),
		notNegative(d.Context.MaxToolOutput, "context", "max_tool_output"),
		notNegative(d.Context.SummarizeAtTokens, "context", "summarize_at_tokens"),
		notNegative(d.Context.KeepTurns, "context", "keep_turns"),
		notNegative(d.Context.SummaryTokens, "context", "summary_tokens"),
		notNegative(d.Driver.Version, "driver", "version"),
		fielderr.At(validateOptions(d.Context.Builder), "context", "builder"),
		fielderr.At(validateOptions(d.Control), "controller"),
	}
	if d.Control != nil && d.Controller != nil {
		checks = append(checks, fielderr.At(errors.New("set either Control or Controller"), "controller"))
	}
	if d.Limits.ChildDepth != nil {
		checks = append(checks, notNegative(*d.Limits.ChildDepth, "limits", "max_child_depth"))
	}
	if d.Driver.Name == "" && (len(d.Driver.Options) > 0 || d.Driver.Version != 0) {
		checks = append(checks, fielderr.At(errors.New("a driver with options needs a name"), "driver", "name"))
	}
	for _, role := range slices.Sorted(maps.Keys(d.Models)) {
		checks = append(checks, fielderr.At(checkIdentifier(role), "models"), fielderr.At(d.Models[role].Validate(), "models", role))
	}
	for i, policy := range d.Completion {
		checks = append(checks, fielderr.At(d.validateCompletion(policy), "completion", i))
	}
	return cmp.Or(checks...)
}

func (d Definition) validateCompletion(policy CompletionPolicy) error {
	if isNil(policy) {
		return errors.New("it is nil")
	}
	if user, ok := policy.(interface{ checkGrants(Grants) error }); ok {
		if err := user.checkGrants(d.Grants); err != nil {
			return err
		}
	}
	return validateOptions(policy)
}

// validateOptions calls a value's method Validate, if it has one.
func validateOptions(value any) error {
	if checked, ok := value.(interface{ Validate() error }); ok {
		return checked.Validate()
	}
	return nil
}

func notNegative[T ~int | ~int64](value T, path ...any) error {
	if value < 0 {
		return fielderr.At(errors.New("it cannot be negative"), path...)
	}
	return nil
}
