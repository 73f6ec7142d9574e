package integration

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

// stepsOfARun are the activities that follow the one which stores a run with one tool call.
var stepsOfARun = []string{"belay.Begin", "belay.CallModel", "belay.CallTool", "belay.EndTurn", "belay.Finish", "belay.AwaitRun"}

const deathPrefix = "died-in-"

// startDyingProcess starts a worker that is killed the first time that it finishes each type of
// activity, before it can tell Temporal. It is started again each time.
func startDyingProcess(t *testing.T, r *temporaltest.Rig, llm *fakellm.Server) *process {
	p := newProcess(t, r, llm, true)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for t.Context().Err() == nil {
			_ = p.command().Run()
			p.ageUnstartedRuns()
		}
	}()
	t.Cleanup(func() { <-stopped })
	return p
}

// ageUnstartedRuns makes the worker seem to have been away for an hour since it stored a run. That
// is longer than a worker waits for a client to start a run's workflow.
func (p *process) ageUnstartedRuns() {
	if len(p.deaths()) != 1 {
		return
	}
	db, err := sql.Open("sqlite", p.Database+"?_pragma=busy_timeout(30000)")
	if assert.NoError(p.t, err) {
		defer db.Close()
		_, err = db.Exec(`UPDATE runs SET created_at = created_at - $1`, time.Hour.Microseconds())
		assert.NoError(p.t, err)
	}
}

// deaths returns the types of activity in which the worker has died.
func (p *process) deaths() (types []string) {
	paths, _ := filepath.Glob(filepath.Join(p.Dir, deathPrefix+"*"))
	for _, path := range paths {
		types = append(types, strings.TrimPrefix(filepath.Base(path), deathPrefix))
	}
	return types
}

type dieOnce struct {
	interceptor.WorkerInterceptorBase
	interceptor.ActivityInboundInterceptorBase
	dir string
}

func (d *dieOnce) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &dieOnce{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, dir: d.dir}
}

func (d *dieOnce) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (any, error) {
	result, err := d.Next.ExecuteActivity(ctx, in)
	if err == nil && os.Mkdir(filepath.Join(d.dir, deathPrefix+activity.GetInfo(ctx).ActivityType.Name), 0o700) == nil {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
	return result, err
}
