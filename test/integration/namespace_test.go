package integration

import (
	"context"
	"crypto/rand"
	"database/sql"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

// waitingRun returns a rig, and a run of it that waits for an approval.
func waitingRun(t *testing.T) (*temporaltest.Rig, *belay.Run) {
	r := temporaltest.New(t, scripted(harness.Definition{Abilities: []harness.Ability{effectTool("send", func(context.Context) {})}},
		script.Script{Replies: []script.Reply{calling("send"), {Text: "Done."}}}))
	run := r.Begin(belay.Request{Harness: "test"})
	r.Await(run, harness.ApprovalRequested, 1)
	return r, run
}

// inOtherNamespace returns a client on the rig's store and a new Temporal namespace.
func inOtherNamespace(t *testing.T, r *temporaltest.Rig) *belay.Client {
	name := "other-" + rand.Text()
	_, err := r.Temporal.WorkflowService().RegisterNamespace(r.Ctx, &workflowservice.RegisterNamespaceRequest{
		Namespace: name, WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	require.NoError(t, err)
	config := r.Config
	config.Temporal, err = client.NewClientFromExisting(r.Temporal, client.Options{Namespace: name})
	require.NoError(t, err)
	t.Cleanup(config.Temporal.Close)
	eventually(t, "the namespace", func() bool {
		_, err := config.Temporal.CountWorkflow(r.Ctx, &workflowservice.CountWorkflowExecutionsRequest{})
		return err == nil
	})
	c, err := belay.Connect(r.Ctx, config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c.AsTenant(r.Tenant)
}

func startWorker(t *testing.T, r *temporaltest.Rig, c *belay.Client) error {
	w, err := belay.NewWorker(c, r.Options)
	require.NoError(t, err)
	t.Cleanup(w.Stop)
	return w.Start()
}

func tamper(t *testing.T, r *temporaltest.Rig, statement string) {
	db, err := sql.Open("sqlite", "file:"+r.Config.Database+"?_pragma=busy_timeout(30000)")
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(statement)
	require.NoError(t, err)
}

// ageRuns makes every run old enough for a worker to end it if it has no workflow.
const ageRuns = `UPDATE runs SET created_at = created_at - 3600000000`

func TestWorkersAndClientsOfAnotherNamespaceAreRefused(t *testing.T) {
	t.Parallel()
	r, run := waitingRun(t)
	other := inOtherNamespace(t, r)
	const refusal = `belongs to the Temporal namespace "default"`

	require.ErrorContains(t, startWorker(t, r, other), refusal)
	_, err := other.Start(r.Ctx, belay.Request{ID: "stray", Harness: "test", Input: "Do the task."})
	assert.ErrorContains(t, err, refusal)
	_, err = r.Run(r.Ctx, "stray")
	assert.ErrorIs(t, err, belay.ErrNotFound)
	seen, err := other.Run(r.Ctx, run.ID())
	require.NoError(t, err, "reading needs only the store")
	assert.ErrorContains(t, seen.Approve(r.Ctx, ""), refusal)
	assert.ErrorContains(t, seen.Cancel(r.Ctx), refusal)

	require.NoError(t, run.Approve(r.Ctx, ""))
	assert.Equal(t, harness.Completed, r.Result(run).Status)
}

func TestANamespaceOfTheSameNameOnAnotherClusterIsRefused(t *testing.T) {
	t.Parallel()
	r, _ := waitingRun(t)
	tamper(t, r, `UPDATE temporal_namespace SET id = 'the-id-on-another-cluster'`)
	assert.ErrorContains(t, startWorker(t, r, r.Client), "the-id-on-another-cluster")
}

func TestAStoreFromAnEarlierReleaseAdoptsOnlyTheNamespaceOfItsOpenRuns(t *testing.T) {
	t.Parallel()
	r, run := waitingRun(t)
	r.Worker.Stop()
	tamper(t, r, `DELETE FROM temporal_namespace`)
	other := inOtherNamespace(t, r)
	require.ErrorContains(t, startWorker(t, r, other), "none of the store's open runs")

	r.StartWorker()
	require.NoError(t, run.Approve(r.Ctx, ""))
	assert.Equal(t, harness.Completed, r.Result(run).Status)
	assert.ErrorContains(t, startWorker(t, r, other), "belongs to the Temporal namespace")
}

func TestTheRefusalSaysHowToMoveTheStoreOnPurpose(t *testing.T) {
	r, run := waitingRun(t)
	r.Worker.Stop()
	tamper(t, r, ageRuns)
	other := inOtherNamespace(t, r)
	err := startWorker(t, r, other)
	require.Error(t, err)
	setting := regexp.MustCompile(`(BELAY_\w+)=(\S+)`).FindStringSubmatch(err.Error())
	require.NotNil(t, setting, err)

	t.Setenv(setting[1], setting[2])
	require.NoError(t, startWorker(t, r, other))
	run, err = r.Run(r.Ctx, run.ID()) // To the old handle, a run with another start time is another run.
	require.NoError(t, err)
	assert.Equal(t, harness.ReasonTerminated, r.Result(run).Reason)
	assert.Error(t, startWorker(t, r, r.Client), "the setting admits only the namespace that it names")
}

func TestAWorkerThatIsLeftInTheOldNamespaceEndsNoRun(t *testing.T) {
	t.Parallel()
	r, run := waitingRun(t)
	tamper(t, r, `UPDATE temporal_namespace SET id = 'moved'`)
	require.NoError(t, r.Temporal.TerminateWorkflow(r.Ctx, workflowID(r, run), "", ""))
	assert.Never(t, func() bool {
		info, err := run.Info(r.Ctx)
		return err == nil && info.Status.Finished()
	}, 6*time.Second, 100*time.Millisecond)
}
