package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

const inheritance = `The new run has a fresh budget. It keeps the model, workspace and other settings of
the old run, except those that you override with flags.`

func (a *app) forkCommand() *cobra.Command {
	var at int64
	cmd := &cobra.Command{
		Use:   "fork RUN --at SEQ [TASK]",
		Short: "Start a new run from an earlier point of another",
		Long: `Start a new run from the last round that was complete at event SEQ, which
"belay trace" and "belay attach --json" show. Files are not rewound.

` + inheritance,
		Example: `  belay fork k3v7q2xw5mda --at 12 --model ollama/qwen3 "try it without a regexp"`,
		Args:    takes("RUN [TASK]"),
	}
	cmd.Flags().Int64Var(&at, "at", 0, "the `SEQ` of the event to branch at")
	_ = cmd.MarkFlagRequired("at") // It exists.
	flags := addRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.branch(cmd.Context(), args, flags, func(from *belay.Run, request belay.Request) (*belay.Run, error) {
			run, err := from.Fork(cmd.Context(), at, request)
			if err == nil {
				a.screen.note("Forked the conversation of %s at event %d. Files are not rewound: they stay as they are now.", from.ID(), at)
			}
			return run, err
		})
	}
	return cmd
}

func (a *app) continueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "continue RUN [TASK]",
		Short: "Go on with a run that has stopped or failed",
		Long:  "Go on from the end of a run, such as one that its budget stopped.\n\n" + inheritance,
		Args:  takes("RUN [TASK]"),
	}
	flags := addRunFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return a.branch(cmd.Context(), args, flags, func(from *belay.Run, request belay.Request) (*belay.Run, error) {
			return from.Continue(cmd.Context(), request)
		})
	}
	return cmd
}

// branch starts a run from the run that args names. It takes only the prices from
// the settings file, because other defaults would override the old run's settings.
func (a *app) branch(ctx context.Context, args []string, flags *runFlags, start func(*belay.Run, belay.Request) (*belay.Run, error)) error {
	request, err := flags.explicit()
	if err != nil {
		return err
	}
	settings, err := a.settings()
	if err != nil {
		return err
	}
	request.Prices = settings.Prices
	if len(args) > 1 {
		if request.Input, err = a.readTask(args[1]); err != nil {
			return err
		}
	}
	files, err := readAttachments(flags.attachments)
	if err != nil {
		return err
	}
	from, err := a.find(ctx, args[0])
	if err != nil {
		return err
	}
	info, err := from.Info(ctx)
	if err != nil {
		return err
	}
	earlier, err := from.Settings(ctx)
	if err != nil {
		return err
	}
	if err := a.addMCPServers(&request, &flags.mcp, &earlier); err != nil {
		return err
	}
	client, err := a.connect(ctx)
	if err != nil {
		return err
	}
	if err := attach(ctx, client.As(info.Tenant, info.User), &request, files); err != nil {
		return err
	}
	run, err := start(from, request)
	if err != nil {
		return err
	}
	// The run has started, so an error here must not stop the command from reporting it.
	if settled, err := run.Settings(ctx); err == nil && onOwnWorker(settled) {
		if def, err := harnessOf(settled); err == nil {
			a.noteSandbox(settled, def)
		}
	}
	return a.started(ctx, run, flags)
}
