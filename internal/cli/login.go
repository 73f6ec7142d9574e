package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/settings"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/providers/transport"
)

func loginCommand(a *app.App) *cobra.Command {
	var f loginFlags
	cmd := &cobra.Command{
		Use:   "login PROVIDER|mcp:ID",
		Short: "Save a provider's API key, or log in to an MCP server",
		Long: `Save a model provider's API key, or log in to a remote MCP server. The key or the
tokens go in a file that only you can read, and that agents cannot. Your paused runs
then try again.

For a provider, type or paste the key, which is not shown, or pipe it in.

For mcp:ID, Belay prints a link to open in a browser. It looks for the server in the
run, harness or files that the flags name. With no flag, it looks in the workspace's
.mcp.json, or else in the workspace's last run.`,
		Example: `  belay login anthropic
  pass show openai | belay login openai
  belay login mcp:linear
  belay login mcp:orders --harness support.yaml --user ada`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 1 { // The usual error would repeat the argument.
				return errors.New("give only the provider's name: Belay asks for the key, which keeps it out of your shell's history")
			}
			return usage.Takes("PROVIDER")(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			id, isMCP, err := mcpServerID(args[0])
			switch {
			case err != nil:
			case isMCP:
				err = logInToMCP(cmd.Context(), a, id, &f)
			case f.run != "" || f.harness != "" || f.workspace != "" || f.port != 0 || len(f.mcp.Paths) > 0:
				err = exit.Usagef(`these flags are for an MCP server: write "mcp:" before its ID, as in mcp:linear`)
			default:
				err = logInToProvider(cmd.Context(), a, args[0])
			}
			if err != nil {
				return err
			}
			if err := a.ResumePaused(cmd.Context()); err != nil {
				a.Screen.Warn("paused runs will try again by themselves, but not at once: %v", err)
			}
			return nil
		},
	}
	addMCPLoginFlags(cmd, &f)
	return cmd
}

func logoutCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "logout PROVIDER|mcp:ID",
		Short: "Delete a provider's saved key, or your tokens for an MCP server",
		Args:  usage.Takes("PROVIDER"),
		RunE: func(cmd *cobra.Command, args []string) error {
			id, isMCP, err := mcpServerID(args[0])
			switch {
			case err != nil:
				return err
			case isMCP:
				return logOutOfMCP(cmd.Context(), a, id)
			}
			return logOutOfProvider(a, args[0])
		},
	}
}

func logInToProvider(ctx context.Context, a *app.App, name string) error {
	if !app.UsesLocalHost() {
		return exit.Usagef("BELAY_DATABASE_URL is set, so runs go to a cluster, whose workers read keys from their own environment: set the key there")
	}
	row, logins, err := findLogin(a, name)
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

func logOutOfProvider(a *app.App, name string) error {
	row, logins, err := findLogin(a, name)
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
func findLogin(a *app.App, name string) (row registry.Row, logins keyring.Logins, err error) {
	set, err := a.Providers()
	if err != nil {
		return row, "", err
	}
	provider, err := set.Get(settings.Fold(name))
	if err != nil {
		// The name is not repeated, because it may be a key that was pasted by mistake.
		rows := slices.DeleteFunc(set.Rows(), func(row registry.Row) bool { return keyring.CheckLogin(row) != nil })
		return row, "", exit.Usagef(`that is not a provider: name one of %s, or an MCP server as in mcp:linear`, strings.Join(registry.Names(rows), ", "))
	}
	home, err := localhost.Home()
	return provider.Row, keyring.LoginsIn(home), err
}
