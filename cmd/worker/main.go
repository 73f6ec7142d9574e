// Command belay-worker executes Belay's runs on a Temporal cluster, with
// PostgreSQL as the store.
//
//	belay-worker [flags]
//
//	--config FILE          BELAY_WORKER_CONFIG   settings and harnesses; optional
//	--listen ADDRESS       BELAY_LISTEN          default 127.0.0.1:9090; in a container, :9090
//	--task-queue NAME      BELAY_TASK_QUEUE      default belay
//	--state-dir DIR        BELAY_HOME            records of running commands; keep it across restarts
//	--workspace-root DIR   BELAY_WORKSPACE_ROOTS repeatable; the variable is a list like PATH
//	--check                                      check the settings, and exit
//	--version                                    print the version, and exit
//
// Flags override environment variables, which override the settings file.
// BELAY_DATABASE_URL is required. The worker connects to Temporal using
// TEMPORAL_ADDRESS and Temporal's other standard environment variables.
//
// The listener serves /healthz, /readyz and /metrics, with no authentication.
//
// A workspace root is a folder under which runs may have their workspaces. Belay
// routes a run's file and shell tools to any worker that lists the run's root, so
// workers that list the same path must see the same files there. If each worker has
// its own disk, give each a different root, such as /workspaces/$(POD_NAME)/{tenant}.
//
// On SIGTERM or SIGINT, the worker stops taking work and waits for the drain time
// (20 seconds by default) for running calls to finish. It then takes up to 10 more
// seconds to hand the remaining calls over to other workers, and exits with status 0.
// The status is 2 for invalid settings, and 1 for any other failure.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/belay/belay/internal/workercmd"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// Restore the default handlers after the first signal, so that a second one ends
	// the process at once. That is safe, because runs survive a crash.
	context.AfterFunc(ctx, stop)
	os.Exit(workercmd.Main(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
