// Command worker is the process that a chaos trial kills and freezes. It uses only
// Belay's public API, and its tools act on the service in package outside. It contains
// no code for injecting faults. It prints a line when it has started.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"go.temporal.io/sdk/client"
	temporallog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/ollama"
	"github.com/belay/belay/model/openai"
	"github.com/belay/belay/test/chaos/caller"
	"github.com/belay/belay/test/chaos/outside"
	"github.com/belay/belay/test/chaos/settings"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/webhook"
)

// timeout is short, so that a freeze or a stall of a few seconds exceeds it.
const timeout = 2 * time.Second

var runEvents = []watch.NoticeEvent{watch.RunWaiting, watch.RunPaused, watch.RunFinished}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := serve(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context) error {
	logger, err := zap.NewDevelopment(zap.IncreaseLevel(zap.WarnLevel), zap.AddStacktrace(zap.PanicLevel))
	if err != nil {
		return err
	}
	temporal, err := client.NewLazyClient(client.Options{
		HostPort: os.Getenv("TEMPORAL_ADDRESS"),
		Logger:   temporallog.NewStructuredLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))),
	})
	if err != nil {
		return err
	}
	belayClient, err := belay.Connect(ctx, belay.Config{Temporal: temporal, Logger: logger})
	if err != nil {
		return err
	}
	url, key := os.Getenv("CHAOS_MODELS"), os.Getenv("CHAOS_KEY")
	service := model.Service{Name: "the fake provider", URLSetting: "CHAOS_MODELS", KeySetting: "CHAOS_KEY", NeedsKey: true}
	openAI := openai.Options{BaseURL: url + "/v1", APIKey: key, IdleTimeout: timeout, Service: service}
	definitions, err := harnesses()
	if err != nil {
		return err
	}
	belayWorker, err := belay.NewWorker(belayClient, belay.WorkerOptions{
		Harnesses: definitions,
		Providers: map[string]model.Provider{
			"ollama":    ollama.New(ollama.Options{BaseURL: url, IdleTimeout: timeout}),
			"openai":    openai.New(openAI),
			"responses": openai.NewResponses(openAI),
			"anthropic": anthropic.New(anthropic.Options{BaseURL: url, APIKey: key, IdleTimeout: timeout, Service: service}),
		},
		Watches:          belay.WatchOptions{Access: watch.Access{All: true}},
		HeartbeatTimeout: timeout,
		MaxHistoryEvents: 100, // Most runs continue as new.
		Notify: []watch.NoticeRoute{
			{To: webhook.Destination{URLEnv: settings.PlainNotices}, Events: runEvents},
			{To: webhook.Destination{URLEnv: settings.IdempotentNotices, Idempotent: true}, Events: runEvents},
		},
		Quotas: budgets.Quotas{
			{User: budgets.Each, TokensPerDay: new(settings.TokensPerDay)},
			{User: "default", TokensPerDay: new(budgets.Unlimited)},
			{User: settings.QueuedUser, TokensPerDay: new(budgets.Unlimited), RunsAtOnce: new(settings.RunsAtOnce)},
		},
	})
	if err != nil {
		return err
	}
	w := worker.New(temporal, belay.DefaultTaskQueue, worker.Options{
		Plugins: []worker.Plugin{belayWorker.Plugin()}, OnFatalError: func(err error) { log.Fatal(err) },
	})
	w.RegisterWorkflow(caller.Workflow)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()
	fmt.Println("started")
	<-ctx.Done()
	return nil
}

// harnesses returns the worker's harnesses. Each release adds one.
func harnesses() ([]harness.Definition, error) {
	release, err := strconv.Atoi(os.Getenv("CHAOS_RELEASE"))
	if err != nil {
		return nil, err
	}
	named := func(id string) harness.Definition {
		return harness.Definition{
			ID:        id,
			Abilities: append(tools(outside.Client(os.Getenv("CHAOS_OUTSIDE"))), agent.Subagents{}, agent.RequestInput{}),
			Policies:  []approvals.Policy{approvals.PolicyFunc(gate)},
			Models:    map[string]harness.Model{harness.MainRole: {MaxOutputTokens: settings.MaxOutputTokens}},
		}
	}
	forgetful, team, priced := named("forgetful"), named("team"), named(settings.PricedHarness)
	priced.Models[harness.MainRole] = harness.Model{
		Name: "openai/fake", MaxOutputTokens: settings.MaxOutputTokens, Price: &budgets.Price{Input: settings.Price, Output: settings.Price},
	}
	forgetful.Context.MaxMessages = 8
	team.Driver, err = graph.Team{Mode: graph.Coordinate, Members: []graph.Member{{Name: "ann"}, {Name: "bob"}}}.Driver()
	all := []harness.Definition{forgetful, team, priced}
	for i := range release + 1 {
		all = append(all, named(fmt.Sprint("release-", i)))
	}
	return all, err
}

// tools returns a tool for each way in which a call can be recovered, and one that
// no job may use.
func tools(world outside.Client) []harness.Ability {
	apply := func(repeatable bool) func(context.Context, outside.Args) (string, error) {
		return func(ctx context.Context, args outside.Args) (string, error) {
			if applied, err := world.Apply(ctx, args, harness.CallFrom(ctx).Key, repeatable); !applied {
				return "", fmt.Errorf("%w: %s", harness.ErrUncertain, fmt.Sprint(err))
			}
			return "done", nil
		}
	}
	reconcile := func(ctx context.Context, args outside.Args) (string, error) {
		happened, err := world.Happened(ctx, args.Effect)
		if err == nil && !happened {
			err = harness.ErrNotApplied
		}
		return "done", err
	}
	return []harness.Ability{
		harness.NewTool("repeatable", "Set a value.", harness.Destructive, apply(true), harness.Repeatable()),
		harness.NewTool("reconcilable", "Place an order.", harness.Destructive, apply(false), harness.Reconcile(reconcile)),
		harness.NewTool("neither", "Ring a bell.", harness.Destructive, apply(false)),
		harness.NewTool("ungranted", "Open the vault.", harness.Destructive, apply(false)),
	}
}

func gate(_ context.Context, call approvals.Call) (approvals.Decision, error) {
	var args outside.Args
	err := json.Unmarshal(call.Arguments, &args)
	switch args.Gate {
	case outside.Approved, outside.Refused, outside.Deferred:
		return approvals.Decision{Action: approvals.Ask}, err
	case outside.Forbidden:
		return approvals.Decision{Action: approvals.Deny}, err
	}
	return approvals.Decision{Action: approvals.Allow}, err
}
