package local

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"

	"github.com/belay/belay/internal/wire"
)

func TestSweepsOfOldRunsKeepNoHostAwake(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.ensure()
	c := r.client()
	_, err := c.ScheduleClient().Create(r.ctx, client.ScheduleOptions{
		ID: wire.PruneSchedule(taskQueue), TriggerImmediately: true,
		Spec:   client.ScheduleSpec{Intervals: []client.ScheduleIntervalSpec{{Every: time.Hour}}},
		Action: &client.ScheduleWorkflowAction{Workflow: wire.PruneWorkflow, TaskQueue: "unserved"},
	})
	require.NoError(t, err)
	r.eventually("the Schedule and its sweep are listed", func() bool {
		open, countErr := c.CountWorkflow(r.ctx, &workflowservice.CountWorkflowExecutionsRequest{Query: "ExecutionStatus = 'Running'"})
		list, err := c.ScheduleClient().List(r.ctx, client.ScheduleListOptions{})
		return countErr == nil && open.GetCount() > 0 && err == nil && list.HasNext()
	})
	busy, err := hasWork(c, time.Now().Add(-time.Hour))
	require.NoError(t, err)
	assert.False(t, busy)
}
