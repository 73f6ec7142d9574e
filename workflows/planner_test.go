package workflows_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/mock"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"

	"github.com/belay/belay/internal/graphs/drivername"
	"github.com/belay/belay/internal/telemetry/logging"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/workflows"
)

// answerWith registers an activity that always gives the same result.
func answerWith[Out any](env *testsuite.TestWorkflowEnvironment, name string, out Out, called func()) {
	env.RegisterActivityWithOptions(func(context.Context, wire.StepInput[any]) (wire.StepResult[Out], error) {
		called()
		return wire.StepResult[Out]{Out: out}, nil
	}, activity.RegisterOptions{Name: name})
}

// The activities are stand-ins, because Temporal's test clock skips ahead only
// while no real activity is running.
func TestAStalledPlannerAddsLittleToTheHistory(t *testing.T) {
	t.Parallel()
	const stall = 3 * time.Hour
	var suite testsuite.WorkflowTestSuite
	suite.SetLogger(logging.Temporal(zap.NewNop()))
	env := suite.NewTestWorkflowEnvironment()
	env.SetTestTimeout(time.Minute)
	env.SetWorkerOptions(worker.Options{DeadlockDetectionTimeout: time.Minute})
	require.NoError(t, workflows.Register(env))

	var polls []time.Time
	plan := wire.RunSettings{Driver: drivername.Plan, HeartbeatTimeout: day, MaxHistoryEvents: 2000}
	answerWith(env, wire.Begin, plan, func() {})
	answerWith(env, wire.OpenGraph, wire.Opened{Planning: true, Streaming: true}, func() {})
	answerWith(env, wire.AdvanceGraph, wire.NextNodes{}, func() { polls = append(polls, env.Now()) })
	answerWith(env, wire.WritePlan, false, func() {})
	answerWith(env, wire.Finish, wire.Outcome{}, func() {})
	env.OnActivity(wire.WritePlan, mock.Anything, mock.Anything).After(stall).
		Return(wire.StepResult[bool]{}, temporal.NewNonRetryableApplicationError("the model gave up", "", nil))
	env.ExecuteWorkflow(wire.RunWorkflow, struct{}{})

	require.NoError(t, env.GetWorkflowError())
	require.Less(t, len(polls), 100, "a poll costs 11 events, and Temporal allows 51,200")
	assert.Greater(t, last(polls).Sub(polls[0]), stall*8/10)
	for i := 1; i < len(polls); i++ {
		silence := polls[i-1].Sub(polls[0])
		assert.LessOrEqual(t, polls[i].Sub(polls[i-1]), 3*time.Second+silence/10, "a frame waits for about a tenth of the silence before it")
	}
}
