package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/localhost"
)

func (a *app) stopCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the local host; open runs resume at its next start",
		Args:  takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := localhost.Home()
			if err != nil {
				return err
			}
			switch err := localhost.Stop(cmd.Context(), home); {
			case errors.Is(err, localhost.ErrNotRunning):
				a.screen.print("The local host is not running.")
			case err != nil:
				return err
			default:
				a.screen.print("Stopped the local host. Open runs resume at its next start.")
			}
			return nil
		},
	}
}

func (a *app) statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Print the local host's pid and addresses",
		Long:  "Print the local host's pid and addresses. Exits with 1 if it is not running.",
		Args:  takes(""),
		RunE: func(*cobra.Command, []string) error {
			if !usesLocalHost() {
				return errNoLocalHost
			}
			home, err := localhost.Home()
			if err != nil {
				return err
			}
			state, err := localhost.Find(home)
			if errors.Is(err, localhost.ErrNotRunning) {
				return fmt.Errorf("%w for %s: the next command that needs it starts it", err, home)
			} else if err != nil {
				return err
			}
			if asJSON {
				return a.printJSON(state)
			}
			return a.printTable([][]string{
				{"pid", strconv.Itoa(state.PID)},
				{"up for", duration(time.Since(state.StartedAt))},
				{"Temporal", state.TemporalAddress},
				{"UI", state.UIURL + ` (sign in with "belay ui")`},
				{"home", state.Home},
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (a *app) envCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "env",
		Short:   "Print the settings with which Temporal's CLI and SDKs reach the local host",
		Example: `  eval "$(belay env)" && temporal workflow list`,
		Args:    takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := anyHost(cmd.Context())
			if err == nil {
				_, err = fmt.Fprintln(a.stdout, strings.Join(localhost.Env(state), "\n"))
			}
			return err
		},
	}
}

func (a *app) uiCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "ui",
		Short: "Print a link that lets your browser into the Temporal UI",
		Args:  takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := anyHost(cmd.Context())
			if err != nil {
				return err
			}
			a.screen.note("Open this link in your browser. It works once, within ten minutes.")
			_, err = fmt.Fprintln(a.stdout, localhost.LoginURL(state))
			return err
		},
	}
}

// anyHost returns the local host whatever its environment, starting one if need be.
func anyHost(ctx context.Context) (localhost.State, error) {
	if !usesLocalHost() {
		return localhost.State{}, errNoLocalHost
	}
	options, err := hostOptions()
	if err != nil {
		return localhost.State{}, err
	}
	options.AnyEnv = true
	return localhost.Ensure(ctx, options)
}
