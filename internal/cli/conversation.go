package cli

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/follow"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/runid"
)

// addConversation makes belay open a conversation when it is given no subcommand.
func addConversation(a *app.App, root *cobra.Command) {
	flags := addRunFlags(root)
	resume := addContinueFlag(root)
	onlyForRuns := []string{"id", "detach", "json"}
	for _, name := range onlyForRuns {
		root.Flags().Lookup(name).Hidden = true
	}
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range onlyForRuns {
			if flags.Changed(name) {
				return exit.Usagef(`--%s is for "belay run", and not for a conversation`, name)
			}
		}
		switch {
		case a.Interactive():
			return converse(cmd.Context(), a, flags, *resume)
		case cmd.Flags().NFlag() == 0:
			return cmd.Help()
		}
		return errNoKeyboard
	}
}

var errNoKeyboard = exit.Usagef(`a conversation needs a terminal: use "belay run TASK"`)

// converse runs a conversation. Each message of the user starts a run, and all the runs
// share one session.
func converse(ctx context.Context, a *app.App, flags *launch.Options, resume bool) error {
	files, err := launch.ReadAttachments(flags.Attachments)
	if err != nil {
		return err
	}
	var last belay.Summary
	if resume {
		if last, err = launch.Resume(ctx, a, flags); err != nil {
			return err
		}
	}
	request, err := launch.Prepare(ctx, a, flags)
	if err != nil {
		return err
	}
	request.Session = cmp.Or(request.Session, runid.New())
	if _, err := a.ConnectToExisting(ctx); err != nil {
		return err
	}
	workspace, _ := filepath.Abs(request.Workspace) // It is only shown.
	a.Screen.Note("%s", terminal.JoinParts("session "+request.Session, providers.Label(request.Model), workspace))
	printSandboxNote(a, flags)

	defer a.Listen()()
	if a.Keyboard == nil {
		return errNoKeyboard
	}
	var message string
	if resume {
		message, err = showLastRun(ctx, a, last)
	}
	for err == nil {
		if message == "" {
			if message, err = awaitMessage(ctx, a); err != nil {
				break
			}
		}
		a.Screen.Print(append([]string{""}, a.Screen.Echo(message)...)...)
		request.Input = message
		run, refused := launch.Start(ctx, a, request, files)
		message = ""
		if refused != nil {
			a.Screen.Warn("%v (the up arrow brings your message back)", refused)
			continue
		}
		files = nil
		message, err = follow.Turn(ctx, a, run)
	}
	return err
}

// showLastRun shows the last message of a session and its answer. If that run is still
// going, it follows the run.
func showLastRun(ctx context.Context, a *app.App, last belay.Summary) (next string, err error) {
	run, err := a.FindRun(ctx, last.ID)
	if err != nil {
		return "", err
	}
	info, err := run.Info(ctx)
	if err != nil {
		return "", err
	}
	a.Screen.Note("The last message was %s:", terminal.Ago(last.CreatedAt, time.Now()))
	a.Screen.Print(a.Screen.Echo(last.Title)...)
	if info.Result == nil {
		return follow.Turn(ctx, a, run)
	}
	return "", follow.PrintAnswer(a, *info.Result)
}

// awaitMessage returns the next message that the user types. It returns [exit.OK] if the
// user leaves.
func awaitMessage(ctx context.Context, a *app.App) (string, error) {
	interrupts, restore := a.Signals.Divert()
	defer restore()
	defer a.Screen.SetLive(nil)
	hint := func(text string) {
		if !a.Screen.CanRedraw() {
			a.Screen.Print(text)
		}
		a.Screen.SetLive([]string{"", a.Screen.Paint(terminal.Dim, text)})
	}
	hint("Type a task, or Ctrl-D to leave.")
	for warned := false; ; {
		select {
		case typed, open := <-a.Keyboard.Entries:
			if !open || typed.EOF || typed.Text == "/exit" || typed.Text == "/quit" {
				return "", exit.OK
			}
			if typed.Text != "" {
				return typed.Text, nil
			}
		case <-interrupts:
			if warned {
				return "", exit.OK
			}
			warned = true
			hint("Press Ctrl-C again, or Ctrl-D, to leave.")
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}
