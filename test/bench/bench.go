package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/telemetry/logging"
)

// bench is a newly started local host and its clients.
type bench struct {
	home, profile string
	host          *exec.Cmd
	temporal      client.Client
	belay         *belay.Client
}

func newBench(ctx context.Context, profile string) (b *bench, err error) {
	b = &bench{profile: profile}
	if b.home, err = os.MkdirTemp("", "belay-bench"); err != nil {
		return nil, err
	}
	if err := b.startHost(ctx); err != nil {
		return nil, err
	}
	options, err := localhost.ClientOptions(b.home)
	if err != nil {
		return nil, err
	}
	options.Logger = logging.Temporal(zap.NewNop())
	if b.temporal, err = client.DialContext(ctx, options); err != nil {
		return nil, err
	}
	b.belay, err = belay.Connect(ctx, belay.Config{Home: b.home, Temporal: b.temporal, TaskQueue: belayQueue})
	return b, err
}

func (b *bench) startHost(ctx context.Context) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	b.host = exec.CommandContext(ctx, self, "-serve", b.home, "-cpuprofile", b.profile)
	b.host.Stderr = os.Stderr
	if err := b.host.Start(); err != nil {
		return err
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if _, err := localhost.Find(b.home); err == nil || time.Now().After(deadline) {
			return errors.Join(err, ctx.Err())
		}
	}
}

func (b *bench) stopHost(signal syscall.Signal) {
	_ = b.host.Process.Signal(signal)
	_ = b.host.Wait()
}

func (b *bench) close() {
	b.stopHost(syscall.SIGTERM)
	b.temporal.Close()
	_ = b.belay.Close()
	_ = os.RemoveAll(b.home)
}

// contender is one of the agents being compared. It runs a number of rounds, and
// returns its workflow's ID.
type contender struct {
	name string
	run  func(ctx context.Context, rounds int) (workflowID string, err error)
}

func (b *bench) baseline(workflow string) contender {
	return contender{workflow, func(ctx context.Context, rounds int) (string, error) {
		run, err := b.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: baselineQueue}, workflow, rounds)
		if err != nil {
			return "", err
		}
		return run.GetID(), run.Get(ctx, nil)
	}}
}

// agent returns Belay's contender. It waits for the result through Temporal, as the
// baselines do, so that the cost of waiting is the same for all.
func (b *bench) agent(tool string, bytes int) contender {
	return contender{"belay " + tool, func(ctx context.Context, rounds int) (string, error) {
		run, err := b.belay.Start(ctx, work{Tool: tool, Rounds: rounds, Bytes: bytes}.request(approvals.AllowAll))
		if err != nil {
			return "", err
		}
		info, err := run.Info(ctx)
		if err != nil {
			return "", err
		}
		_ = b.temporal.GetWorkflow(ctx, info.WorkflowID, "").Get(ctx, nil) // The run's result gives a better error.
		return info.WorkflowID, completes(ctx, run)
	}}
}

func completes(ctx context.Context, run *belay.Run) error {
	result, err := run.Result(ctx)
	if err == nil && result.Status != harness.Completed {
		return fmt.Errorf("run %s %s: %s", run.ID(), result.Status, result.Error)
	}
	return err
}

func (b *bench) hostCPU(ctx context.Context) (used time.Duration, err error) {
	run, err := b.temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: baselineQueue}, hostCPUTime)
	if err != nil {
		return 0, err
	}
	err = run.Get(ctx, &used)
	return used, err
}

// history returns the size of a workflow that has not continued as new.
func (b *bench) history(ctx context.Context, workflowID string) (events, bytes int, err error) {
	for all := b.temporal.GetWorkflowHistory(ctx, workflowID, "", false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); all.HasNext(); {
		event, err := all.Next()
		if err != nil {
			return 0, 0, err
		}
		if event.GetWorkflowExecutionStartedEventAttributes().GetContinuedExecutionRunId() != "" {
			return 0, 0, errors.New("the workflow continued as new, so this is not all of its history")
		}
		events, bytes = events+1, bytes+proto.Size(event)
	}
	return events, bytes, nil
}
