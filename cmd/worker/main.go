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
//
// A flag outranks its variable, and that the file. BELAY_DATABASE_URL is required.
// Temporal is found by TEMPORAL_ADDRESS and the rest of its environment
// configuration.
//
// The listener serves /healthz, /readyz and /metrics, with no authentication.
//
// A root's path says which workers hold it, so all that name the same root must
// see the same files there. Give workers with disks of their own different roots,
// such as /workspaces/$(POD_NAME)/{tenant}.
//
// On SIGTERM or SIGINT the worker takes no more work, lets calls finish for the
// drain time (20 seconds by default), hands over the rest within 10 more seconds,
// and exits with 0. Bad settings exit with 2, and any other failure with 1.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/belay/belay/internal/fleet"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	// A second signal ends the process at once, which loses nothing either.
	context.AfterFunc(ctx, stop)
	os.Exit(fleet.Main(ctx, os.Args[1:], os.Stdout, os.Stderr))
}
