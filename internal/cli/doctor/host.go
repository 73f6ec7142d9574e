package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.uber.org/zap"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/localhost"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/store/namespace"
	"github.com/belay/belay/internal/telemetry/logging"
)

const serverTimeout = 15 * time.Second

func (d *doctor) checkLocalHost(ctx context.Context, home, queue string) {
	_, err := d.app.OpenStore(ctx)
	if full := d.app.CheckDisk(); full != nil {
		d.found("store", gradeProblem, full.Error(), "see how much room there is with: "+terminal.ShellWords("df", "-h", home))
		return
	}
	if err != nil {
		d.found("store", gradeProblem, err.Error(), "check the permissions in "+home+", or set BELAY_HOME to a new folder")
		return
	}
	d.found("store", gradeOK, localhost.StorePath(home), "")

	d.busy("Waiting for the local host")
	var state localhost.State
	options, err := app.HostOptions()
	if err == nil {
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
		d.checkTemporal(ctx, func() (client.Options, error) { return localhost.ClientOptions(home) }, nil, queue)
	}
}

func (d *doctor) checkCluster(ctx context.Context, queue string) {
	s := d.checkPostgres(ctx)
	pollers := d.checkTemporal(ctx, envconfig.LoadDefaultClientOptions, s, queue)
	if s != nil {
		defer s.Close()
		d.checkFleet(ctx, s, queue, pollers)
	}
}

// checkTemporal checks that Temporal answers, and returns the workers that listen on the queue. If
// s is not nil, it also checks that the store belongs to Temporal's namespace.
func (d *doctor) checkTemporal(ctx context.Context, load func() (client.Options, error), s *store.Store, queue string) []*taskqueue.PollerInfo {
	d.busy("Connecting to Temporal")
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	var (
		temporal  client.Client
		described *workflowservice.DescribeTaskQueueResponse
	)
	options, err := load()
	if err == nil {
		options.Logger = logging.Temporal(zap.NewNop())
		temporal, err = client.DialContext(ctx, options)
	}
	if err == nil {
		defer temporal.Close()
		described, err = temporal.DescribeTaskQueue(ctx, queue, enums.TASK_QUEUE_TYPE_WORKFLOW)
	}
	address, name := cmp.Or(options.HostPort, client.DefaultHostPort), cmp.Or(options.Namespace, client.DefaultNamespace)
	switch {
	case errors.As(err, new(*serviceerror.NamespaceNotFound)):
		d.found("temporal", gradeProblem, fmt.Sprintf("%s has no namespace %q", address, name),
			"correct TEMPORAL_NAMESPACE, or run: "+terminal.ShellWords("temporal", "operator", "namespace", "create", "--namespace", name))
		return nil
	case err != nil:
		d.found("temporal", gradeProblem, fmt.Sprintf("%s: %v", address, err),
			"start Temporal, or correct TEMPORAL_ADDRESS and its TLS and API key settings")
		return nil
	}
	if err := checkNamespace(ctx, temporal, s); err != nil {
		what, fix, _ := strings.Cut(err.Error(), ": ")
		d.found("temporal", gradeProblem, what, fix)
		return nil
	}
	d.found("temporal", gradeOK, fmt.Sprintf("%s, namespace %q", address, name), "")

	if workers := len(described.GetPollers()); workers == 0 {
		d.found("workers", gradeProblem, fmt.Sprintf("none listens on the queue %q, so runs would wait", queue),
			"start belay-worker, or your own worker, on that queue; or correct --task-queue")
	} else {
		d.found("workers", gradeOK, fmt.Sprintf("%s listened on the queue %q in the last few minutes", english.Plural(workers, "worker", ""), queue), "")
	}
	return described.GetPollers()
}

// checkNamespace returns an error if the store, which may be nil, belongs to another namespace.
func checkNamespace(ctx context.Context, temporal client.Client, s *store.Store) error {
	if s == nil {
		return nil
	}
	guard := namespace.Guard{Store: s, Temporal: temporal}
	return guard.CheckClient(ctx)
}
