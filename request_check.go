package belay

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/files/clone"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/text/keyword"
)

// Validate reports a setting that no worker would accept, with an error that
// matches [ErrInvalid]. [Client.Start] calls it, and also checks the task, the
// IDs, the definition and the graph.
func (r Request) Validate() error {
	if err := r.checkSettings(); err != nil {
		return invalid("%w", err)
	}
	return nil
}

func (r Request) checkSettings() error {
	if min(r.Timeout, r.ActiveTimeout, r.InputTimeout, r.ApprovalTimeout) < 0 {
		return errors.New("a timeout cannot be negative")
	}
	if r.Attempts < 0 || r.Attempts > MaxAttempts {
		return fmt.Errorf("a run can make from 1 to %d attempts", MaxAttempts)
	}
	if r.Attempts > 1 && r.Graph != nil {
		return errors.New("a graph cannot make several attempts: give its agents worktrees instead")
	}
	if slices.Contains(r.Writable, "") {
		return errors.New("the name of a writable folder is empty")
	}
	if err := r.checkRepository(); err != nil {
		return err
	}
	if r.AdmissionLimit < 0 {
		return errors.New("the admission limit cannot be negative")
	}
	for name, price := range r.Prices {
		if min(price.Input, price.Output, *cmp.Or(price.CacheRead, &price.Input), *cmp.Or(price.CacheWrite, &price.Input)) < 0 {
			return fmt.Errorf("the price of %s is negative", name)
		}
	}
	for _, reviewer := range r.Reviewers {
		if err := checkID("reviewer", reviewer); err != nil {
			return err
		}
	}
	if err := checkEnv(r.Env, registry.Builtin()); err != nil {
		return err
	}
	if r.Model != "" {
		if _, _, err := providers.Split(r.Model); err != nil {
			return err
		}
	}
	if r.OutputSchema != nil {
		if err := checkOutputSchema(r.OutputSchema); err != nil {
			return fmt.Errorf("output %w", err)
		}
	}
	main := harness.Model{
		ContextWindow: r.ContextWindow, Effort: keyword.Fold(r.Effort), Temperature: r.Temperature, MaxOutputTokens: r.MaxOutputTokens,
	}
	return cmp.Or(main.Validate(), r.Approve.Validate(), r.Sandbox.Validate(), r.Budgets.Validate(), r.Ceiling.Validate())
}

func (r Request) checkRepository() error {
	if r.Ref != "" {
		if err := clone.CheckRef(r.Ref); err != nil {
			return err
		}
	}
	if r.Repository == "" {
		return nil
	}
	if r.Worktree || r.Attempts > 0 {
		return errors.New("a run on a repository has a clone of its own, and cannot have a worktree or attempts")
	}
	return clone.CheckName(r.Repository)
}

func checkID(what, id string) error {
	if !runid.Valid(id) {
		return invalid("the %s %q is not valid: use %s", what, strings.ToValidUTF8(id, "?"), runid.Rule)
	}
	return nil
}
