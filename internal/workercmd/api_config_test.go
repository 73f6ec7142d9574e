package workercmd

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheAPIIsOffUnlessConfiguredAndOffersOnlyTheWorkersHarnesses(t *testing.T) {
	config, err := flags{file: settingsFile(t, "harnesses: [base]")}.load()
	require.NoError(t, err)
	assert.Nil(t, config.api)

	for settings, want := range map[string]string{
		"api: {}": "api: tokens_file is missing",
		"harnesses: [base]\napi: {harnesses: [coder]}": `api: the worker has no harness "coder"`,
	} {
		_, err := flags{file: settingsFile(t, settings)}.load()
		assert.ErrorContains(t, err, want)
	}
}
