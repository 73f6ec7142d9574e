package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

func init() { register(groupRun, (*app).runCommand) }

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
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		request, err := a.request(flags)
		if err != nil {
			return err
		}
		if request.Input, err = a.readTask(args[0]); err != nil {
			return err
		}
		if err := a.chooseModel(ctx, &request); err != nil {
			return err
		}
		client, err := a.connect(ctx)
		if err != nil {
			return err
		}
		run, err := client.Start(ctx, request)
		if err != nil {
			return err
		}
		return a.started(ctx, run, flags)
	}
	return cmd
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
	if flags.detach {
		_, err := fmt.Fprintln(a.stdout, run.ID())
		return err
	}
	return a.follow(ctx, run, followOptions{json: flags.json})
}
