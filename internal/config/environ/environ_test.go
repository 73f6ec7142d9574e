package environ

import (
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARunHasItsCommandsVariablesAndNoOtherTerminals(t *testing.T) {
	command := Vars{"PATH": "/a", "NODE_ENV": "test", "NODE_AUTH_TOKEN": "s", "EDITOR": "ed", "ORDERS_KEY": "mine"}
	run := Inherit(command, []string{"ORDERS_KEY", "DATABASE_URL"})
	assert.Equal(t, Vars{"PATH": "/a", "NODE_ENV": "test", "ORDERS_KEY": "mine"}, run.Vars, "only what the run reads is kept")

	worker := Vars{"PATH": "/b", "VIRTUAL_ENV": "/b/venv", "DATABASE_URL": "production", "ORDERS_KEY": "theirs", "OTHER": "1"}
	assert.Equal(t, Vars{"PATH": "/a", "NODE_ENV": "test", "ORDERS_KEY": "mine", "OTHER": "1"}, run.Over(worker))
	assert.Equal(t, worker, Run{}.Over(worker))
}

func TestPassedVariables(t *testing.T) {
	var run Run
	require.NoError(t, run.Pass([]string{"MODE=old", "FROM_SHELL", "EMPTY=", "MODE=a=b", "API_TOKEN=s"}, Vars{"FROM_SHELL": "x"}))
	assert.Equal(t, Vars{"FROM_SHELL": "x", "EMPTY": "", "MODE": "a=b", "API_TOKEN": "s"}, run.Vars)
	assert.Equal(t, []string{"FROM_SHELL", "EMPTY=", "MODE=a=b", "API_TOKEN"}, run.Passed)
	assert.ErrorContains(t, run.Pass([]string{"ABSENT"}, nil), "ABSENT is not set")

	for _, bad := range []string{"", "=made-up", "sk-made-up", "A B=made-up", "A=made-up\x00", "belay_home=made-up"} {
		err := CheckPassed([]string{"GOOD=1", bad}, OwnSettings)
		require.Error(t, err, bad)
		assert.NotContains(t, err.Error(), "made-up")
	}
}

func TestAFinishedRunKeepsNoSecret(t *testing.T) {
	folder := In(t.TempDir())
	run := Inherit(Vars{"PATH": "/a", "ORDERS_KEY": "made-up"}, []string{"ORDERS_KEY"})
	require.NoError(t, folder.Put("t/plain", run))
	require.NoError(t, run.Pass([]string{"MODE=test", "DB=postgres://me:made-up@db"}, nil))
	require.NoError(t, folder.Put("t/Plain", run))

	got, err := folder.Get("t/Plain")
	require.NoError(t, err)
	assert.Equal(t, run, got)
	info, err := os.Stat(folder.path("t/Plain"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	for _, key := range []string{"t/plain", "t/Plain", "t/Plain", "t/absent"} {
		require.NoError(t, folder.Finish(key))
	}
	assert.Equal(t, []string{"t/Plain"}, folder.Keys())
	got, err = folder.Get("t/Plain")
	require.NoError(t, err)
	assert.Equal(t, Run{Passed: []string{"MODE=test", "DB"}}, got)
}

func TestTheProxyComesFromTheVariables(t *testing.T) {
	vars := Vars{"https_proxy": "http://proxy.test:3128", "NO_PROXY": "inside.test"}
	proxy, err := vars.Proxy(httptest.NewRequest(http.MethodGet, "https://outside.test", nil))
	require.NoError(t, err)
	assert.Equal(t, "proxy.test:3128", proxy.Host)
	proxy, err = vars.Proxy(httptest.NewRequest(http.MethodGet, "https://inside.test", nil))
	require.NoError(t, err)
	assert.Nil(t, proxy)
}
