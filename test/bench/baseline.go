package main

import (
	"context"
	"strings"
	"syscall"
	"time"

	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

const baselineQueue = "baseline"

func registerBaselines(w worker.Registry) {
	w.RegisterWorkflow(floor)
	w.RegisterWorkflow(plain)
	w.RegisterWorkflow(hostCPUTime)
	w.RegisterActivity(nothing)
	w.RegisterActivity(plainModel)
	w.RegisterActivity(plainTool)
	w.RegisterActivity(cpuTime)
}

// withTimeout sets an activity timeout that is longer than the benchmark. If the timer
// fired, it would slow down whatever was being measured at that time.
func withTimeout(ctx workflow.Context) workflow.Context {
	return workflow.WithStartToCloseTimeout(ctx, time.Hour)
}

// floor is a workflow with two empty activities in each round, which is the least that
// a round can cost.
func floor(ctx workflow.Context, rounds int) error {
	ctx = withTimeout(ctx)
	for range 2 * rounds {
		if err := workflow.ExecuteActivity(ctx, nothing).Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

func nothing(context.Context) error { return nil }

// plain is a simple Temporal agent, which passes its transcript to each activity.
func plain(ctx workflow.Context, rounds int) error {
	ctx = withTimeout(ctx)
	var transcript []string
	for range rounds {
		var call, result string
		if err := workflow.ExecuteActivity(ctx, plainModel, transcript).Get(ctx, &call); err != nil {
			return err
		}
		if err := workflow.ExecuteActivity(ctx, plainTool, call).Get(ctx, &result); err != nil {
			return err
		}
		transcript = append(transcript, call, result)
	}
	return nil
}

func plainModel(context.Context, []string) (string, error) { return `{"bytes":4096}`, nil }

func plainTool(context.Context, string) (string, error) { return strings.Repeat("x", resultBytes), nil }

// hostCPUTime returns the CPU time that the host's process has used.
func hostCPUTime(ctx workflow.Context) (used time.Duration, err error) {
	err = workflow.ExecuteActivity(withTimeout(ctx), cpuTime).Get(ctx, &used)
	return used, err
}

func cpuTime(context.Context) (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
