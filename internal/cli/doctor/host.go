package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/telemetry/logging"
)

const serverTimeout = 15 * time.Second

func (d *doctor) checkLocalHost(ctx context.Context, home, queue string) {
	if _, err := d.app.OpenStore(ctx); err != nil {
		d.found("store", gradeProblem, err.Error(), "check the free space and the permissions in "+home+", or set BELAY_HOME to a new folder")
		return
	}
	d.found("store", gradeOK, localhost.StorePath(home), "")

	d.busy("Waiting for the local host")
	var state localhost.State
	options, err := app.HostOptions()
	if err == nil {
		options.KeepVariables = true // A check must not take a key from a waiting run.
		state, err = d.app.EnsureHost(ctx, options)
	}
	if errors.As(err, new(*localhost.StaleError)) {
		d.found("host", gradeProblem, err.Error(), "wait for its runs, or run: "+d.app.ShellCommand("stop"))
		return
	} else if err != nil {
		d.found("host", gradeProblem, err.Error(), "read "+localhost.LogPath(home)+", or watch it start with: "+d.app.ShellCommand("serve"))
		return
	}
	d.found("host", gradeOK, fmt.Sprintf("running as pid %d, with Temporal at %s", state.PID, state.TemporalAddress), "")

	if queue != belay.DefaultTaskQueue {
		options, err := localhost.ClientOptions(home)
		d.checkTemporal(ctx, options, err, queue)
	}
}

func (d *doctor) checkCluster(ctx context.Context, queue string) {
	d.busy("Connecting to PostgreSQL")
	bounded, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	if _, err := d.app.OpenStore(bounded); err != nil {
		d.found("store", gradeProblem, err.Error(), "start PostgreSQL or correct BELAY_DATABASE_URL; without that variable, Belay uses its local host")
	} else {
		d.found("store", gradeOK, "the PostgreSQL of BELAY_DATABASE_URL answers, and its schema is current", "")
	}
	options, err := envconfig.LoadDefaultClientOptions()
	d.checkTemporal(ctx, options, err, queue)
}

// checkTemporal takes a client's options together with the error of loading them.
func (d *doctor) checkTemporal(ctx context.Context, options client.Options, err error, queue string) {
	d.busy("Connecting to Temporal")
	workers := 0
	if err == nil {
		workers, err = countWorkers(ctx, options, queue)
	}
	address, namespace := cmp.Or(options.HostPort, client.DefaultHostPort), cmp.Or(options.Namespace, client.DefaultNamespace)
	switch {
	case errors.As(err, new(*serviceerror.NamespaceNotFound)):
		d.found("temporal", gradeProblem, fmt.Sprintf("%s has no namespace %q", address, namespace),
			"correct TEMPORAL_NAMESPACE, or run: "+terminal.ShellWords("temporal", "operator", "namespace", "create", "--namespace", namespace))
		return
	case err != nil:
		d.found("temporal", gradeProblem, fmt.Sprintf("%s: %v", address, err),
			"start Temporal, or correct TEMPORAL_ADDRESS and its TLS and API key settings")
		return
	}
	d.found("temporal", gradeOK, fmt.Sprintf("%s, namespace %q", address, namespace), "")

	if workers == 0 {
		d.found("workers", gradeProblem, fmt.Sprintf("none listens on the queue %q, so runs would wait", queue),
			"start belay-worker, or your own worker, on that queue; or correct --task-queue")
	} else {
		d.found("workers", gradeOK, fmt.Sprintf("%s listened on the queue %q in the last few minutes", english.Plural(workers, "worker", ""), queue), "")
	}
}

func countWorkers(ctx context.Context, options client.Options, queue string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	options.Logger = logging.Temporal(zap.NewNop())
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		return 0, err
	}
	defer temporal.Close()
	described, err := temporal.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	return len(described.GetPollers()), err
}
