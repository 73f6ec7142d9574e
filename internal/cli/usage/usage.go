// Package usage checks the positional arguments of commands.
package usage

import (
	"fmt"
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
