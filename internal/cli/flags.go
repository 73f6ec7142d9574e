package cli

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/providers/registry"
)

// addRunFlags defines the flags of every command that starts a run.
func addRunFlags(cmd *cobra.Command) *launch.Options {
	f := &launch.Options{Changed: cmd.Flags().Changed}
	r, flags := &f.Given, cmd.Flags()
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
	flags.StringVar(&f.SchemaFile, "output-schema", "", "answer with JSON that fits the JSON Schema in this JSON or YAML `FILE`")
	flags.StringVarP(&r.Workspace, "workspace", "w", "", "the `DIR` to work in (default .)")
	flags.StringVar(&r.Repository, "repository", "", "work in a new clone of the repository with this `NAME`, which a fleet offers")
	flags.StringVar(&r.Ref, "ref", "", "the `BRANCH` or tag of --repository to start from")
	flags.BoolVar(&r.Worktree, "worktree", false, "work in a git worktree, on a branch of the run's own")
	flags.StringVar((*string)(&r.Approve), "approve", "", "the `MODE` of approvals: ask (default), edits, auto, all, none or plan")
	flags.StringSliceVar(&r.Reviewers, "reviewer", nil, "let this `USER` read the run and answer its approvals; may be repeated")
	flags.Func("approval-timeout", "deny an approval that has no answer after this `DURATION` (default 7d)", func(value string) error {
		return (*yamlfile.Age)(&r.ApprovalTimeout).UnmarshalText([]byte(value))
	})
	flags.StringVar(&r.Verify, "verify", "", "complete only when this `COMMAND` passes")
	flags.StringArrayVar(&f.Attachments, "attach", nil, "send this image or other `FILE` with the task; may be repeated")
	addMCPFlag(cmd, &f.MCP)
	flags.StringVar((*string)(&r.Sandbox), "sandbox", "", "the sandbox `LEVEL`: off, best-effort (default) or required")
	flags.BoolVar(&r.AllowNetwork, "allow-network", false, "let commands reach the network")
	flags.StringArrayVar(&r.Writable, "writable", nil, "let commands write to this `PATH` too; may be repeated")
	flags.StringArrayVar(&r.Env, "env", nil, "give commands and MCP servers the variable `NAME[=VALUE]`; may be repeated")
	flags.Func("max-model-calls", "stop after `N` model calls", limit(&r.Budgets.ModelCalls))
	flags.Func("max-tool-calls", "stop after `N` tool calls", limit(&r.Budgets.ToolCalls))
	flags.Func("max-tokens", "stop after `N` tokens, in and out", limit(&r.Budgets.Tokens))
	flags.Func("max-cost", "stop after spending `USD`", func(value string) error {
		if value == unlimited {
			r.Budgets.Cost = new(budgets.Money(budgets.Unlimited))
			return nil
		}
		cost, err := budgets.ParseMoney(value)
		r.Budgets.Cost = &cost
		return err
	})
	flags.Func("max-revisions", "send a failed check back at most `N` times (default 3 with --verify or --output-schema)", limit(&r.Budgets.Revisions))
	flags.Func("timeout", "cancel the run after this `DURATION`, such as 30m", func(value string) error {
		return (*yamlfile.Duration)(&r.Timeout).UnmarshalText([]byte(value))
	})
	flags.Func("max-pause", "fail after a pause of this `DURATION`, as in an outage; 0 never pauses (default 24h)", pauseLimit(&r.MaxPause))
	flags.IntVar(&r.ContextWindow, "context-window", 0, "the model's window in `TOKENS`")
	flags.StringVar(&r.ID, "id", "", "the run's `ID`; starting the same one again attaches")
	flags.StringVar(&r.Session, "session", "", "go on with the conversation of the session with this `ID`")
	flags.StringVar(&r.TaskQueue, "task-queue", "", "run on the workers of the queue with this `NAME`")
	flags.BoolVarP(&f.Detach, "detach", "d", false, "print only the run's ID and return")
	flags.BoolVar(&f.JSON, "json", false, "print events as JSON lines")
	return f
}

// withoutFlags hides some of the flags of addRunFlags, and returns a check that refuses them. what
// names the command's purpose.
func withoutFlags(cmd *cobra.Command, what string, names ...string) (check func() error) {
	for _, name := range names {
		cmd.Flags().Lookup(name).Hidden = true
	}
	return func() error {
		if at := slices.IndexFunc(names, cmd.Flags().Changed); at >= 0 {
			return exit.Usagef(`--%s is for "belay run", and not for %s`, names[at], what)
		}
		return nil
	}
}

// unlimited is the value with which a flag removes a budget.
const unlimited = "unlimited"

// limit returns the parser of a budget's flag.
func limit(field **int) func(string) error {
	return func(value string) error {
		n, err := strconv.Atoi(value)
		if value == unlimited {
			n = budgets.Unlimited
		} else if err != nil || n < 0 {
			return errors.New(`use a whole number that is not negative, or "unlimited"`)
		}
		*field = &n
		return nil
	}
}

// pauseLimit returns the parser of --max-pause.
func pauseLimit(field *time.Duration) func(string) error {
	return func(value string) error {
		err := (*yamlfile.Duration)(field).UnmarshalText([]byte(value))
		if *field == 0 {
			*field = -1 // In a request, zero would mean the default.
		}
		return err
	}
}

func addContinueFlag(cmd *cobra.Command) *bool {
	resume := cmd.Flags().BoolP("continue", "c", false, "go on with this workspace's last session, and its settings")
	cmd.MarkFlagsMutuallyExclusive("continue", "session")
	return resume
}

func addMCPFlag(cmd *cobra.Command, f *launch.MCPFiles) {
	cmd.Flags().StringArrayVar(&f.Paths, "mcp-config", nil, "use the MCP servers in this .mcp.json `FILE`; may be repeated")
}
