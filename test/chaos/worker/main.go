// Command worker is the process that a chaos trial kills and freezes. It uses only
// Belay's public API, and its tools act on the service in package outside. It contains
// no code for injecting faults. It prints a line when it has started.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/anthropic"
	"github.com/belay/belay/model/ollama"
	"github.com/belay/belay/model/openai"
	"github.com/belay/belay/test/chaos/outside"
	"github.com/belay/belay/watch"
)

// timeout is short, so that a freeze or a stall of a few seconds exceeds it.
const timeout = 2 * time.Second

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
	client, err := belay.Connect(ctx, belay.Config{Logger: logger})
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
	worker, err := belay.NewWorker(client, belay.WorkerOptions{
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
	})
	if err != nil {
		return err
	}
	if err := worker.Start(); err != nil {
		return err
	}
	defer worker.Stop()
	fmt.Println("started")
	return worker.Wait(ctx)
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
			Models:    map[string]harness.Model{harness.MainRole: {MaxOutputTokens: outside.MaxOutputTokens}},
		}
	}
	forgetful, team := named("forgetful"), named("team")
	forgetful.Context.MaxMessages = 8
	team.Driver, err = graph.Team{Mode: graph.Coordinate, Members: []graph.Member{{Name: "ann"}, {Name: "bob"}}}.Driver()
	all := []harness.Definition{forgetful, team}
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
