package watchcmd

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/watch/gmail"
)

func authGmailCommand(a *app.App) *cobra.Command {
	var options gmail.AuthOptions
	cmd := &cobra.Command{
		Use:   "gmail --client FILE",
		Short: "Let Belay read a Gmail mailbox, and save the token",
		Long: `Let Belay read a Gmail mailbox, and save the token where only you can read it.

It needs an OAuth client of your own. In Google Cloud's console, enable the Gmail
API, create a client of the type "Desktop app", and download its JSON.

A watch that names the token file uses the new token from its next poll.`,
		Args: usage.Takes(""),
		RunE: func(cmd *cobra.Command, _ []string) error {
			asked := false
			options.Visit = func(url string) {
				asked = true
				a.Screen.Print("Open this page in a browser on this machine, and allow access:\n\n" + terminal.Clean(url) + "\n")
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), app.ConsentTimeout)
			defer cancel()
			mailbox, err := gmail.Authorize(ctx, options)
			if err != nil && !asked {
				return exit.Usage(err)
			} else if err != nil {
				return err
			}
			path, err := filepath.Abs(options.TokenFile)
			if err != nil {
				return err
			}
			a.Screen.Note("Saved the token. In a watch file, write:")
			_, err = fmt.Fprintf(a.Stdout, "source: {type: gmail, mailbox: %+q, token_file: %+q}\n", mailbox, path)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&options.ClientFile, "client", "", "the `FILE` with the OAuth client's JSON")
	flags.StringVar(&options.TokenFile, "token-file", "token.json", "the `FILE` to save the token in")
	flags.BoolVar(&options.Send, "send", false, "also allow sending digests from the mailbox")
	flags.IntVar(&options.Port, "port", 0, "take the browser's answer on this loopback `PORT`, such as one forwarded by ssh")
	_ = cmd.MarkFlagRequired("client") // The flag exists.
	return cmd
}
