// Package cli defines the commands and flags of belay. It does not link the Temporal
// server: the program that calls [Main] passes in the function that runs a local host.
//
// The commands use these packages, each of which imports only those listed before it:
//
//	exit      exit statuses, and the errors that mean bad usage
//	usage     checking a command's arguments
//	terminal  the screen, the keyboard, signals, and making text safe to print
//	settings  the settings file, and how flags override it
//	app       one invocation: its terminal, its settings, the store and the local host
//	launch    turning flags into a request, and starting the run
//	report    the words for a run's requests, changes and ending
//	doctor    the checks of "belay doctor"
//	hostweb   the API and the console, as the local host serves them
//
// Package conversation holds the slash commands and a session's state. Three front ends use it,
// and show runs as package runview folds them:
//
//	tui       on a terminal
//	follow    as plain lines, for pipes and dumb terminals
//	acp       in an editor
//
// A large group of commands has a package of its own, such as watchcmd.
//
// To add a command:
//
//  1. In a new file, write a function that takes an [app.App] and returns a cobra
//     command. attach.go is a short example.
//  2. List the function in rootCommand.
//
// A command writes its answer to a.Stdout, and everything else to a.Screen. Text from
// a model, a tool or a user must first pass through [terminal.Clean].
//
// To add a flag to a run:
//
//  1. Add a field with the same name to belay.Request and to store.Settings.
//  2. In addRunFlags, in flags.go, bind the flag to that field. Every command that calls
//     addRunFlags then has the flag, and forks and continued runs keep its value.
//  3. If the settings file should give a default, add the field to settings.File too.
package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"

	"github.com/spf13/cobra"

	"github.com/belay/belay/internal/buildinfo"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/filecmd"
	"github.com/belay/belay/internal/cli/schedulecmd"
	"github.com/belay/belay/internal/cli/servicecmd"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/cli/usage"
	"github.com/belay/belay/internal/cli/watchcmd"
	"github.com/belay/belay/internal/suspend"
)

// Main runs the command line of this process and returns its exit status.
func Main(serve ServeFunc) int {
	a := &app.App{Terminal: terminal.New(os.Stdin, os.Stdout, os.Stderr), Program: programName()}
	suspend.Handle()
	ctx, stop := a.Signals.Watch(context.Background())
	defer stop()
	return execute(ctx, a, serve, os.Args[1:])
}

// execute runs one command line, prints any error as a single line, and returns the exit
// status.
func execute(ctx context.Context, a *app.App, serve ServeFunc, args []string) int {
	root := rootCommand(a, serve)
	root.SetArgs(args)

	// Any error that comes before the command starts to run is bad usage.
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := usage.CheckFlags(cmd)
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	a.Close()
	a.WarnIfDiskIsFull(err)
	if err == nil {
		return 0
	}
	if !parsed {
		err = exit.Usagef(`%w (see "%s --help")`, err, cmd.CommandPath())
	}
	if ctx.Err() != nil && !errors.As(err, new(exit.Status)) {
		err = context.Cause(ctx)
	}
	if status, ok := errors.AsType[exit.Status](err); ok {
		return int(status)
	}
	a.Screen.Print("belay: " + terminal.OneLine(err.Error()))
	return int(exit.ForError(err))
}

func rootCommand(a *app.App, serve ServeFunc) *cobra.Command {
	root := &cobra.Command{
		Use:   "belay",
		Short: "Run AI agents that survive any crash",
		Long: `Belay runs AI agents that survive any crash, never repeat an effect, and stay
within their grants and budget.

With no command, on a terminal, it opens a conversation with an agent.`,
		Example: `  belay run "make the failing test pass"
  belay --continue`,
		Args:          usage.KnownCommand,
		Version:       buildinfo.Version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.Stdin)
	root.SetOut(a.Stdout)
	root.SetErr(a.Screen)
	addConversation(a, root)
	root.PersistentFlags().StringVar(&a.Tenant, "tenant", "", "act for the tenant with this `ID`")
	root.PersistentFlags().StringVar(&a.User, "user", "", "act as the user with this `ID`")
	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
		}
		root.AddCommand(commands...)
	}
	group("run", "Start and follow runs:", runCommand(a), attachCommand(a), forkCommand(a), continueCommand(a), graphCommand(a),
		schedulecmd.Command(a), acpCommand(a))
	group("answer", "Talk to a run:", inboxCommand(a), consoleCommand(a), approveCommand(a), denyCommand(a), resolveCommand(a), replyCommand(a),
		steerCommand(a), followUpCommand(a), resumeCommand(a), cancelCommand(a))
	group("inspect", "Look at runs:", listCommand(a), sessionsCommand(a), showCommand(a), traceCommand(a), decisionsCommand(a), usageCommand(a))
	group("files", "Review and undo changes:", filecmd.Commands(a)...)
	group("build", "Build agents:", modelsCommand(a), harnessCommand(a), evalCommand(a), watchcmd.Command(a))
	group("account", "Log in to services:", loginCommand(a), logoutCommand(a))
	group("host", "The local host:", serveCommand(a, serve), stopCommand(a), statusCommand(a), envCommand(a), uiCommand(a),
		servicecmd.Command(a), doctorCommand(a), gcCommand(a))
	root.AddCommand(versionCommand(a))
	root.InitDefaultCompletionCmd()
	// By default, a misspelt shell would get the help in place of a script, and the status 0.
	completion, _, _ := root.Find([]string{"completion"})
	completion.Args, completion.RunE = usage.KnownCommand, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	return root
}

// programName returns "belay" if PATH finds this program by that name. Otherwise it
// returns the name as the user typed it.
func programName() string {
	if path, err := exec.LookPath("belay"); err == nil {
		found, _ := os.Stat(path)
		if typed, _ := os.Stat(os.Args[0]); os.SameFile(found, typed) {
			return "belay"
		}
	}
	return os.Args[0]
}
