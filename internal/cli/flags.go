package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/english"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/yamlfile"
)

// runFlags are the flags of every command that starts a run.
type runFlags struct {
	// given holds what the flags say, and no defaults.
	given belay.Request
	// kept holds the settings of the run that --continue goes on from.
	kept        *belay.Request
	attachments []string
	detach      bool
	json        bool
	// changed reports whether a flag was given.
	changed func(name string) bool
}

func addRunFlags(cmd *cobra.Command) *runFlags {
	f := &runFlags{changed: cmd.Flags().Changed}
	r, flags := &f.given, cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&r.Harness, "harness", "", "the agent's `NAME|FILE` (default coder)")
	flags.StringVarP(&r.Model, "model", "m", "", "`PROVIDER/NAME`, where PROVIDER is ollama, openai, responses, anthropic or script")
	flags.StringVarP(&r.Workspace, "workspace", "w", "", "the `DIR` to work in (default .)")
	flags.StringVar((*string)(&r.Approve), "approve", "", "the `MODE` of approvals: ask (default), edits, all, none or plan")
	flags.StringVar(&r.Verify, "verify", "", "complete only when this `COMMAND` passes")
	flags.StringArrayVar(&f.attachments, "attach", nil, "send this image or other `FILE` with the task; may be repeated")
	flags.StringVar((*string)(&r.Sandbox), "sandbox", "", "the sandbox `LEVEL`: off, best-effort (default) or required")
	flags.BoolVar(&r.AllowNetwork, "allow-network", false, "let commands reach the network")
	flags.Func("max-model-calls", "stop after `N` model calls", limit(&r.Budgets.ModelCalls))
	flags.Func("max-tool-calls", "stop after `N` tool calls", limit(&r.Budgets.ToolCalls))
	flags.Func("max-tokens", "stop after `N` tokens, in and out", limit(&r.Budgets.Tokens))
	flags.Func("max-cost", "stop after spending `USD`; needs the model's price", func(value string) error {
		cost, err := budgets.ParseMoney(value)
		r.Budgets.Cost = &cost
		return err
	})
	flags.Func("max-revisions", "send a failed check back at most `N` times (default 3 with --verify)", limit(&r.Budgets.Revisions))
	flags.DurationVar(&r.Timeout, "timeout", 0, "cancel the run after this `DURATION`, such as 30m")
	flags.IntVar(&r.ContextWindow, "context-window", 0, "the model's window in `TOKENS`")
	flags.StringVar(&r.ID, "id", "", "the run's `ID`; starting the same one again attaches")
	flags.StringVar(&r.Session, "session", "", "go on with the conversation of the session with this `ID`")
	flags.StringVar(&r.TaskQueue, "task-queue", "", "run on the workers of the queue with this `NAME`")
	flags.BoolVarP(&f.detach, "detach", "d", false, "print only the run's ID and return")
	flags.BoolVar(&f.json, "json", false, "print events as JSON lines")
	return f
}

func limit(field **int) func(string) error {
	return func(value string) error {
		n, err := strconv.Atoi(value)
		if value == "unlimited" {
			n = budgets.Unlimited
		} else if err != nil || n < 0 {
			return errors.New(`use a whole number that is not negative, or "unlimited"`)
		}
		*field = &n
		return nil
	}
}

// explicit returns a request of only what the flags say. It refuses all that can
// be refused with no host.
func (f *runFlags) explicit() (belay.Request, error) {
	r := f.given
	r.Approve, r.Sandbox = fold(r.Approve), fold(r.Sandbox)
	if err := cmp.Or(r.Approve.Validate(), r.Sandbox.Validate(), r.Budgets.Validate(), checkWorkspace(r.Workspace)); err != nil {
		return r, usageError{err}
	}
	if f.changed("verify") && strings.TrimSpace(r.Verify) == "" {
		return r, usage("--verify is empty: give it a command, or leave it out")
	}
	if r.Timeout < 0 || r.ContextWindow < 0 {
		return r, usage("--timeout and --context-window cannot be negative")
	}
	for _, id := range [][2]string{{"--id", r.ID}, {"--session", r.Session}} {
		if id[1] != "" && !wire.ValidID(id[1]) {
			return r, usage("%s %q is not valid: use %s", id[0], id[1], wire.IDRule)
		}
	}
	if yamlfile.IsPath(r.Harness) {
		def, err := loadHarness(r.Harness)
		if err != nil {
			return r, err
		}
		r.Harness, r.Definition = "", &def
	}
	return r, nil
}

// keep fills in what the flags leave open from the run that --continue goes on from.
func (f *runFlags) keep(r *belay.Request) {
	kept := f.kept
	if r.Harness == "" && r.Definition == nil {
		r.Harness, r.Definition = kept.Harness, kept.Definition
	}
	if r.Model == "" && (!f.changed("harness") || !namesModel(r.Definition)) {
		r.Model, r.ContextWindow = kept.Model, cmp.Or(r.ContextWindow, kept.ContextWindow)
	}
	r.Approve, r.Sandbox = cmp.Or(r.Approve, kept.Approve), cmp.Or(r.Sandbox, kept.Sandbox)
	r.AllowNetwork = r.AllowNetwork || kept.AllowNetwork && !f.changed("allow-network")
	r.Verify, r.Timeout = cmp.Or(r.Verify, kept.Verify), cmp.Or(r.Timeout, kept.Timeout)
	r.TaskQueue, r.Budgets = cmp.Or(r.TaskQueue, kept.TaskQueue), r.Budgets.Or(kept.Budgets)
	r.Grants, r.Ceiling = kept.Grants, kept.Ceiling
}

// request returns the request for a new run, less its input: the flags, then what
// --continue keeps, then the environment, then the settings file. It leaves the model
// empty if none names one.
func (a *app) request(f *runFlags) (belay.Request, error) {
	r, err := f.explicit()
	if err != nil {
		return r, err
	}
	s, err := a.settings()
	if err != nil {
		return r, err
	}
	if f.kept != nil {
		f.keep(&r)
	}
	// A harness that names its model has a better claim than a general default.
	if r.Model == "" && !namesModel(r.Definition) {
		r.Model, r.ContextWindow = s.Model, cmp.Or(r.ContextWindow, s.ContextWindow)
	}
	r.Workspace = cmp.Or(r.Workspace, ".")
	r.Approve, r.Sandbox = cmp.Or(r.Approve, s.Approve), cmp.Or(r.Sandbox, s.Sandbox)
	r.AllowNetwork = r.AllowNetwork || s.AllowNetwork && !f.changed("allow-network") && f.kept == nil
	r.TaskQueue = cmp.Or(r.TaskQueue, s.TaskQueue)
	r.Budgets, r.Prices = r.Budgets.Or(s.Budgets), s.Prices
	if r.Model != "" {
		if _, _, err := providers.Split(r.Model); err != nil {
			return r, usageError{err}
		}
	}
	return r, nil
}

func namesModel(def *harness.Definition) bool {
	return def != nil && def.Models[harness.MainRole].Name != ""
}

// onOwnWorker reports whether a request goes to the local host's own worker, which
// has this command's harnesses, providers and environment.
func onOwnWorker(r belay.Request) bool {
	return usesLocalHost() && cmp.Or(r.TaskQueue, belay.DefaultTaskQueue) == belay.DefaultTaskQueue
}

// chooseModel takes a model from Ollama if a request has none, and says which.
// Any other worker than the local host's chooses for itself.
func (a *app) chooseModel(ctx context.Context, r *belay.Request) (err error) {
	if r.Model != "" || namesModel(r.Definition) || !onOwnWorker(*r) {
		return nil
	}
	if r.Model, err = providers.Default(ctx); err != nil {
		return usageError{err}
	}
	a.screen.note("No model is set, so using %s. Choose another with --model or BELAY_MODEL.", r.Model)
	return nil
}

func checkWorkspace(dir string) error {
	if dir == "" || !usesLocalHost() {
		return nil
	}
	switch info, err := os.Stat(dir); {
	case errors.Is(err, os.ErrNotExist):
		return fmt.Errorf("the workspace %s does not exist: create it, or pass another --workspace", dir)
	case err != nil:
		return fmt.Errorf("the workspace: %w", err)
	case !info.IsDir():
		return fmt.Errorf("the workspace %s is not a folder", dir)
	}
	return nil
}

// readText returns an argument's text, which for "-" is standard input.
func (a *app) readText(arg string) (string, error) {
	if arg != "-" {
		return arg, nil
	}
	interrupts, restore := a.signals.divert()
	defer restore()
	var data []byte
	read := make(chan error, 1)
	go func() {
		var err error
		data, err = io.ReadAll(io.LimitReader(a.stdin, harness.MaxInputBytes+1))
		read <- err
	}()
	select {
	case <-interrupts:
		return "", exitCancelled
	case err := <-read:
		if err != nil {
			return "", fmt.Errorf("read standard input: %w", err)
		}
	}
	if len(data) > harness.MaxInputBytes {
		return "", usage("standard input is over the limit of %s: put it in a file, and name that in the text", english.Count(harness.MaxInputBytes, "byte"))
	}
	return strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")), nil
}
