package offer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/graph"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/httpserver"
)

func TestABodyChoosesAmongWhatIsOffered(t *testing.T) {
	offered := Offer{
		Harnesses: []string{"a", "b"}, Models: []string{"x/y"}, Workspaces: map[string]string{"own": "/work/{tenant}/{user}"},
		Template: belay.Request{Approve: approvals.AllowEdits, Timeout: time.Minute, Sandbox: harness.SandboxRequired},
	}
	req, err := offered.Request(httpserver.Caller{Tenant: "acme", User: "ada"}, Start{Harness: "b", Model: "x/y", Workspace: "own", Approve: approvals.PlanOnly, TimeoutSeconds: 3600})
	require.NoError(t, err)
	assert.Equal(t, belay.Request{
		Harness: "b", Model: "x/y", Workspace: "/work/acme/ada", Approve: approvals.PlanOnly, Timeout: time.Minute, Sandbox: harness.SandboxRequired,
	}, req)
}

func TestABodyTunesTheModelWithinTheOperatorsOutputLimit(t *testing.T) {
	offered := Offer{Harnesses: []string{"a"}, Template: belay.Request{Effort: "low", Temperature: new(1.0), MaxOutputTokens: 500}}
	body := Start{Temperature: new(0.0), MaxOutputTokens: 9000, OutputSchema: []byte(`{}`)}
	req, err := offered.Request(httpserver.Caller{}, body)
	require.NoError(t, err)
	assert.Equal(t, belay.Request{Harness: "a", Effort: "low", Temperature: new(0.0), MaxOutputTokens: 500, OutputSchema: []byte(`{}`)}, req)

	offered.Template.OutputSchema = []byte(`{"type": "object"}`)
	_, err = offered.Request(httpserver.Caller{}, body)
	assert.ErrorContains(t, err, "sets output_schema itself")
}

func TestAGraphCanNameOnlyTheHarnessesOnOffer(t *testing.T) {
	offered := Offer{Harnesses: []string{"a"}}
	start := func(nodes string) error {
		_, err := offered.Request(httpserver.Caller{}, Start{Graph: []byte(`{"nodes": [` + nodes + `]}`)})
		return err
	}
	const own, other = `{"id": "n", "agent": {"prompt": "p", "harness": "a"}}`, `{"id": "n", "agent": {"prompt": "p", "harness": "b"}}`
	assert.ErrorContains(t, start(own), "lets no request set graph")
	offered.AllowGraphs = true
	assert.NoError(t, start(own))
	assert.ErrorContains(t, start(other), "harness must be one of")
	assert.ErrorContains(t, start(`{"id": "outer", "sequence": [`+other+`]}`), "harness must be one of")
}

func TestAnObjectAsInputIsLaidOverTheStateOfAGraph(t *testing.T) {
	body := Start{Input: `{"k": 1}`, Graph: []byte(`{"state": {"k": 0, "other": 2}, "nodes": [{"id": "a", "set": {"x": "state.k"}}]}`)}
	req, err := Offer{Harnesses: []string{"a"}, AllowGraphs: true}.Request(httpserver.Caller{}, body)
	require.NoError(t, err)
	assert.Equal(t, graph.State{"k": []byte("1"), "other": []byte("2")}, req.Graph.State)
}
