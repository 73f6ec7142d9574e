// Package usage checks the arguments and flags of commands.
package usage

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// Takes returns a check that a command has the positional arguments named, such as "RUN
// [REQUEST]". Brackets mark an optional argument.
func Takes(names string) cobra.PositionalArgs {
	all := strings.Fields(names)
	required := len(all) - strings.Count(names, "[")
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < required:
			return fmt.Errorf("%s is missing", all[len(args)])
		case len(args) > len(all) && (strings.Contains(names, "TASK") || strings.Contains(names, "TEXT")):
			return fmt.Errorf("unexpected argument %q: put text of several words in quotes", args[len(all)])
		case len(args) > len(all):
			return fmt.Errorf("unexpected argument %q", args[len(all)])
		}
		return nil
	}
}

// These match the lists of flags in cobra's errors.
var (
	missingFlags   = regexp.MustCompile(`^required flag\(s\) "([^"]+)"`)
	exclusiveFlags = regexp.MustCompile(`none of the others can be; \[(.+)\] were all set$`)
)

// CheckFlags reports a flag that is required, or flags that exclude each other, in the words that
// Belay uses for arguments.
func CheckFlags(cmd *cobra.Command) error {
	err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
	if err == nil {
		return nil
	} else if match := missingFlags.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("--%s is missing", match[1])
	} else if match := exclusiveFlags.FindStringSubmatch(err.Error()); match != nil {
		return fmt.Errorf("give only one of --%s", strings.ReplaceAll(match[1], " ", " and --"))
	}
	return err
}

// Parent returns a command that only groups subcommands.
func Parent(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: KnownCommand,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

// KnownCommand refuses an unknown subcommand, and suggests the nearest one.
func KnownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	// Cobra does not rank its suggestions, so the nearer ones are asked for first.
	for distance := 1; distance <= 2; distance++ {
		cmd.SuggestionsMinimumDistance = distance
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("unknown command %q: the nearest is %q", args[0], near[0])
		}
	}
	if !cmd.HasParent() && strings.Contains(args[0], " ") {
		return fmt.Errorf(`unknown command %q: to give an agent a task, use "belay run TASK"`, args[0])
	}
	return fmt.Errorf("unknown command %q", args[0])
}
