package cli

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/runid"
)

// addConversation makes the root command, given no other, a conversation.
func (a *app) addConversation(root *cobra.Command) {
	flags := addRunFlags(root)
	resume := addContinueFlag(root)
	onlyForRuns := []string{"id", "detach", "json"}
	for _, name := range onlyForRuns {
		root.Flags().Lookup(name).Hidden = true
	}
	root.RunE = func(cmd *cobra.Command, _ []string) error {
		for _, name := range onlyForRuns {
			if flags.changed(name) {
				return usage(`--%s is for "belay run", and not for a conversation`, name)
			}
		}
		switch {
		case isTerminal(a.stdin) && isTerminal(a.screen.out):
			return a.converse(cmd.Context(), flags, *resume)
		case cmd.Flags().NFlag() == 0:
			return cmd.Help()
		}
		return errNoKeyboard
	}
}

var errNoKeyboard = usage(`a conversation needs a terminal: use "belay run TASK"`)

func addContinueFlag(cmd *cobra.Command) *bool {
	resume := cmd.Flags().BoolP("continue", "c", false, "go on with this workspace's last session, and its settings")
	cmd.MarkFlagsMutuallyExclusive("continue", "session")
	return resume
}

// lastRunHere returns the user's newest run in a workspace.
func (a *app) lastRunHere(ctx context.Context, workspace string) (last belay.Summary, err error) {
	client, err := a.open(ctx)
	if err != nil {
		return last, err
	}
	if workspace, err = filepath.Abs(workspace); err != nil {
		return last, err
	}
	for run, err := range client.As(cmp.Or(a.tenant, defaultName), cmp.Or(a.user, defaultName)).List(ctx, belay.ListOptions{Workspace: workspace}) {
		return run, err
	}
	return last, usage("there is no session to continue in %s: leave out --continue to start one", workspace)
}

// resume has the flags go on with the workspace's last session, and returns its last run.
func (a *app) resume(ctx context.Context, flags *runFlags) (belay.Summary, error) {
	last, err := a.lastRunHere(ctx, cmp.Or(flags.given.Workspace, "."))
	if err != nil {
		return last, err
	}
	run, err := a.find(ctx, last.ID)
	if err != nil {
		return last, err
	}
	kept, err := run.Settings(ctx)
	if err != nil {
		return last, err
	}
	flags.given.Session, flags.kept = last.Session, &kept
	if !flags.changed("approve") && (kept.Approve == approvals.AllowEdits || kept.Approve == approvals.AllowAll) {
		a.screen.note("Going on with this session's --approve %s.", kept.Approve)
	}
	return last, nil
}

// converse makes each thing that the user says a run, all in one session.
func (a *app) converse(ctx context.Context, flags *runFlags, resume bool) error {
	files, err := readAttachments(flags.attachments)
	if err != nil {
		return err
	}
	var last belay.Summary
	if resume {
		if last, err = a.resume(ctx, flags); err != nil {
			return err
		}
	}
	request, err := a.prepare(ctx, flags)
	if err != nil {
		return err
	}
	request.Session = cmp.Or(request.Session, runid.New())
	if _, err := a.reach(ctx); err != nil {
		return err
	}
	workspace, _ := filepath.Abs(request.Workspace) // It is only shown.
	a.screen.note("%s", joinParts("session "+request.Session, modelLabel(request.Model), workspace))
	a.saySandbox()

	defer a.listen()()
	if a.keyboard == nil {
		return errNoKeyboard
	}
	var said string
	if resume {
		said, err = a.recall(ctx, last)
	}
	for err == nil {
		if said == "" {
			if said, err = a.awaitMessage(ctx); err != nil {
				break
			}
		}
		a.screen.print(append([]string{""}, a.screen.echo(said)...)...)
		request.Input = said
		run, refused := a.start(ctx, request, files)
		if said = ""; refused != nil {
			a.screen.warn("%v (the up arrow brings your message back)", refused)
			continue
		}
		files = nil
		said, err = a.turn(ctx, run)
	}
	return err
}

// recall shows where a session left off, and follows its run if that is still going.
func (a *app) recall(ctx context.Context, last belay.Summary) (next string, err error) {
	run, err := a.find(ctx, last.ID)
	if err != nil {
		return "", err
	}
	info, err := run.Info(ctx)
	if err != nil {
		return "", err
	}
	a.screen.note("The last message was %s:", ago(last.CreatedAt, time.Now()))
	a.screen.print(a.screen.echo(last.Title)...)
	if info.Result == nil {
		return a.turn(ctx, run)
	}
	return "", a.printAnswer(*info.Result)
}

// turn follows one run of a conversation, however that ends. It returns what the
// user typed too late for it.
func (a *app) turn(ctx context.Context, run *belay.Run) (next string, err error) {
	f := a.newFollower(run, followOptions{leavable: true, conversation: true})
	if err := f.watch(ctx); err != nil {
		return "", err
	}
	if err := f.conclude(ctx); err != nil && !errors.As(err, new(exitStatus)) {
		return "", err
	}
	return strings.Join(f.undelivered, "\n"), nil
}

// awaitMessage returns the next thing that the user says, or errLeft.
func (a *app) awaitMessage(ctx context.Context) (string, error) {
	interrupts, restore := a.signals.divert()
	defer restore()
	defer a.screen.setLive(nil)
	hint := func(text string) {
		if a.screen.terminal == nil {
			a.screen.print(text)
		}
		a.screen.setLive([]string{"", a.screen.paint(dim, text)})
	}
	hint("Type a task, or Ctrl-D to leave.")
	for warned := false; ; {
		select {
		case typed, open := <-a.keyboard.entries:
			if !open || typed.end || typed.text == "/exit" || typed.text == "/quit" {
				return "", errLeft
			}
			if typed.text != "" {
				return typed.text, nil
			}
		case <-interrupts:
			if warned {
				return "", errLeft
			}
			warned = true
			hint("Press Ctrl-C again, or Ctrl-D, to leave.")
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}
