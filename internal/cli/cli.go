// Package cli is the belay command. It does not link the Temporal server: the
// program that calls [Main] passes in the function that serves a local host.
//
// A command lives in a file of its own, and is listed in app.root. What it
// answers goes to app.stdout, and all else through app.screen.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
)

// app is one invocation of the command.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	// screen is standard error.
	screen *screen
	serve  ServeFunc
	// program is how the user calls this command.
	program string

	tenant, user string

	// sandboxLine says how the commands of the run being started are confined.
	sandboxLine string
	// workerVariables names the environment variables that the run's MCP servers read.
	workerVariables []string

	signals signals
	// keyboard is set while what the user types is being read.
	keyboard *keyboard
	// client and config are made at first use.
	client *belay.Client
	config *settings
}

// Main runs the command line of this process and returns its exit status.
func Main(serve ServeFunc) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, screen: newScreen(os.Stderr), serve: serve, program: programName()}
	ctx, stop := a.signals.watch(context.Background())
	defer stop()
	return a.execute(ctx, os.Args[1:])
}

func (a *app) execute(ctx context.Context, args []string) int {
	root := a.root()
	root.SetArgs(args)
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.screen)

	// Whatever cobra refuses before a command runs is bad usage.
	parsed := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups())
		parsed = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if a.client != nil {
		_ = a.client.Close() // All that it wrote is committed.
	}
	if err != nil && !parsed {
		err = usage(`%w (see "%s --help")`, err, cmd.CommandPath())
	}
	if err != nil && ctx.Err() != nil && !errors.As(err, new(exitStatus)) {
		err = context.Cause(ctx)
	}
	return a.report(err)
}

func (a *app) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "belay",
		Short: "Run AI agents that survive any crash",
		Long: `Belay runs AI agents that survive any crash, never repeat an effect, and stay
within their grants and budget.

With no command, on a terminal, it opens a conversation with an agent.`,
		Example: `  belay run "make the failing test pass"
  belay --continue`,
		Args:          knownCommand,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	a.addConversation(root)
	root.PersistentFlags().StringVar(&a.tenant, "tenant", "", "act for the tenant with this `ID`")
	root.PersistentFlags().StringVar(&a.user, "user", "", "act as the user with this `ID`")
	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
		}
		root.AddCommand(commands...)
	}
	group("run", "Start and follow runs:", a.runCommand(), a.attachCommand(), a.forkCommand(), a.continueCommand(), a.graphCommand())
	group("answer", "Talk to a run:", a.approveCommand(), a.denyCommand(), a.resolveCommand(), a.replyCommand(),
		a.steerCommand(), a.followUpCommand(), a.cancelCommand())
	group("inspect", "Look at runs:", a.listCommand(), a.showCommand(), a.traceCommand())
	group("build", "Build agents:", a.modelsCommand(), a.harnessCommand(), a.evalCommand(), a.watchCommand())
	group("account", "Log in to services:", a.loginCommand(), a.logoutCommand())
	group("host", "The local host:", a.serveCommand(), a.stopCommand(), a.statusCommand(), a.envCommand(), a.uiCommand(),
		a.doctorCommand(), a.gcCommand())
	return root
}

// takes accepts the positional arguments that a command's usage line names, such
// as "RUN [REQUEST]".
func takes(names string) cobra.PositionalArgs {
	all := strings.Fields(names)
	required := len(all) - strings.Count(names, "[")
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < required:
			return fmt.Errorf("%s is missing", all[len(args)])
		case len(args) > len(all) && (strings.Contains(names, "TASK") || strings.Contains(names, "TEXT")):
			return fmt.Errorf("unexpected argument %q: put text of several words in quotes", args[len(all)])
		case len(args) > len(all):
			return fmt.Errorf("unexpected argument %q", args[len(all)])
		}
		return nil
	}
}

// parent returns a command that only holds others, and refuses a name that is not
// among them.
func parent(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: knownCommand,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

func knownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	// Cobra does not rank its suggestions, so the nearer ones are asked for first.
	for distance := 1; distance <= 2; distance++ {
		cmd.SuggestionsMinimumDistance = distance
		if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
			return fmt.Errorf("unknown command %q: the nearest is %q", args[0], near[0])
		}
	}
	if !cmd.HasParent() && strings.Contains(args[0], " ") {
		return fmt.Errorf(`unknown command %q: to give an agent a task, use "belay run TASK"`, args[0])
	}
	return fmt.Errorf("unknown command %q", args[0])
}

// command returns the shell command by which the user would run belay with these
// arguments, for the same tenant and user.
func (a *app) command(args ...string) string {
	words := append([]string{a.program}, args...)
	if a.tenant != "" {
		words = append(words, "--tenant", a.tenant)
	}
	if a.user != "" {
		words = append(words, "--user", a.user)
	}
	return shellWords(words...)
}

// programName is "belay" if that finds this program, and otherwise as it was typed.
func programName() string {
	if path, err := exec.LookPath("belay"); err == nil {
		found, _ := os.Stat(path)
		if typed, _ := os.Stat(os.Args[0]); os.SameFile(found, typed) {
			return "belay"
		}
	}
	return os.Args[0]
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
