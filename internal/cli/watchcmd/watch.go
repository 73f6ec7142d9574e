// Package watchcmd defines the subcommands of "belay watch".
package watchcmd

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/text/keyword"
	"github.com/belay/belay/presets"
	"github.com/belay/belay/watch"
)

// Command returns "belay watch" with its subcommands.
func Command(a *app.App) *cobra.Command {
	return usage.Parent("watch", "Watch a mailbox, a feed or a webhook, and send digests or start runs",
		addCommand(a), listCommand(a), showCommand(a), pollCommand(a), sendCommand(a), resolveCommand(a),
		changeCommand(a, "pause", "Stop reading and sending, and keep the cursor and unsent events", "Paused", (*belay.Watch).Pause),
		changeCommand(a, "resume", "Go on after a pause, with the mail that came meanwhile", "Resumed", (*belay.Watch).Resume),
		changeCommand(a, "delete", "End a watch and drop its unsent events; its log is kept", "Deleted", (*belay.Watch).Delete),
		usage.Parent("auth", "Get a token for a mailbox", authGmailCommand(a)),
	)
}

func addCommand(a *app.App) *cobra.Command {
	var taskQueue string
	cmd := &cobra.Command{
		Use:   "add FILE",
		Short: "Activate a watch, or update it to a higher version",
		Long: `Activate the watch in a YAML or JSON file, once its source and destination are
found to work. Mail that is already there is not announced.

A file with a higher version updates the watch. The same version repairs it.`,
		Example: `  # inbox.yaml
  id: inbox
  version: 1
  source: {type: gmail, mailbox: me@example.com, token_file: token.json}
  notify: {type: webhook, url_file: slack-url.txt}
  time_zone: Europe/Berlin
  quiet_hours: {start: "22:00", end: "07:00"}`,
		Args: usage.Takes("FILE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			d, err := belay.LoadWatch(args[0])
			if err != nil {
				return exit.Usage(err)
			}
			d.TaskQueue = taskQueue
			if err := completeWatch(cmd.Context(), a, &d); err != nil {
				return err
			}
			client, err := a.ConnectToStart(cmd.Context())
			if err != nil {
				return err
			}
			warnOfHostsVariables(a)
			w, err := client.AddWatch(cmd.Context(), d)
			if err != nil {
				return err
			}
			status, err := w.Status(cmd.Context())
			if err != nil {
				return err
			}
			a.Screen.Note("Watch %s, version %d, is %s: %s, to %s.", status.ID, status.Version, status.State, status.Source, status.Notify)
			if _, receives := d.Source.(watch.Receiver); receives {
				describeEndpoint(a, status)
			} else if status.State == watch.Active {
				a.Screen.Note("It polls every %s. To poll now: %s", d.WithDefaults().PollInterval, a.ShellCommand("watch", "poll", status.ID))
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&taskQueue, "task-queue", "", "run the watch on the workers of the queue with this `NAME`")
	return cmd
}

// describeEndpoint says where to send the requests of a watch whose source is a webhook.
func describeEndpoint(a *app.App, s watch.Status) {
	switch file, _ := a.Settings(); { // The settings have been read without an error before.
	case !app.UsesLocalHost():
		a.Screen.Note("Send its requests to the path /%s/%s of a worker's address for webhooks.", s.Tenant, s.ID)
	case file.Watches.Webhooks.Listen == "":
		a.Screen.Warn("nothing listens for its requests yet: add `watches: {webhooks: {listen: 127.0.0.1:8087}}` to config.yaml, and add the watch again")
	default:
		a.Screen.Note("Send its requests to http://%s/%s/%s", file.Watches.Webhooks.Listen, s.Tenant, s.ID)
	}
}

// completeWatch fills in a watch's task queue, the request of its runs, and the model and prices
// of its triage, from the settings.
func completeWatch(ctx context.Context, a *app.App, d *watch.Definition) error {
	file, err := a.Settings()
	d.TaskQueue = cmp.Or(d.TaskQueue, file.TaskQueue)
	if to, isRun := d.Notify.(belay.RunDestination); isRun && err == nil {
		to.Run.TaskQueue = cmp.Or(to.Run.TaskQueue, d.TaskQueue)
		if to.Run.Workspace == "" && app.UsesLocalHost() {
			to.Run.Workspace = d.Root
		}
		to.Run, err = launch.PrepareStored(ctx, a, to.Run)
		d.Notify = to
	}
	if err != nil || d.Triage == nil {
		return err
	}
	if d.Triage.Prices == nil {
		d.Triage.Prices = file.Prices
	}
	if d.Triage.Model != "" {
		return nil
	}
	if name := d.Triage.Harness; yamlfile.IsPath(name) {
		def, err := presets.Catalog().Load(watch.Env{Root: d.Root}.Path(name))
		if err != nil {
			return exit.Usagef("triage: %w", err)
		} else if launch.NamesModel(&def) {
			return nil
		}
	}
	here, err := os.Getwd()
	d.Triage.Model, d.Triage.ContextWindow = providers.Anchor(file.Model, here), cmp.Or(d.Triage.ContextWindow, file.ContextWindow)
	return err
}

// findWatch returns a watch from the store, and starts no host.
func findWatch(ctx context.Context, a *app.App, id string) (*belay.Watch, error) {
	client, err := a.OpenStore(ctx)
	if err != nil {
		return nil, err
	}
	return client.Watch(ctx, id)
}

// findLiveWatch returns a watch, and makes sure that a host is running.
func findLiveWatch(ctx context.Context, a *app.App, id string) (*belay.Watch, error) {
	w, err := findWatch(ctx, a, id)
	if err == nil {
		_, err = a.ConnectToExisting(ctx)
	}
	return w, err
}

func changeCommand(a *app.App, name, short, done string, change func(*belay.Watch, context.Context) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " ID", Short: short, Args: usage.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := findLiveWatch(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			if err := change(w, cmd.Context()); err != nil {
				return err
			}
			a.Screen.Note("%s watch %s.", done, w.ID())
			return nil
		},
	}
}

func pollCommand(a *app.App) *cobra.Command {
	return wakeCommand(a, "poll", (*belay.Watch).Poll, "Poll now, deliver what is due, and return when that is done",
		"Quiet hours, the cooldown and the daily cap still hold.")
}

func sendCommand(a *app.App) *cobra.Command {
	return wakeCommand(a, "send", (*belay.Watch).Send, "Deliver the pending events now",
		"They pass the quiet hours, the cooldown and the daily cap.")
}

func wakeCommand(a *app.App, name string, wake func(*belay.Watch, context.Context) (watch.Report, error), short, rules string) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: name + " ID", Short: short,
		Long: short + ".\n" + rules + "\nThe exit status is 1 if reading or sending failed.",
		Args: usage.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := findLiveWatch(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			report, failure := wake(w, cmd.Context())
			if failure != nil && report == (watch.Report{}) {
				return failure
			}
			status, err := w.Status(cmd.Context())
			if err != nil {
				return err
			}
			for _, problem := range status.Problems {
				if failure == nil {
					a.Screen.Warn("%s: %s", problem.Part, problem.Message)
				}
			}
			if asJSON {
				return cmp.Or(failure, a.PrintJSON(report))
			}
			return cmp.Or(failure, a.PrintTable([][]string{{describePoll(report, status)}}))
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func resolveCommand(a *app.App) *cobra.Command {
	var as string
	cmd := &cobra.Command{
		Use:   "resolve ID --as happened|retry|skip",
		Short: "Say what became of a digest that may or may not have arrived",
		Long: `Say what became of a digest that may or may not have arrived, which releases
the newer ones.

  happened   it arrived
  retry      it did not: send it again
  skip       go on without it; its events are not announced`,
		Args: usage.Takes("ID"),
		RunE: func(cmd *cobra.Command, args []string) error {
			w, err := findLiveWatch(cmd.Context(), a, args[0])
			if err != nil {
				return err
			}
			if err := w.Resolve(cmd.Context(), keyword.Fold(harness.Resolution(as))); err != nil {
				return err
			}
			status, err := w.Status(cmd.Context())
			if err != nil {
				return err
			}
			a.Screen.Note("Resolved. %s", describePending(status))
			return nil
		},
	}
	cmd.Flags().StringVar(&as, "as", "", "the `OUTCOME`: happened, retry or skip")
	_ = cmd.MarkFlagRequired("as") // The flag exists.
	return cmd
}

// warnOfHostsVariables warns if a watch, which has the local host's environment, would use
// other addresses than this command would.
func warnOfHostsVariables(a *app.App) {
	home, err := localhost.Home()
	if err != nil || !app.UsesLocalHost() {
		return
	}
	names := append(keyring.Variables(registry.Builtin()), "GMAIL_BASE_URL")
	if differing := localhost.DifferingVariables(home, names); len(differing) > 0 {
		a.Screen.Warn("watches use the local host's %s, and this shell's differs: to use this shell's, run %q and add the watch again",
			strings.Join(differing, ", "), a.ShellCommand("stop"))
	}
}
