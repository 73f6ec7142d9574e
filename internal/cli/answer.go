package cli

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/text/keyword"
)

// sendInput sends an input to a run, and prints done once the run has accepted it.
func sendInput(ctx context.Context, a *app.App, id, done string, send func(context.Context, *belay.Run) error) error {
	run, err := a.FindLiveRun(ctx, id)
	if err != nil {
		return err
	}
	defer a.KeepHostUp(ctx)()
	if err := send(ctx, run); err != nil {
		return err
	}
	a.Screen.Print(done)
	return nil
}

// optional returns a positional argument, or "" if it was left out.
func optional(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}

func approveCommand(a *app.App) *cobra.Command {
	var (
		reason, arguments string
		forSession        bool
	)
	cmd := &cobra.Command{
		Use:   "approve RUN [REQUEST]",
		Short: "Let a call run",
		Long:  `Let a call run. REQUEST may be left out if only one is pending; "belay show" lists them.`,
		Args:  usage.Takes("RUN [REQUEST]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			options, done := []belay.ApproveOption{belay.WithReason(reason)}, "Approved."
			if forSession {
				options = append(options, belay.ForSession())
			}
			if cmd.Flags().Changed("arguments") {
				edited, err := a.ReadText(arguments)
				if err != nil {
					return err
				}
				if json.Unmarshal([]byte(edited), new(struct{})) != nil || !strings.HasPrefix(strings.TrimSpace(edited), "{") {
					return exit.Usagef(`--arguments must be a JSON object with all the call's arguments: "belay show --json" gives those that it has now`)
				}
				options, done = append(options, belay.WithArguments(json.RawMessage(edited))), "Approved with your arguments. The policy judges them again."
			}
			return sendInput(cmd.Context(), a, args[0], done, func(ctx context.Context, run *belay.Run) error {
				return run.Approve(ctx, optional(args, 1), options...)
			})
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "record this `TEXT` with the decision")
	cmd.Flags().BoolVar(&forSession, "for-session", false, "also allow the session's later calls of the same scope")
	cmd.Flags().StringVar(&arguments, "arguments", "", "run the call with this `JSON` in place of its arguments; - reads standard input")
	cmd.MarkFlagsMutuallyExclusive("for-session", "arguments")
	return cmd
}

func denyCommand(a *app.App) *cobra.Command {
	var (
		reason string
		stop   bool
	)
	cmd := &cobra.Command{
		Use:   "deny RUN [REQUEST]",
		Short: "Keep a call from running",
		Long:  "Keep a call from running. The agent hears the reason, and goes on.",
		Args:  usage.Takes("RUN [REQUEST]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			var options []belay.DenyOption
			if stop {
				options = append(options, belay.Final())
			}
			return sendInput(cmd.Context(), a, args[0], "Denied.", func(ctx context.Context, run *belay.Run) error {
				return run.Deny(ctx, optional(args, 1), reason, options...)
			})
		},
	}
	cmd.Flags().StringVar(&reason, "reason", "", "tell the agent this `TEXT`")
	cmd.Flags().BoolVar(&stop, "stop", false, "also stop the run")
	return cmd
}

func resolveCommand(a *app.App) *cobra.Command {
	var as, reason string
	cmd := &cobra.Command{
		Use:   "resolve RUN [EFFECT] --as happened|retry|skip",
		Short: "Say what became of a call whose outcome is unknown",
		Long: `Say what became of a call whose outcome a crash left unknown:

  happened  go on as if it succeeded
  retry     it did not happen, so run it
  skip      go on without it

If the run is a graph, a plan or a team that has ended, the decision applies when
you continue it.`,
		Args: usage.Takes("RUN [EFFECT]"),
		RunE: func(cmd *cobra.Command, args []string) error {
			resolution := keyword.Fold(harness.Resolution(as))
			if resolution.Validate() != nil {
				return exit.Usagef("--as must be happened, retry or skip")
			}
			var before belay.Info
			err := sendInput(cmd.Context(), a, args[0], "Resolved.", func(ctx context.Context, run *belay.Run) (err error) {
				if before, err = run.Info(ctx); err != nil {
					return err
				}
				return run.Resolve(ctx, optional(args, 1), resolution, belay.WithReason(reason))
			})
			if err == nil && len(before.Unresolved) == 1 {
				a.Screen.Print("To go on: " + a.ShellCommand("continue", before.ID))
			}
			return err
		},
	}
	cmd.Flags().StringVar(&as, "as", "", "the `OUTCOME`: happened, retry or skip")
	cmd.Flags().StringVar(&reason, "reason", "", "record this `TEXT` with the decision")
	return cmd
}

func replyCommand(a *app.App) *cobra.Command {
	var request string
	cmd := &cobra.Command{
		Use:   "reply RUN TEXT",
		Short: "Answer a question that a run has asked",
		Args:  usage.Takes("RUN TEXT"),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := a.ReadText(args[1])
			if err != nil {
				return err
			}
			return sendInput(cmd.Context(), a, args[0], "Replied.", func(ctx context.Context, run *belay.Run) error {
				return run.Reply(ctx, request, text)
			})
		},
	}
	cmd.Flags().StringVar(&request, "request", "", "the question's `ID`, if several are pending")
	return cmd
}

func steerCommand(a *app.App) *cobra.Command {
	return messageCommand(a, "steer", "Send a message that the agent reads before its next step", (*belay.Run).Steer)
}

func followUpCommand(a *app.App) *cobra.Command {
	return messageCommand(a, "follow-up", "Send a message that the agent takes up after its current answer", (*belay.Run).FollowUp)
}

func messageCommand(a *app.App, name, short string, send func(*belay.Run, context.Context, string, ...belay.MessageOption) error) *cobra.Command {
	var paths []string
	cmd := &cobra.Command{
		Use:   name + " RUN TEXT",
		Short: short,
		Long:  short + ". TEXT may be - for standard input.",
		Args:  usage.Takes("RUN TEXT"),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := a.ReadText(args[1])
			if err != nil {
				return err
			}
			files, err := launch.ReadAttachments(paths)
			if err != nil {
				return err
			}
			return sendInput(cmd.Context(), a, args[0], "Sent.", func(ctx context.Context, run *belay.Run) error {
				info, err := run.Info(ctx)
				if err != nil {
					return err
				}
				client, err := a.OpenStore(ctx)
				if err != nil {
					return err
				}
				parts, err := launch.Upload(ctx, client.As(info.Tenant, info.User), info.Session, files)
				if err != nil {
					return err
				}
				return send(run, ctx, text, belay.WithAttachments(parts...))
			})
		},
	}
	cmd.Flags().StringArrayVar(&paths, "attach", nil, "send this image or other `FILE` too; may be repeated")
	return cmd
}

func cancelCommand(a *app.App) *cobra.Command {
	return &cobra.Command{
		Use:   "cancel RUN",
		Short: "Cancel a run and its children",
		Long:  "Cancel a run and its children, and wait until they have ended. Nothing is undone.",
		Args:  usage.Takes("RUN"),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			run, err := a.FindLiveRun(ctx, args[0])
			if err != nil {
				return err
			}
			defer a.KeepHostUp(ctx)()
			if err := run.Cancel(ctx); err != nil {
				return err
			}
			ending, stop := context.WithTimeout(ctx, app.CancelTimeout)
			defer stop()
			switch result, err := run.Result(ending); {
			case err != nil && ending.Err() != nil:
				a.Screen.Print("The run has been asked to stop, and will once a worker gets to it.")
			case err != nil:
				return err
			case result.Status == harness.Cancelled:
				a.Screen.Print("Cancelled.")
			default:
				a.Screen.Print("The run had already ended: " + string(result.Status) + ".")
			}
			return nil
		},
	}
}
