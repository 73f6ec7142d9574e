package e2e

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
)

// anotherTerminal returns the same machine, with an environment and a workspace that can
// change separately.
func (m *machine) anotherTerminal() *machine {
	return &machine{t: m.t, home: m.home, workspace: m.t.TempDir(), env: slices.Clone(m.env)}
}

// unsetKeys removes the keys that [machine.fakeModel] sets.
func (m *machine) unsetKeys() { m.setenv("OPENAI_API_KEY=", "ANTHROPIC_API_KEY=") }

// filesWith returns the files in the home that hold a text.
func (m *machine) filesWith(text string) (names []string) {
	require.NoError(m.t, filepath.WalkDir(m.home, func(path string, entry fs.DirEntry, _ error) error {
		if data, _ := os.ReadFile(path); entry != nil && entry.Type().IsRegular() && strings.Contains(string(data), text) {
			names = append(names, strings.TrimPrefix(path, m.home+"/"))
		}
		return nil
	}))
	return names
}

func (m *machine) login(provider, input string) result {
	cmd := m.command(binary, "login", provider)
	cmd.Stdin = strings.NewReader(input)
	return m.launch(cmd).wait()
}

func (m *machine) awaitPause(id string) {
	m.t.Helper()
	m.await("the run to pause", func() bool {
		info := m.info(id)
		require.Nil(m.t, info.Result)
		return info.Paused != nil
	})
}

func TestTwoTerminalsKeepTheirEnvironmentsThroughACrash(t *testing.T) {
	t.Parallel()
	first := newMachine(t)
	terminals := map[string]*machine{"first": first, "second": first.anotherTerminal()}
	const report = `echo "$(own-tool) $NODE_ENV $MODE $API_TOKEN" | tee -a log`
	runs, models := map[string]*process{}, map[string]*fakellm.Server{}
	for name, m := range terminals {
		require.NoError(t, os.Chmod(m.write("bin/own-tool", "#!/bin/sh\necho "+name), 0o755))
		m.setenv("PATH="+m.workspace+"/bin:"+os.Getenv("PATH"), "NODE_ENV="+name, "API_TOKEN=made-up-"+name)
		models[name] = m.fakeModel(fakellm.ByRound(callShell(report), fakellm.Say("Done.")))
		m.write("graph.yaml", fmt.Sprintf("name: g\nnodes: [{id: a, tool: shell, args: {command: %q}}, {id: b, depends_on: [a], agent: {prompt: work}}]", report))
		runs[name] = m.start("graph", "run", "graph.yaml", "--id", name, "--env", "MODE="+name, "--env", "API_TOKEN")
		m.await("the run to exist", func() bool { return m.run("show", name).code == 0 })
		m.awaitRequest(name)
	}
	assert.Empty(t, first.filesWith(fakellm.Key), "an exported provider key is never saved")

	// Either command may restart the host. Each then hands it its own key.
	first.killHost()
	for name, m := range terminals {
		for range 2 {
			m.ok("approve", name, m.awaitRequest(name).ID)
		}
		runs[name].wait().exits(0)
		assert.Equal(t, strings.Repeat(fmt.Sprintf("%[1]s %[1]s %[1]s made-up-%[1]s\n", name), 2), m.read("log"))
		assert.Equal(t, fmt.Sprintf("%[1]s %[1]s %[1]s [redacted]", name), strings.TrimSpace(lastRequest(models[name]).Last().Text))
	}
	first.ok("stop")
	for _, name := range first.filesWith("made-up-") {
		assert.Regexp(t, `^commands/\w+/output$`, name, "only the commands' own records hold what they printed")
	}
}

func TestALaterRunKeepsPlainEnvValuesAndAsksForSecrets(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		if strings.HasSuffix(req.Last().Text, "work") {
			return callShell(`echo "$MODE $API_TOKEN" >> log`)
		}
		return fakellm.Say("Done.")
	})
	m.ok("run", "--id", "r", "--approve", "all", "--env", "MODE=a,b", "--env", "API_TOKEN=one", "work")
	assert.Contains(t, m.run("continue", "r", "work").exits(2).stderr, "API_TOKEN is not set")
	m.ok("continue", "r", "--env", "API_TOKEN=two", "work")
	m.setenv("API_TOKEN=three", "MODE=ignored")
	m.ok("run", "--continue", "work")
	assert.Equal(t, "a,b one\na,b two\na,b three\n", m.read("log"))

	for _, bad := range []string{"OPENAI_API_KEY=made-up", "sk-made-up", "ABSENT"} {
		assert.NotContains(t, m.run("run", "--env", bad, "work").exits(2).stderr, "made-up")
	}
}

func TestARunGoesThroughItsOwnTerminalsProxy(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := m.fakeModel(fakellm.ByRound(fakellm.Say("Done.")))
	m.ok("run", "start the host with no proxy")

	target, err := url.Parse(llm.URL)
	require.NoError(t, err)
	var proxied atomic.Int32
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		proxied.Add(1)
		r.SetURL(target)
	}})
	t.Cleanup(proxy.Close)
	// Go never uses a proxy for an address that it sees to be loopback, and it compares
	// "localhost" in lower case only.
	m.setenv("HTTP_PROXY="+proxy.URL, "OPENAI_BASE_URL=http://LOCALHOST:"+target.Port()+"/v1")
	assert.Equal(t, "Done.", m.ok("run", "task"))
	assert.Positive(t, proxied.Load())
}

func TestReplacingTheHostKeepsTheKeysOfOpenRuns(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(callShell("touch made"), fakellm.Say("Done.")))
	id := m.ok("run", "--detach", "task")
	m.awaitRequest(id)
	pid := m.hostPID()

	m.unsetKeys()
	require.NoError(t, os.WriteFile(filepath.Join(m.home, "config.yaml"), []byte(`providers: {groq: {key_from: OTHER}}`), 0o600))
	m.await("the host to be replaced", func() bool { return m.run("doctor").stdout != "" && m.hostPID() != pid })
	m.ok("approve", id)
	assert.Equal(t, "Done.", m.ok("attach", id))
}

func TestLoginGivesARunningHostItsKey(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(fakellm.Say("Done.")))
	m.unsetKeys()
	m.run("run", "task").exits(1)
	pid := m.hostPID()

	for _, bad := range []string{"", "made-up\nkey", "OPENAI_API_KEY=made-up", `"made-up"`} {
		assert.NotContains(t, m.login("openai", bad).exits(2).stderr, "made-up")
	}
	for _, bad := range [][]string{{"openai", "sk-made-up"}, {"sk-made-up"}, {"ollama"}} {
		assert.NotContains(t, m.run(append([]string{"login"}, bad...)...).exits(2).stderr, "made-up")
	}
	m.login("OpenAI", "\ufeff"+fakellm.Key+"\r\n").exits(0)
	assert.Equal(t, "Done.", m.ok("run", "task"))
	assert.Equal(t, pid, m.hostPID())
	require.Equal(t, []string{"keys/OPENAI_API_KEY.json"}, m.filesWith(fakellm.Key))
	info, err := os.Stat(filepath.Join(m.home, "keys/OPENAI_API_KEY.json"))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())

	assert.Regexp(t, `openai +\d+ +ready`, m.ok("models"))
	assert.Regexp(t, "^ok", m.examine(0)["model"])
	m.ok("logout", "openai")
	m.run("run", "task").exits(1)

	term := m.openTerminal("login", "anthropic")
	term.see("API key for Anthropic:")
	term.press(fakellm.Key + "\r")
	assert.NotContains(t, term.exits(0), fakellm.Key)
	m.setenv("BELAY_MODEL=", "OLLAMA_HOST=127.0.0.1:"+fmt.Sprint(testenv.FreePort(t)))
	assert.Contains(t, m.run("run", "task").exits(0).stderr, `"belay login anthropic"`)
}

func TestARunThatHasLostItsKeyGoesOnWhenItGetsOne(t *testing.T) {
	t.Parallel()
	for name, supply := range map[string]func(keyed, keyless *machine){
		"login": func(_, keyless *machine) {
			assert.Contains(t, keyless.login("openai", fakellm.Key).exits(0).stderr, "Resumed 1 paused run")
		},
		"another command": func(keyed, _ *machine) { keyed.ok("run", "--detach", "another task") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			keyed := newMachine(t)
			keyed.fakeModel(fakellm.ByRound(callShell("touch made"), fakellm.Say("Done.")))
			keyless := keyed.anotherTerminal()
			keyless.unsetKeys()
			id := keyed.ok("run", "--detach", "task")
			keyed.awaitRequest(id)
			keyed.killHost()
			keyless.ok("approve", id)
			keyless.awaitPause(id)
			assert.Regexp(t, `(?s)no longer has this run's key.*belay login`, keyless.ok("show", id))

			supply(keyed, keyless)
			assert.Equal(t, "Done.", keyless.ok("attach", id))
		})
	}
}

func TestResumingFromAShellWithANewKeyReplacesARefusedOne(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	llm := m.fakeModel(fakellm.ByRound(callShell("touch made"), fakellm.Say("Done.")))
	target, err := url.Parse(llm.URL)
	require.NoError(t, err)
	var valid atomic.Value
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != valid.Load() {
			http.Error(w, "revoked", http.StatusUnauthorized)
			return
		}
		r.Header.Set("Authorization", "Bearer "+fakellm.Key)
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(w, r)
	}))
	t.Cleanup(gateway.Close)

	valid.Store("Bearer old")
	m.setenv("OPENAI_BASE_URL="+gateway.URL+"/v1", "OPENAI_API_KEY=old")
	id := m.ok("run", "--detach", "task")
	m.awaitRequest(id)
	valid.Store("Bearer new")
	m.ok("approve", id)
	m.awaitPause(id)

	m.setenv("OPENAI_API_KEY=new")
	assert.Contains(t, m.run("resume", id).exits(0).stderr, "now uses this shell's OPENAI_API_KEY")
	assert.Equal(t, "Done.", m.ok("attach", id))
}
