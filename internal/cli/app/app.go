// Package app holds what every command is given: the terminal, the settings, and the ways
// to reach the store and the local host.
package app

import (
	"sync/atomic"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/settings"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/keyring"
)

// App is one invocation of the belay command.
type App struct {
	*terminal.Terminal
	// Program is the name by which the user runs belay.
	Program string
	// Tenant and User are the values of --tenant and --user, and may be empty.
	Tenant, User string

	// These are nil until they are first needed.
	client   *belay.Client
	settings *settings.File

	// home is the local host's folder, once the command has tried to open its store.
	home string
	// diskReported is set once the command has said that the disk is full.
	diskReported atomic.Bool
}

// Close closes the client, if the command has opened one.
func (a *App) Close() {
	if a.client != nil {
		_ = a.client.Close() // Everything that the client wrote is already committed.
	}
}

// ShellCommand returns a command line that the user can paste. It runs belay with these
// arguments, for the same tenant and user.
func (a *App) ShellCommand(args ...string) string {
	words := append([]string{a.Program}, args...)
	if a.Tenant != "" {
		words = append(words, "--tenant", a.Tenant)
	}
	if a.User != "" {
		words = append(words, "--user", a.User)
	}
	return terminal.ShellWords(words...)
}

// Settings returns the settings file, as [settings.Load] reads it. The file is read once.
func (a *App) Settings() (settings.File, error) {
	if a.settings == nil {
		file, err := settings.Load()
		if err != nil {
			return file, err
		}
		a.settings = &file
	}
	return *a.settings, nil
}

// IgnoreSettingsFile makes [App.Settings] return only what the environment sets.
func (a *App) IgnoreSettingsFile() { a.settings = new(settings.File{}.WithEnvironment()) }

// Providers returns the providers, with this command's variables and the user's saved keys.
func (a *App) Providers() (providers.Set, error) {
	s, err := a.Settings()
	if err != nil {
		return nil, err
	}
	home, err := localhost.Home()
	if err != nil {
		return nil, err
	}
	return providers.WithLogins(s.Providers, keyring.LoginsIn(home))
}
