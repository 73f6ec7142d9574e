package workercmd

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/approvals"
)

func settingsFile(t *testing.T, text string) string {
	for _, name := range []string{"BELAY_WORKER_CONFIG", "BELAY_LISTEN", "BELAY_TASK_QUEUE", "BELAY_HOME", "BELAY_WORKSPACE_ROOTS", "BELAY_DATABASE_URL"} {
		t.Setenv(name, "")
	}
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "work", "inner"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "support.yaml"), []byte("id: support\nextends: base\n"), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "worker.yaml"), []byte(text), 0o644))
	return filepath.Join(dir, "worker.yaml")
}

func TestFlagOutranksVariableOutranksFile(t *testing.T) {
	file := settingsFile(t, "\ufefflisten: ':1'\r\n\r\ntask_queue: file\r\nstate_dir: state\r\nharnesses: [coder, support.yaml]\r\nworkspace_roots:\r\n  - work/{tenant}\r\n")
	t.Setenv("BELAY_LISTEN", ":2")
	t.Setenv("BELAY_TASK_QUEUE", "variable")
	config, err := flags{file: file, listen: ":3"}.load()
	require.NoError(t, err)

	dir, options := filepath.Dir(file), config.workerOptions()
	assert.Equal(t, []string{":3", "variable", dir + "/state"}, []string{config.Listen, config.TaskQueue, config.StateDir})
	assert.Equal(t, []string{dir + "/work/{tenant}"}, options.Confinement.WorkspaceRoots)
	assert.Contains(t, options.Confinement.Hidden, file)
	require.Len(t, options.Harnesses, 2)
	assert.Equal(t, "support", options.Harnesses[1].ID)
	assert.True(t, options.Temporal.DisableEagerActivities)
}

func TestPolicyAndGrantsReachTheWorker(t *testing.T) {
	config, err := flags{file: settingsFile(t, "policy:\r\n  - {command: git push, action: deny}\r\ngrants: {tools: []}\r\n")}.load()
	require.NoError(t, err)
	options := config.workerOptions()
	assert.Equal(t, approvals.Rules{{Command: "git push", Action: approvals.Deny}}, options.Confinement.Policy)
	assert.False(t, options.Grants.AllowsTool("shell"))
	assert.True(t, options.Grants.AllowsRole("main"))
}

func TestBadSettingsAreNamedBeforeAnythingIsDialled(t *testing.T) {
	for text, want := range map[string]string{
		"private: true":                                                             "set BELAY_DATABASE_URL",
		"workspace_root: [work]":                                                    "worker.yaml:1",
		"workspace_roots: [absent]":                                                 "absent is not a folder",
		"workspace_roots: [support.yaml]":                                           "is not a folder",
		"workspace_roots: ['']":                                                     "empty entry",
		"workspace_roots: ['{tenant}/work']":                                        "only as the last part",
		"workspace_roots: ['work/{Tenant}']":                                        "only as the last part",
		"workspace_roots: [work, 'work/inner/{tenant}']":                            "overlap",
		"workspace_roots: ['work/{tenant}']\nsandbox: off":                          "only the sandbox",
		"policy: [{tool: shell, action: allow}]":                                    "policy[0].action: a worker's policy can only ask or deny",
		"policy: [{tool: shell, action: forbid}]":                                   "policy[0].action",
		"policy: [{when: 'args.', action: deny}]":                                   "policy[0].when",
		"policy: [{tools: shell, action: deny}]":                                    "worker.yaml:1",
		"grants: {tool: [shell]}":                                                   "worker.yaml:1",
		"sandbox: strict":                                                           "off, best-effort or required",
		"harnesses: [codr]":                                                         "codr",
		"harnesses: [coder, coder]":                                                 "an earlier one",
		"requests_per_minute: {antropic: 5}":                                        "anthropic",
		"requests_per_minute: {openai: 0}":                                          "leave it out",
		"max_cached_runs: 0":                                                        "at least 2",
		"max_activities: 0":                                                         "at least 1",
		"heartbeat_timeout: 30":                                                     "like 90s",
		"command_limits: {memory: 2}":                                               "like 512MiB",
		"command_limits: {memory: '1,5 GB'}":                                        "like 512MiB",
		"command_limits: {processes: -1}":                                           "command_limits: a limit cannot be negative",
		"repositories: {a: {url: /a.git}}":                                          "repositories.a: list the tenants",
		"repositories: {a: {url: a.git, tenants: [t]}}":                             "repositories.a.url: write an address",
		"repositories: {a: {url: 'https://u:p@h/a'}}":                               "use username and token_file",
		"repositories: {a: {url: 'g@h:a', token_file: t}}":                          "a token works only",
		"repositories: {a b: {url: /a, tenants: [t]}}":                              `"a b" is not valid`,
		"repositories: {a: {url: /a, tenants: [t], refs: ['[']}}":                   "repositories.a.refs[0]",
		"repositories: {a: {url: 'http://h/a', token_file: t}}":                     "a token works only",
		"repositories: {a: {url: 'ssh://u:p@h/a'}}":                                 "use username and token_file",
		"repositories: {a: {url: 'https://h/a', tenants: [t], token_file: /etc/t}}": "a folder of its own",
		"listen: 9090":                                                              "HOST:PORT",
	} {
		var stderr strings.Builder
		assert.Equal(t, exitUsage, Main(t.Context(), []string{"--config", settingsFile(t, text)}, &stderr, &stderr), text)
		assert.Contains(t, stderr.String(), want, text)
	}
}
