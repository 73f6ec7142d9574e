package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/budgets"
	"github.com/belay/belay/model/endpoint"
)

func TestModelsListsAnEndpointsModelsAsATableOrAsJSON(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/v1/models", r.URL.Path)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"object": "list", "data": [{"id": "small", "object": "model"}]}`)
	}))
	defer server.Close()
	homeWithSettings(t, `
providers:
  work:
    api: openai
    base_url: `+server.URL+`/v1
    models: {big: {context_window: 200000, images: true}}
prices: {work/big: {input: 3, output: 15}}
`)

	stdout, stderr, status := commandLine(t, "models", "work")
	require.Zero(t, status, stderr)
	assert.Regexp(t, `^MODEL +WINDOW +\$ IN +\$ CACHED +\$ OUT +IMAGES +EFFORT\n`+
		`work/big +200,000 +3(\.00)? +3(\.00)? +15(\.00)? +yes +-\nwork/small +\S+ +- +- +- .*\n$`, stdout)

	stdout, _, _ = commandLine(t, "models", "work/b", "--json")
	var models []endpoint.ModelInfo
	require.NoError(t, json.Unmarshal([]byte(stdout), &models))
	require.Len(t, models, 1)
	assert.Equal(t, "work/big", models[0].Model)
	assert.Equal(t, 200_000, models[0].ContextWindow)
	assert.Equal(t, &budgets.Price{Input: 3 * budgets.Dollar, Output: 15 * budgets.Dollar}, models[0].Price)
	assert.True(t, models[0].Available)
}
