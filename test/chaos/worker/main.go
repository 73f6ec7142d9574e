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
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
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

func main() { log.Fatal(serve(context.Background())) }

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
	openAI := openai.Options{BaseURL: url + "/v1", APIKey: key, IdleTimeout: timeout}
	worker, err := belay.NewWorker(client, belay.WorkerOptions{
		Harnesses: []harness.Definition{{
			ID:        "chaos",
			Abilities: append(tools(outside.Client(os.Getenv("CHAOS_OUTSIDE"))), agent.Subagents{}, agent.RequestInput{}),
			Policies:  []approvals.Policy{approvals.PolicyFunc(gate)},
			Models:    map[string]harness.Model{harness.MainRole: {MaxOutputTokens: 200}},
		}},
		Providers: map[string]model.Provider{
			"ollama":    ollama.New(ollama.Options{BaseURL: url, IdleTimeout: timeout}),
			"openai":    openai.New(openAI),
			"responses": openai.NewResponses(openAI),
			"anthropic": anthropic.New(anthropic.Options{BaseURL: url, APIKey: key, IdleTimeout: timeout}),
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
	fmt.Println("started")
	return worker.Wait(ctx)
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
	case outside.Approved, outside.Refused:
		return approvals.Decision{Action: approvals.Ask}, err
	case outside.Forbidden:
		return approvals.Decision{Action: approvals.Deny}, err
	}
	return approvals.Decision{Action: approvals.Allow}, err
}
