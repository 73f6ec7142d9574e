package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/belay/belay"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/config/fields"
	"github.com/belay/belay/internal/config/roots"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/runid"
)

// runFlags are the flags of every command that starts a run.
type runFlags struct {
	// given holds what the flags say, and no defaults.
	given belay.Request
	// kept holds the settings of the run that --continue goes on from.
	kept        *belay.Request
	attachments []string
	mcp         mcpFlags
	schemaFile  string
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
	flags.StringVarP(&r.Model, "model", "m", "", "`PROVIDER/NAME`, where PROVIDER is "+strings.Join(registry.Names(registry.Builtin()), ", ")+" or an endpoint of yours")
	flags.StringVar(&r.Effort, "effort", "", "the `LEVEL` of reasoning: none, minimal, low, medium, high, xhigh or max")
	flags.Func("temperature", "the sampling temperature `X`, from 0 to 2", func(value string) error {
		temperature, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		if err != nil {
			return errors.New("use a number from 0 to 2, such as 0.7")
		}
		r.Temperature = &temperature
		return nil
	})
	flags.IntVar(&r.MaxOutputTokens, "max-output-tokens", 0, "limit each reply of the model to `N` tokens")
	flags.StringVar(&f.schemaFile, "output-schema", "", "answer with JSON that fits the JSON Schema in this JSON or YAML `FILE`")
	flags.StringVarP(&r.Workspace, "workspace", "w", "", "the `DIR` to work in (default .)")
	flags.StringVar((*string)(&r.Approve), "approve", "", "the `MODE` of approvals: ask (default), edits, all, none or plan")
	flags.StringVar(&r.Verify, "verify", "", "complete only when this `COMMAND` passes")
	flags.StringArrayVar(&f.attachments, "attach", nil, "send this image or other `FILE` with the task; may be repeated")
	f.mcp.register(cmd)
	flags.StringVar((*string)(&r.Sandbox), "sandbox", "", "the sandbox `LEVEL`: off, best-effort (default) or required")
	flags.BoolVar(&r.AllowNetwork, "allow-network", false, "let commands reach the network")
	flags.Func("max-model-calls", "stop after `N` model calls", limit(&r.Budgets.ModelCalls))
	flags.Func("max-tool-calls", "stop after `N` tool calls", limit(&r.Budgets.ToolCalls))
	flags.Func("max-tokens", "stop after `N` tokens, in and out", limit(&r.Budgets.Tokens))
	flags.Func("max-cost", "stop after spending `USD`", func(value string) error {
		cost, err := budgets.ParseMoney(value)
		r.Budgets.Cost = &cost
		return err
	})
	flags.Func("max-revisions", "send a failed check back at most `N` times (default 3 with --verify or --output-schema)", limit(&r.Budgets.Revisions))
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

// readOutputSchema reads and checks a JSON Schema that is written in JSON or YAML.
func readOutputSchema(path string) (json.RawMessage, error) {
	root, err := yamlfile.ParseFile(path)
	if err != nil {
		return nil, err
	}
	if !root.IsMap() {
		return nil, root.Errorf(`expected a JSON Schema, such as {"type": "object"}`)
	}
	schema, err := root.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if _, err := fielderr.Split(harness.OutputSchema{Schema: schema}.Validate()); err != nil {
		return nil, root.Errorf("%w", err)
	}
	return schema, nil
}

// explicit returns a request that holds only what the flags say. It reports every
// mistake that can be found without a host.
func (f *runFlags) explicit() (belay.Request, error) {
	r := f.given
	r.Approve, r.Sandbox = fold(r.Approve), fold(r.Sandbox)
	if f.changed("verify") && strings.TrimSpace(r.Verify) == "" {
		return r, usage("--verify is empty: give it a command, or leave it out")
	}
	if r.Timeout < 0 || r.ContextWindow < 0 || r.MaxOutputTokens < 0 {
		return r, usage("--timeout, --context-window and --max-output-tokens cannot be negative")
	}
	for _, id := range [][2]string{{"--id", r.ID}, {"--session", r.Session}} {
		if id[1] != "" && !runid.Valid(id[1]) {
			return r, usage("%s %q is not valid: use %s", id[0], id[1], runid.Rule)
		}
	}
	if f.changed("output-schema") {
		var err error
		if r.OutputSchema, err = readOutputSchema(f.schemaFile); err != nil {
			return r, usage("--output-schema: %w", err)
		}
	}
	if err := r.Validate(); err != nil {
		return r, usageError{err}
	}
	if usesLocalHost() {
		if err := roots.CheckWorkspace(r.Workspace); err != nil {
			return r, usageError{err}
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

// request returns the request for a new run, without its input. Flags override
// the settings that --continue keeps, which override environment variables, which
// override the settings file. The model stays empty if none of them names one.
func (a *app) request(f *runFlags) (belay.Request, error) {
	r, err := f.explicit()
	if err != nil {
		return r, err
	}
	s, err := a.settings()
	if err != nil {
		return r, err
	}
	defaults := belay.Request{Workspace: "."}
	fields.Copy(&defaults, s)
	r.Prices = s.Prices // Today's prices override those of an earlier run.
	if f.kept != nil {
		r = r.Or(yieldToHarness(*f.kept, r.Definition))
		defaults.AllowNetwork = false // A session that had no network does not gain it.
	}
	r = r.Or(yieldToHarness(defaults, r.Definition))
	if f.changed("allow-network") {
		r.AllowNetwork = f.given.AllowNetwork // Or treats false as unset.
	}
	if err := r.Validate(); err != nil {
		return r, usageError{err}
	}
	err = a.addMCPServers(&r, &f.mcp, f.kept)
	return r, err
}

// yieldToHarness returns defaults without the model settings that a harness file
// chooses for itself. Only a flag overrides such a choice.
func yieldToHarness(defaults belay.Request, def *harness.Definition) belay.Request {
	if def == nil {
		return defaults
	}
	main := def.Models[harness.MainRole]
	if main.Name != "" {
		defaults.Model, defaults.ContextWindow = "", 0
	}
	if main.Effort != "" {
		defaults.Effort = ""
	}
	if main.Temperature != nil {
		defaults.Temperature = nil
	}
	if main.MaxOutputTokens != 0 {
		defaults.MaxOutputTokens = 0
	}
	return defaults
}

func namesModel(def *harness.Definition) bool {
	return def != nil && def.Models[harness.MainRole].Name != ""
}

// onOwnWorker reports whether a request goes to the local host's own worker, which
// has this command's harnesses, providers and environment.
func onOwnWorker(r belay.Request) bool {
	return usesLocalHost() && cmp.Or(r.TaskQueue, belay.DefaultTaskQueue) == belay.DefaultTaskQueue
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
		return "", usage("standard input is over the limit of %s: put it in a file, and name that in the text", english.Plural(harness.MaxInputBytes, "byte", ""))
	}
	return strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(string(data), "\ufeff"), "\r\n", "\n")), nil
}
