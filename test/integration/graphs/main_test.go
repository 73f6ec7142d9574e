package graphs

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

// desk is the tools of the harness "desk", and what was done with them.
type desk struct {
	*temporaltest.Rig
	t testing.TB

	mu    sync.Mutex
	done  []string
	gates map[string]chan struct{}
}

type word struct {
	Word string `json:"word"`
}

type size struct {
	Letters int `json:"letters"`
}

// tools: say and send return their word, and send needs approval. hold returns
// once its word's gate is open. attempt and stall are effects like send: until the
// gate is open, attempt fails without doing anything, and stall does not return.
func (d *desk) tools() []harness.Ability {
	work := func(_ context.Context, in word) (string, error) {
		d.mu.Lock()
		d.done = append(d.done, in.Word)
		d.mu.Unlock()
		time.Sleep(20 * time.Millisecond) // long enough to overlap
		switch in.Word {
		case "fail":
			return "", errors.New("no good")
		case "lost":
			return "", harness.ErrUncertain
		}
		return in.Word, nil
	}
	hold := func(ctx context.Context, in word) (string, error) {
		select {
		case <-d.gate(in.Word):
			return in.Word, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	// fickle is like send, but its third inspection fails.
	fickle, inspections := harness.NewTool("fickle", "", harness.Network, work), new(atomic.Int32)
	fickle.Inspect = func(context.Context, json.RawMessage) (harness.Intent, error) {
		if inspections.Add(1) == 3 {
			return harness.Intent{}, errors.New("the file has changed")
		}
		return harness.Intent{}, nil
	}
	return []harness.Ability{
		fickle,
		harness.NewTool("say", "", harness.ReadOnly, work),
		harness.NewTool("send", "", harness.Network, work),
		harness.NewTool("attempt", "", harness.Network, func(ctx context.Context, in word) (string, error) {
			select {
			case <-d.gate(in.Word):
				return work(ctx, in)
			default:
				return "", errors.New("not yet")
			}
		}),
		harness.NewTool("stall", "", harness.Network, func(ctx context.Context, in word) (string, error) {
			_, _ = work(ctx, in)
			return hold(ctx, in)
		}),
		harness.NewTool("measure", "", harness.ReadOnly, func(_ context.Context, in word) (size, error) { return size{len(in.Word)}, nil }),
		harness.NewTool("double", "", harness.ReadOnly, func(_ context.Context, in size) (int, error) { return 2 * in.Letters, nil }),
		harness.NewTool("hold", "", harness.ReadOnly, hold),
	}
}

func (d *desk) gate(name string) chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gates[name] == nil {
		d.gates[name] = make(chan struct{})
	}
	return d.gates[name]
}

func (d *desk) open(gates ...string) {
	for _, name := range gates {
		close(d.gate(name))
	}
}

func (d *desk) said() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return append([]string(nil), d.done...)
}

// newDesk gives the harness "desk", and each one in options, the desk's tools.
func newDesk(t testing.TB, options belay.WorkerOptions, replies script.Script) *desk {
	return newDeskOn(t, "", options, replies)
}

func newDeskOn(t testing.TB, database string, options belay.WorkerOptions, replies script.Script) *desk {
	d := &desk{t: t, gates: map[string]chan struct{}{}}
	options.Harnesses = append(options.Harnesses, harness.Definition{ID: "desk"})
	for i := range options.Harnesses {
		options.Harnesses[i].Abilities = d.tools()
	}
	if options.Providers == nil {
		options.Providers = temporaltest.Script(replies)
	}
	if database == "" {
		d.Rig = temporaltest.New(t, options)
	} else {
		d.Rig = temporaltest.NewOn(t, database, options)
	}
	return d
}

func (d *desk) run(g graph.Graph, adjust ...func(*belay.Request)) *belay.Run {
	d.t.Helper()
	req := belay.Request{Harness: "desk", Graph: &g}
	for _, f := range adjust {
		f(&req)
	}
	return d.Begin(req)
}

func unattended(req *belay.Request) { req.Approve = approvals.AllowAll }

func (d *desk) completes(run *belay.Run) harness.Result {
	d.t.Helper()
	result := d.Result(run)
	require.Equal(d.t, harness.Completed, result.Status, "%s: %s", result.Reason, result.Error)
	return result
}

// leavesNothingOpen checks the store and Temporal once a run has ended.
func (d *desk) leavesNothingOpen(run *belay.Run) {
	d.t.Helper()
	open := map[string]int{}
	for _, event := range d.Events(run) {
		switch event.Type {
		case harness.RunStarted:
			open["run "+event.RunID]++
			require.Eventually(d.t, func() bool {
				described, err := d.Temporal.DescribeWorkflowExecution(d.Ctx, d.Tenant+"/"+event.RunID, "")
				return err != nil || described.WorkflowExecutionInfo.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING
			}, time.Minute, 20*time.Millisecond, event.RunID)
		case harness.RunFinished:
			open["run "+event.RunID]--
		case harness.ApprovalRequested:
			open["approvals"]++
		case harness.ApprovalDecided:
			open["approvals"]--
		case harness.NodeStarted:
			open["node "+event.RunID+"/"+temporaltest.Data[harness.NodeReport](d.t, event).ID] = 1
		case harness.NodeFinished:
			open["node "+event.RunID+"/"+temporaltest.Data[harness.NodeReport](d.t, event).ID] = 0
		}
	}
	for what, n := range open {
		assert.Zero(d.t, n, what)
	}
	assert.Zero(d.t, d.Result(run).Budget.ModelCalls.Reserved)
}

func call(id, tool, text string) graph.Node { return graph.Tool(id, tool, word{text}) }

func statuses(result harness.Result) map[string]string {
	all := map[string]string{}
	for _, node := range result.Nodes {
		all[node.ID] = string(node.Status)
	}
	return all
}

func parse(t testing.TB, yaml string) graph.Graph {
	t.Helper()
	g, err := graph.Parse("graph.yaml", []byte(yaml))
	require.NoError(t, err)
	return g
}
