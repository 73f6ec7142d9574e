package belay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// Plugin puts Belay on a Temporal worker of your own, beside your workflows and activities, in
// place of [Worker.Start]. Belay then starts and stops with that worker:
//
//	temporalWorker := worker.New(temporalClient, "orders", worker.Options{
//		Plugins: []worker.Plugin{belayWorker.Plugin()},
//	})
//
// Give [Connect] the same Temporal client and task queue. The client's data converter and the
// worker's interceptors then apply to Belay too, and [WorkerOptions.Temporal] is ignored. Belay's
// own interceptors leave your code alone. The plugin adds six seconds to the WorkerStopTimeout, and
// gives MaxHeartbeatThrottleInterval and StickyScheduleToStartTimeout shorter defaults.
func (w *Worker) Plugin() worker.Plugin {
	return &plugin{Worker: w, stopAround: func(stop func()) { stop() }}
}

// plugin runs a [Worker] as part of one Temporal worker.
type plugin struct {
	worker.PluginBase
	*Worker
	taskQueue string
	options   worker.Options
	// stopAround stops all that the plugin has started, and meanwhile calls its argument.
	stopAround func(stopTemporalWorker func())
}

func (*plugin) Name() string { return "belay" }

func (p *plugin) ConfigureWorker(_ context.Context, configure worker.PluginConfigureWorkerOptions) error {
	options := configure.WorkerOptions
	options.MaxHeartbeatThrottleInterval = cmp.Or(options.MaxHeartbeatThrottleInterval, heartbeatThrottle)
	options.StickyScheduleToStartTimeout = cmp.Or(options.StickyScheduleToStartTimeout, stickyTimeout)
	handover := &handoverInterceptor{temporal: p.client.temporal, drain: options.WorkerStopTimeout, interrupt: p.activities.Interrupt}
	options.WorkerStopTimeout += handoverTimeout
	options.Interceptors = append(slices.Clip(options.Interceptors), &signalPayloadsInterceptor{}, handover)
	p.taskQueue, p.options = configure.TaskQueue, *options
	return nil
}

func (p *plugin) StartWorker(ctx context.Context, start worker.PluginStartWorkerOptions, next func(context.Context, worker.PluginStartWorkerOptions) error) error {
	if p.taskQueue != p.client.taskQueue {
		return fmt.Errorf("the Temporal worker has the task queue %q, and Belay's client has %q: set Config.TaskQueue", p.taskQueue, p.client.taskQueue)
	}
	if p.started.Swap(true) {
		return errors.New("the worker has been started before")
	}
	if err := p.client.checkLocalHost(); err != nil {
		return err
	}
	registry := fullRegistry{start.WorkerRegistry}
	if err := p.register(registry, registry); err != nil {
		return err
	}
	stopPushes, err := p.servePushes()
	if err != nil {
		return err
	}
	pollers := p.workspacePollers()

	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	p.stopAround = func(stopTemporalWorker func()) {
		cancel()
		stopPushes()
		for _, poller := range pollers {
			background.Go(poller.Stop)
		}
		stopTemporalWorker()
		background.Wait()
	}
	err = p.startPolling(running, &background, func() error {
		for _, poller := range pollers {
			if err := poller.Start(); err != nil {
				return err
			}
		}
		return next(ctx, start)
	})
	if err != nil {
		return fmt.Errorf("start the worker: %w", err)
	}
	return nil
}

func (p *plugin) StopWorker(ctx context.Context, stop worker.PluginStopWorkerOptions, next func(context.Context, worker.PluginStopWorkerOptions)) {
	p.stopAround(func() { next(ctx, stop) })
	p.activities.Close()
}

// workspacePollers returns a Temporal worker for each workspace root, since each has a task queue
// of its own, which carries only activities.
func (p *plugin) workspacePollers() (pollers []worker.Worker) {
	options := p.options
	options.DisableWorkflowWorker, options.Plugins = true, nil
	for _, queue := range p.activities.WorkspaceQueues() {
		poller := worker.New(p.client.temporal, queue, options)
		p.activities.Register(poller)
		pollers = append(pollers, poller)
	}
	return pollers
}

// isOwnType reports whether a type of workflow or activity is Belay's.
func isOwnType(name string) bool { return strings.HasPrefix(name, "belay.") }

// pluginRegistry is what Temporal gives a plugin to register with.
type pluginRegistry interface {
	RegisterWorkflowWithOptions(any, workflow.RegisterOptions)
	RegisterDynamicWorkflow(any, workflow.DynamicRegisterOptions)
	RegisterActivityWithOptions(any, activity.RegisterOptions)
	RegisterDynamicActivity(any, activity.DynamicRegisterOptions)
}

// fullRegistry adds the methods that a [pluginRegistry] lacks to be a registry of workflows and
// activities.
type fullRegistry struct{ pluginRegistry }

func (r fullRegistry) RegisterWorkflow(w any) {
	r.RegisterWorkflowWithOptions(w, workflow.RegisterOptions{})
}

func (r fullRegistry) RegisterActivity(a any) {
	r.RegisterActivityWithOptions(a, activity.RegisterOptions{})
}
