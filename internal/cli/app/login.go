package app

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/internal/text/keyword"
)

// LogIn asks for a provider's key, and saves it.
func (a *App) LogIn(ctx context.Context, name string) error {
	if !UsesLocalHost() {
		return exit.Usagef("BELAY_DATABASE_URL is set, so runs go to a cluster, whose workers read keys from their own environment: set the key there")
	}
	row, logins, err := a.findLogin(name)
	if err != nil {
		return err
	}
	if err := keyring.CheckLogin(row); err != nil {
		return exit.Usage(err)
	}
	key, err := a.ReadSecret(ctx, fmt.Sprintf("API key for %s: ", row.Title))
	if err != nil {
		return err
	}
	if err := checkKey(key, row); err != nil {
		return exit.Usagef("nothing was saved, because %w", err)
	}
	path, err := logins.Save(row, key)
	if err != nil {
		return fmt.Errorf("save the key: %w", err)
	}
	a.Screen.Note("Saved the key for %s in %s.", row.Title, path)
	if exported := strings.TrimSpace(os.Getenv(row.KeyVariable)); exported != "" && exported != key {
		a.Screen.Warn("%s holds another key, which new runs from this shell will use: unset it to use the saved one", row.KeyVariable)
	}
	return nil
}

// checkKey reports input that cannot be a key. It never quotes the input.
func checkKey(key string, row registry.Row) error {
	const maxKeyBytes = 16 << 10
	switch {
	case key == "":
		return errors.New("the key is empty")
	case len(key) > maxKeyBytes || !transport.Printable(key) || strings.ContainsAny(key, ` "'`) || strings.HasPrefix(key, row.KeyVariable+"="):
		return errors.New("the input is not a key alone: give it on one line, with no variable's name, quotes or spaces")
	}
	return nil
}

// LogOut deletes a provider's saved key.
func (a *App) LogOut(name string) error {
	row, logins, err := a.findLogin(name)
	if err != nil {
		return err
	}
	switch err := logins.Delete(row); {
	case errors.Is(err, fs.ErrNotExist):
		a.Screen.Note("No key is saved for %s.", row.Title)
	case err != nil:
		return err
	default:
		a.Screen.Note("Deleted the saved key for %s.", row.Title)
	}
	if os.Getenv(row.KeyVariable) != "" {
		a.Screen.Note("%s is still set in this shell.", row.KeyVariable)
	}
	return nil
}

// findLogin returns the provider that has a name, and the place for its key.
func (a *App) findLogin(name string) (row registry.Row, logins keyring.Logins, err error) {
	set, err := a.Providers()
	if err != nil {
		return row, "", err
	}
	provider, err := set.Get(keyword.Fold(name))
	if err != nil {
		// The name is not repeated, because it may be a key that was pasted by mistake.
		rows := slices.DeleteFunc(set.Rows(), func(row registry.Row) bool { return keyring.CheckLogin(row) != nil })
		return row, "", exit.Usagef(`that is not a provider: name one of %s, or an MCP server as in mcp:linear`, strings.Join(registry.Names(rows), ", "))
	}
	home, err := localhost.Home()
	return provider.Row, keyring.LoginsIn(home), err
}
