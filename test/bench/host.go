package main

import (
	"context"
	"fmt"
	"os"
	"runtime/pprof"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/local"
	"github.com/belay/belay/model"
)

const (
	belayQueue  = "bench"
	resultBytes = 4096
)

// serve is the main function of the host's process.
func serve(ctx context.Context, home, profile string) error {
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	return local.Serve(ctx, local.Options{Home: home, Worker: startWorkers})
}

func startWorkers(ctx context.Context, h *local.Host) (stop func(), err error) {
	options := h.ClientOptions()
	options.Logger = logging.Temporal(zap.NewNop())
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, err
	}
	baselines := worker.New(temporal, baselineQueue, worker.Options{})
	registerBaselines(baselines)

	c, err := belay.Connect(ctx, belay.Config{Home: h.Home(), Temporal: temporal, TaskQueue: belayQueue})
	if err != nil {
		return nil, err
	}
	w, err := startWorker(c)
	if err != nil {
		return nil, err
	}
	return func() { w.Stop(); baselines.Stop() }, baselines.Start()
}

func startWorker(c *belay.Client) (*belay.Worker, error) {
	w, err := belay.NewWorker(c, belay.WorkerOptions{
		Providers: map[string]model.Provider{"bench": instant{}},
		Harnesses: []harness.Definition{{ID: "bench", Abilities: []harness.Ability{
			harness.NewTool("read", "Return some bytes.", harness.ReadOnly, produce),
			harness.NewTool("write", "Return some bytes, as an effect.", harness.Process, produce),
		}}},
	})
	if err != nil {
		return nil, err
	}
	return w, w.Start()
}

type produceArgs struct {
	Round int `json:"round"`
	Bytes int `json:"bytes"`
}

// produce returns a different result in each round, so that the store cannot save space
// by keeping one copy.
func produce(_ context.Context, in produceArgs) (string, error) {
	return fmt.Sprintf("%08d", in.Round) + strings.Repeat("x", in.Bytes-8), nil
}

// work describes what a run does. It reaches the worker encoded in the name of the
// run's model.
type work struct {
	Tool          string
	Rounds, Bytes int
	// Tokens is the number of tokens in the answer. The text of each token is the time
	// at which it was sent.
	Tokens int
}

func (w work) request(mode approvals.Mode) belay.Request {
	name := fmt.Sprintf("bench/%s-%d-%d-%d", w.Tool, w.Rounds, w.Bytes, w.Tokens)
	return belay.Request{Harness: "bench", Model: name, Input: "Work.", Approve: mode}
}

// instant is a model that answers at once.
type instant struct{}

func (instant) Capabilities(context.Context, string) (model.Capabilities, error) {
	return model.Capabilities{ContextWindow: 200_000, Tools: true}, nil
}

func (instant) Generate(_ context.Context, req model.Request, onText func(string)) (model.Reply, error) {
	var w work
	if _, err := fmt.Sscan(strings.ReplaceAll(req.Model, "-", " "), &w.Tool, &w.Rounds, &w.Bytes, &w.Tokens); err != nil {
		return model.Reply{}, err
	}
	reply := model.Reply{Message: model.NewMessage(model.Assistant, "Done."), Stop: model.Complete, Usage: &model.Usage{InputTokens: 1, OutputTokens: 1}}
	switch {
	case req.Purpose != model.ForAgent:
	case req.Round < w.Rounds:
		reply.Message = model.Message{Calls: []model.ToolCall{{Name: w.Tool, Arguments: fmt.Appendf(nil, `{"round":%d,"bytes":%d}`, req.Round, w.Bytes)}}}
	default:
		for range w.Tokens {
			onText(fmt.Sprintf("%d ", time.Now().UnixNano()))
			time.Sleep(10 * time.Millisecond)
		}
	}
	return reply, nil
}
