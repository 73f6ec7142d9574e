package orders_test

import (
	"fmt"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/examples/orders"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/workflows"
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

var (
	replies = belaytest.Script(
		belaytest.Call("lookup", `{"id": "42"}`), belaytest.Call("refund", `{"id": "42", "cents": 1900}`),
		belaytest.Say(`{"refunded": true, "reply": "We have refunded $19."}`))
	refunded = orders.Verdict{Refunded: true, Reply: "We have refunded $19."}
)

// setUp returns a shop, a function that lists its payments, and the options of a scripted agent.
func setUp(t *testing.T) (*orders.Shop, func() []string, belay.WorkerOptions) {
	var (
		mu   sync.Mutex
		paid []string
	)
	shop := &orders.Shop{Pay: func(_, order string, cents int) error {
		mu.Lock()
		defer mu.Unlock()
		paid = append(paid, fmt.Sprint(order, " ", cents))
		return nil
	}}
	agent, err := orders.Harness()
	require.NoError(t, err)
	agent.Models = map[string]harness.Model{harness.MainRole: {Name: temporaltest.Scripted}}
	return shop, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return paid
	}, belay.WorkerOptions{Harnesses: []harness.Definition{agent}}
}

func TestTheWorkflowAndItsAgentRunInTemporalsTestEnvironment(t *testing.T) {
	shop, payments, options := setUp(t)
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	env.RegisterActivity(shop)
	belaytest.Register(t, env, options, replies)
	env.ExecuteWorkflow(orders.Complaint, "42", "The vase arrived in pieces.")

	var verdict orders.Verdict
	require.NoError(t, env.GetWorkflowResult(&verdict))
	require.Equal(t, refunded, verdict)
	require.Equal(t, []string{"42 1900"}, payments())
}

func TestTheWorkflowCanBeTestedWithoutAnAgent(t *testing.T) {
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	env.RegisterWorkflowWithOptions(func(workflow.Context, workflows.ExecuteRequest) (workflows.ExecuteResult, error) {
		return workflows.ExecuteResult{RunID: "r", Status: harness.Stopped, Error: "budget exhausted"}, nil
	}, workflow.RegisterOptions{Name: workflows.ExecuteWorkflow})
	env.ExecuteWorkflow(orders.Complaint, "42", "Hello.")
	require.ErrorContains(t, env.GetWorkflowError(), "run r stopped: budget exhausted")
}

func TestGoAndPythonWorkflowsCallTheAgentOnARealServer(t *testing.T) {
	shop, payments, options := setUp(t)
	server := temporaltest.Server(t)
	agents, err := belay.Connect(t.Context(), belay.Config{Database: storetest.SQLite(t), Temporal: server.Client(), TaskQueue: orders.TaskQueue})
	require.NoError(t, err)
	defer agents.Close()
	options.Providers, options.StateDir = temporaltest.Script(replies), t.TempDir()
	w, err := orders.NewWorker(server.Client(), agents, shop, options)
	require.NoError(t, err)
	require.NoError(t, w.Start())
	defer w.Stop()

	run, err := server.Client().ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{TaskQueue: orders.TaskQueue}, orders.Complaint, "42", "It is broken.")
	require.NoError(t, err)
	var verdict orders.Verdict
	require.NoError(t, run.Get(t.Context(), &verdict))
	require.Equal(t, refunded, verdict)
	require.Equal(t, []string{"42 1900"}, payments())

	t.Run("Python", func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), testenv.PythonWith(t, "temporalio"), "-B", "../python/complaint.py", server.FrontendHostPort(), "42", "It is broken.")
		cmd.Env = []string{"HOME=" + t.TempDir()}
		cmd.Stderr = t.Output()
		out, err := cmd.Output()
		require.NoError(t, err)
		require.Equal(t, refunded.Reply+"\n", string(out))
		require.Len(t, payments(), 2)
	})
}
