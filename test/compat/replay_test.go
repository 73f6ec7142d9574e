package compat

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/zap"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/workflows"
)

// replayer notes the workflow types that are registered with it.
type replayer struct {
	worker.WorkflowReplayer
	types []string
}

func newReplayer(t *testing.T) *replayer {
	r := &replayer{WorkflowReplayer: worker.NewWorkflowReplayer()}
	require.NoError(t, workflows.Register(r))
	return r
}

func (r *replayer) RegisterWorkflowWithOptions(w any, options workflow.RegisterOptions) {
	r.types = append(r.types, options.Name)
	r.WorkflowReplayer.RegisterWorkflowWithOptions(w, options)
}

func (r *replayer) replay(workflowID string, history *historypb.History) error {
	return r.ReplayWorkflowHistoryWithOptions(logging.Temporal(zap.NewNop()), history,
		worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: workflowID}})
}

func eachHistory(t *testing.T, test func(t *testing.T, workflowID string, history *historypb.History)) {
	eachRelease(t, historiesFile, func(t *testing.T, content []byte) {
		var recordings []recording
		require.NoError(t, json.Unmarshal(content, &recordings))
		for _, recorded := range recordings {
			var history historypb.History
			require.NoError(t, protojson.Unmarshal(recorded.History, &history))
			test(t, recorded.WorkflowID, &history)
		}
	})
}

func TestEveryRecordedHistoryReplays(t *testing.T) {
	r := newReplayer(t)
	var types, drivers []string
	continued := false
	eachHistory(t, func(t *testing.T, workflowID string, history *historypb.History) {
		assert.NoError(t, r.replay(workflowID, history), workflowID)

		started := history.Events[0].GetWorkflowExecutionStartedEventAttributes()
		types, continued = append(types, started.GetWorkflowType().GetName()), continued || started.GetContinuedExecutionRunId() != ""
		for _, event := range history.Events {
			for _, payload := range event.GetActivityTaskCompletedEventAttributes().GetResult().GetPayloads() {
				var done wire.StepResult[wire.RunSettings]
				if json.Unmarshal(payload.GetData(), &done) == nil && done.Out.HeartbeatTimeout > 0 {
					drivers = append(drivers, done.Out.Driver)
				}
			}
		}
	})
	assert.True(t, continued, "no history continues as new")
	assert.Subset(t, types, r.types, "every workflow type needs a recorded history")
	assert.Subset(t, drivers, []string{"", drivername.Graph, drivername.Repeat, drivername.Plan, drivername.Team})
}

func TestReplayNoticesAHistoryThatTheCodeWouldNotMake(t *testing.T) {
	r, tried := newReplayer(t), 0
	eachHistory(t, func(t *testing.T, workflowID string, history *historypb.History) {
		first := slices.IndexFunc(history.Events, func(e *historypb.HistoryEvent) bool {
			return e.GetEventType() == enums.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED
		})
		if first < 0 || workflowID != "sqlite/cancelled" {
			return
		}
		history.Events[first].GetActivityTaskScheduledEventAttributes().ActivityType.Name = "belay.Other"
		assert.ErrorContains(t, r.replay(workflowID, history), "nondeterministic")
		tried++
	})
	assert.Positive(t, tried)
}
