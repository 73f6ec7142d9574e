package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/model"
)

const startPatience = time.Minute

func (a *app) runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [flags] TASK",
		Short: "Give an agent a task, and follow its work",
		Long: `Give an agent a task, and follow its work. TASK may be - for standard input.

The answer goes to standard output and progress to standard error. Ctrl-C cancels
the run; closing the terminal leaves it going.

Exit status: 0 completed, 1 failed, 2 bad usage or input, 3 stopped, 130 cancelled.`,
		Example: `  belay run "make the failing test pass"
  belay run --approve edits --verify "go test ./..." "fix the date parser"
  git diff | belay run --harness research -`,
		Args: takes("TASK"),
	}
	flags := addRunFlags(cmd)
	resume := addContinueFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		task, err := a.readTask(args[0])
		if err != nil {
			return err
		}
		files, err := readAttachments(flags.attachments)
		if err != nil {
			return err
		}
		if *resume {
			if _, err := a.resume(ctx, flags); err != nil {
				return err
			}
		}
		request, err := a.prepare(ctx, flags)
		if err != nil {
			return err
		}
		request.Input = task
		run, err := a.start(ctx, request, files)
		if err != nil {
			return err
		}
		return a.started(ctx, run, flags)
	}
	return cmd
}

// prepare settles the request for a new agent run, less its input, and says what
// the user should know before it starts.
func (a *app) prepare(ctx context.Context, flags *runFlags) (belay.Request, error) {
	if err := a.offerWorkspaceMCP(ctx, flags); err != nil {
		return belay.Request{}, err
	}
	request, err := a.request(flags)
	if err != nil || !onOwnWorker(request) {
		return request, err
	}
	def, err := harnessOf(request)
	if err != nil {
		return request, err
	}
	if err := a.chooseModel(ctx, &request); err != nil {
		return request, err
	}
	set, err := a.providers()
	if err != nil {
		return request, err
	}
	if err := checkModel(ctx, set, request.Model); err != nil {
		return request, usageError{err}
	}
	a.noteSandbox(request, def)
	return request, nil
}

// noteSandbox has the run's start say how commands are confined, if it can run any.
func (a *app) noteSandbox(request belay.Request, def harness.Definition) {
	if summary, err := def.Describe(); err == nil && slices.Contains(summary.Tools, "shell") {
		a.sandboxLine = describeSandbox(request, sandbox.Probe)
	}
}

// describeSandbox says in one line how a request's commands are confined.
func describeSandbox(r belay.Request, probe func() sandbox.Report) string {
	if r.Sandbox == harness.SandboxOff {
		return "sandbox: off, so commands can do all that you can"
	}
	if r.AllowNetwork {
		return probe().String() + "; this run is granted the network"
	}
	return probe().String()
}

func (a *app) start(ctx context.Context, request belay.Request, files []attachment) (*belay.Run, error) {
	client, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := attach(ctx, client, &request, files); err != nil {
		return nil, err
	}
	if request.ID != "" {
		if _, err := client.Run(ctx, request.ID); err == nil {
			a.screen.note("Run %s exists already, so nothing new starts: it keeps its own task and settings.", request.ID)
		}
	}
	// A Ctrl-C here must not leave a run that was started and that nobody knows of.
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), startPatience)
	defer cancel()
	return client.Start(starting, request)
}

func (a *app) readTask(arg string) (string, error) {
	task, err := a.readText(arg)
	if err != nil {
		return "", err
	}
	if err := harness.ValidateInput(model.Part{Type: model.TextPart, Text: task}); err != nil {
		return "", usage("the task: %w", err)
	}
	return task, nil
}

// started does with a new run what the flags ask: it prints its ID, or follows it.
func (a *app) started(ctx context.Context, run *belay.Run, flags *runFlags) error {
	a.saySandbox()
	if flags.detach {
		_, err := fmt.Fprintln(a.stdout, run.ID())
		return err
	}
	return a.follow(ctx, run, followOptions{json: flags.json})
}

func (a *app) saySandbox() {
	if a.sandboxLine != "" {
		a.screen.note("%s", a.sandboxLine)
	}
}
