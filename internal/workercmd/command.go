// Package workercmd implements the belay-worker command. It reads the worker's
// settings, executes runs, and serves health checks, metrics and the HTTP API.
package workercmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/buildinfo"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/telemetry/logging"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// Main runs belay-worker until ctx is done, and returns its exit status.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) (status int) {
	var (
		given flags
		check bool
	)
	command := &cobra.Command{
		Use:   "belay-worker",
		Short: "Execute Belay's runs on the Temporal at TEMPORAL_ADDRESS, with the PostgreSQL at BELAY_DATABASE_URL",
		Args:  cobra.NoArgs, Version: buildinfo.Version(), SilenceUsage: true, SilenceErrors: true,
		RunE: func(*cobra.Command, []string) error {
			config, err := given.load()
			if err != nil {
				return err
			}
			logger, err := logging.New(stderr, zap.InfoLevel)
			if err != nil || check {
				return err
			}
			if !store.IsPostgres(os.Getenv("BELAY_DATABASE_URL")) {
				return errors.New("set BELAY_DATABASE_URL to the fleet's database, as postgres://USER:PASSWORD@HOST:PORT/DATABASE")
			}
			if err := serve(ctx, config, logger); err != nil && ctx.Err() == nil {
				logger.Error("the worker cannot go on", zap.Error(err))
				status = exitFailure
			}
			return nil
		},
	}
	set := command.Flags()
	set.StringVar(&given.file, "config", "", "the `file` of settings (BELAY_WORKER_CONFIG)")
	set.StringVar(&given.listen, "listen", "", "the `address` of /healthz, /readyz and /metrics (BELAY_LISTEN; default "+defaultListen+")")
	set.StringVar(&given.taskQueue, "task-queue", "", "the `name` of the task queue (BELAY_TASK_QUEUE; default belay)")
	set.StringVar(&given.stateDir, "state-dir", "", "the `folder` for records of running commands (BELAY_HOME)")
	set.StringArrayVar(&given.roots, "workspace-root", nil, "a `folder` of workspaces that this worker holds; repeatable (BELAY_WORKSPACE_ROOTS)")
	set.BoolVar(&check, "check", false, "check the settings, and exit")

	command.SetArgs(append([]string{}, args...)) // Given nil, cobra reads os.Args.
	command.SetOut(stdout)
	if err := command.Execute(); err != nil {
		fmt.Fprintln(stderr, "belay-worker:", err)
		return exitUsage
	}
	return status
}

// flags holds the command line. Flags exist for the settings that may differ between
// workers that share one settings file.
type flags struct {
	file, listen, taskQueue, stateDir string
	roots                             []string
}

// load reads and validates the settings. Flags override environment variables, which
// override the settings file.
func (f flags) load() (Config, error) {
	config := defaults()
	if file := cmp.Or(f.file, os.Getenv("BELAY_WORKER_CONFIG")); file != "" {
		if err := config.read(file); err != nil {
			return config, err
		}
	}
	config.Listen = cmp.Or(f.listen, os.Getenv("BELAY_LISTEN"), config.Listen)
	config.TaskQueue = cmp.Or(f.taskQueue, os.Getenv("BELAY_TASK_QUEUE"), config.TaskQueue)
	config.StateDir = cmp.Or(f.stateDir, os.Getenv("BELAY_HOME"), config.StateDir)
	if f.roots == nil {
		f.roots = filepath.SplitList(os.Getenv("BELAY_WORKSPACE_ROOTS"))
	}
	if len(f.roots) > 0 {
		config.WorkspaceRoots = f.roots
	}
	return config, config.validate()
}
