package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/hostweb"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/text/elapsed"
)

func stopCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "stop",
		Short: "Stop the local host; open runs resume at its next start",
		Args:  usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := localhost.Home()
			if err != nil {
				return err
			}
			switch err := localhost.Stop(cmd.Context(), home); {
			case errors.Is(err, localhost.ErrNotRunning):
				a.Screen.Print("The local host is not running.")
			case err != nil:
				return err
			default:
				a.Screen.Print("Stopped the local host. Open runs resume at its next start.")
			}
			if localhost.HasService(home) {
				a.Screen.Note("The service leaves it stopped until a command needs it, or until the next reboot.")
			}
			return nil
		},
	}
}

func statusCommand(a *app.App) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Print the local host's pid and addresses",
		Long:  "Print the local host's pid and addresses. Exits with 1 if it is not running.",
		Args:  usage.Takes(""),
		RunE: func(*cobra.Command, []string) error {
			if !app.UsesLocalHost() {
				return app.ErrNoLocalHost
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
				return a.PrintJSON(state)
			}
			return a.PrintTable([][]string{
				{"pid", strconv.Itoa(state.PID)},
				{"up for", elapsed.Format(time.Since(state.StartedAt))},
				{"Temporal", state.TemporalAddress},
				{"UI", state.UIURL + ` (sign in with "belay ui")`},
				{"home", state.Home},
			})
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func envCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:     "env",
		Short:   "Print the settings with which Temporal's tools and API clients reach the local host",
		Example: `  eval "$(belay env)" && temporal workflow list`,
		Args:    usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			tenant, user, err := a.Identity()
			if err != nil {
				return err
			}
			state, err := app.AnyHost(cmd.Context())
			if err == nil {
				_, err = fmt.Fprintln(a.Stdout, strings.Join(localhost.Env(state, state.UserToken(tenant, user, hostweb.TokenLifetime)), "\n"))
			}
			return err
		},
	}
}

func uiCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "ui",
		Short: "Print a link that lets your browser into the Temporal UI",
		Args:  usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			state, err := app.AnyHost(cmd.Context())
			if err != nil {
				return err
			}
			a.Screen.Note("Open this link in your browser. It works once, within ten minutes.")
			_, err = fmt.Fprintln(a.Stdout, localhost.LoginURL(state))
			return err
		},
	}
}

func consoleCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "console",
		Short: "Print a link that lets your browser into the console",
		Long:  "Print a link that lets your browser into the console, where you answer, start and follow runs.",
		Args:  usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !app.UsesLocalHost() {
				return exit.Usagef("BELAY_DATABASE_URL is set, so there is no local host: open /console on the API address of belay-worker")
			}
			tenant, user, err := a.Identity()
			if err != nil {
				return err
			}
			// This also hands the host this shell's keys, for the runs that the console starts.
			if _, err := a.ConnectToExisting(cmd.Context()); err != nil {
				return err
			}
			state, err := app.AnyHost(cmd.Context())
			if err != nil {
				return err
			}
			a.Screen.Note("Open this link in your browser. It works once, within ten minutes, and signs you in as the user %q.", user)
			_, err = fmt.Fprintln(a.Stdout, state.ConsoleLoginURL(tenant, user))
			return err
		},
	}
}
