package harness_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

func TestARolesSamplingSurvivesExportAndExtension(t *testing.T) {
	var catalog harness.Catalog
	parsed, err := catalog.Parse("h.yaml", []byte(`
id: h
models:
  main: {effort: XHigh, efforts: [Minimal, MAX], temperature: 0, fallback: [{model: a/b, temperature: 1.5}]}
`))
	require.NoError(t, err)
	want := harness.Model{
		Effort: "xhigh", Efforts: []string{"minimal", "max"}, Temperature: new(0.0),
		Fallback: []harness.Model{{Name: "a/b", Temperature: new(1.5)}},
	}
	extended, err := parsed.Extend(harness.Definition{ID: "more"})
	require.NoError(t, err)
	export, err := catalog.Export(extended)
	require.NoError(t, err)
	again, err := catalog.Parse("export", export)
	require.NoError(t, err)
	summary, err := again.Describe()
	require.NoError(t, err)
	assert.Equal(t, want, summary.Models[harness.MainRole])

	_, err = catalog.Parse("h.yaml", []byte("id: h\nmodels:\n  critic:\n    temperature: 7\n"))
	assert.ErrorContains(t, err, "h.yaml:4: models.critic.temperature: 7 is out of range")
}
