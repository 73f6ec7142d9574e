// Package servicecmd defines the subcommands of "belay service".
package servicecmd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/service"
)

// serviceStartTimeout is how long "belay service install" waits for the service and its host.
const serviceStartTimeout = time.Minute

// Command returns "belay service" with its subcommands.
func Command(a *app.App) *cobra.Command {
	return usage.Parent("service", "Keep the local host running, also after a reboot",
		installCommand(a), uninstallCommand(a), statusCommand(a), runCommand(a))
}

// findService returns the home folder and its service.
func findService() (home string, s service.Service, err error) {
	if home, err = localhost.Home(); err == nil {
		s, err = service.For(runtime.GOOS, home)
	}
	return home, s, err
}

func installCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "install",
		Short: "Set up a systemd user unit or a launchd agent, and start it",
		Long: `Set up a systemd user unit or a launchd agent, and start it. The service starts the
local host after a reboot or a crash, so that runs and watches go on.

It gets this shell's PATH and none of its other variables. Save the keys of your
providers with "belay login".`,
		Args: usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error { return installService(cmd.Context(), a) },
	}
}

func installService(ctx context.Context, a *app.App) error {
	if !app.UsesLocalHost() {
		return app.ErrNoLocalHost
	}
	home, s, err := findService()
	if err != nil {
		return err
	}
	settings, err := a.Settings() // The host could not start with a mistake in them.
	if err != nil {
		return err
	}
	providers, err := registry.With(settings.Providers)
	if err != nil {
		return err
	}
	program, err := installedProgram()
	if err != nil {
		return err
	}
	definition := service.Definition{
		Command: []string{program, "service", "run", home}, Path: absolutePath(), Log: localhost.LogPath(home),
	}
	if !s.IsCurrent(definition) || !localhost.HasService(home) || !hostIsRunning(home) {
		if err := s.Install(ctx, definition); err != nil {
			return err
		}
	}
	a.Screen.Note("Installed %s.", s.File)
	bootErr := s.EnableStartAtBoot(ctx)
	if err := awaitService(ctx, home); err != nil {
		return err
	}
	if bootErr == nil {
		a.Screen.Print("The local host is running. It will start again after a reboot, without your logging in.")
	} else {
		a.Screen.Print("The local host is running. It will start again when you log in after a reboot.")
		a.Screen.Warn("the service runs only while you are logged in: %v", bootErr)
	}
	warnOfShellVariables(a, providers)
	return nil
}

// installedProgram returns the path of this program. It prefers the path by which the
// user ran it, because a package manager keeps such a link and removes its target at
// the next upgrade.
func installedProgram() (string, error) {
	program, err := os.Executable()
	if err != nil {
		return "", err
	}
	if typed, err := exec.LookPath(os.Args[0]); err == nil {
		running, _ := os.Stat(program)
		if found, _ := os.Stat(typed); os.SameFile(running, found) {
			return filepath.Abs(typed)
		}
	}
	return program, nil
}

// absolutePath returns PATH without the entries that depend on the current folder.
func absolutePath() string {
	folders := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(folder string) bool { return !filepath.IsAbs(folder) })
	return strings.Join(folders, string(filepath.ListSeparator))
}

func hostIsRunning(home string) bool {
	_, err := localhost.Find(home)
	return err == nil
}

func awaitService(ctx context.Context, home string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, serviceStartTimeout, fmt.Errorf(
		"the service has not started the local host within %v, and goes on trying: see %s", serviceStartTimeout, localhost.LogPath(home)))
	defer cancel()
	for !localhost.HasService(home) || !hostIsRunning(home) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Millisecond):
		}
	}
	return nil
}

// warnOfShellVariables names the variables for reaching providers that this shell has,
// and that a host will lack when the service starts it.
func warnOfShellVariables(a *app.App, providers []registry.Row) {
	keys, addresses := []string{}, []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"}
	for _, p := range providers {
		keys, addresses = append(keys, p.CredentialVariables()...), append(addresses, p.URLVariable)
	}
	onlySet := func(names []string) string {
		slices.Sort(names)
		return strings.Join(slices.DeleteFunc(slices.Compact(names), func(name string) bool { return os.Getenv(name) == "" }), ", ")
	}
	if names := onlySet(keys); names != "" {
		a.Screen.Warn("the service does not get %s from this shell: if you have not yet saved a key, run %s PROVIDER", names, a.ShellCommand("login"))
	}
	if names := onlySet(addresses); names != "" {
		a.Screen.Warn(`the service does not get %s from this shell: see "As a service" in docs/local-host.md`, names)
	}
}

func uninstallCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "uninstall",
		Short: "Stop the service and remove it; runs and watches are kept",
		Args:  usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, s, err := findService()
			if err != nil {
				return err
			}
			installed, err := s.Installed()
			if err != nil {
				return err
			}
			if !installed {
				a.Screen.Note("No service is installed for %s.", home)
				return nil
			}
			if err := s.Uninstall(cmd.Context()); err != nil {
				return err
			}
			a.Screen.Note("Removed %s.", s.File)
			if !hostIsRunning(home) {
				a.Screen.Print("The local host is not running. Open runs and watches resume at its next start.")
			}
			return nil
		},
	}
}

// serviceStatus is the output of "belay service status --json".
type serviceStatus struct {
	Installed    bool   `json:"installed"`
	Running      bool   `json:"running"`
	StartsAtBoot bool   `json:"starts_at_boot"`
	Manager      string `json:"manager"`
	Name         string `json:"name"`
	File         string `json:"file"`
	Home         string `json:"home"`
	HostPID      int    `json:"host_pid,omitempty"`
}

func statusCommand(a *app.App) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether the service is installed and running",
		Long:  "Say whether the service is installed and running. Exits with 1 unless it is both.",
		Args:  usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, s, err := findService()
			if err != nil {
				return err
			}
			status := serviceStatus{Running: localhost.HasService(home), Manager: s.Manager, Name: s.Name, File: s.File, Home: home}
			if status.Installed, err = s.Installed(); err != nil {
				return err
			}
			status.StartsAtBoot = status.Installed && s.StartsAtBoot(cmd.Context())
			host, _ := localhost.Find(home) // A host that cannot be found has no pid.
			status.HostPID = host.PID
			if asJSON {
				err = a.PrintJSON(status)
			} else {
				err = a.PrintTable(status.rows(a))
			}
			if err == nil && (!status.Installed || !status.Running) {
				return exit.Failed
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func (s serviceStatus) rows(a *app.App) [][]string {
	state, starts, host := "running", "when you log in", "not running"
	if !s.Running {
		state = "not running; to start it: " + a.ShellCommand("service", "install")
	}
	if s.StartsAtBoot {
		starts = "at boot"
	}
	if s.HostPID != 0 {
		host = fmt.Sprint("running as pid ", s.HostPID)
	}
	rows := [][]string{{"service", state}, {"starts", starts}, {s.Manager, s.File}}
	if !s.Installed {
		rows = [][]string{{"service", "not installed; to install it: " + a.ShellCommand("service", "install")}}
	}
	return append(rows, []string{"host", host}, []string{"home", s.Home})
}

// runCommand is what the service manager runs. Installed services name it, so it
// must not change.
func runCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:    "run HOME",
		Short:  "Keep the local host of a home folder running",
		Hidden: true,
		Args:   usage.Takes("HOME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := localhost.Prepare(args[0])
			if err != nil {
				return err
			}
			program, err := installedProgram()
			if err != nil {
				return err
			}
			var problems app.Reminder
			return localhost.Keep(cmd.Context(), app.HostOptionsFor(home, program), func(wasDown bool, err error) {
				switch {
				case err == nil && wasDown:
					problems.Reset()
					a.Screen.Print("Started the local host.")
				case err != nil && !errors.Is(err, localhost.ErrStopped) && problems.Due(time.Now()):
					a.Screen.Warn("%v; still trying", err)
				}
			})
		},
	}
}
