package fleet_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/testenv"
)

// tab is a page in Chromium, driven over its debugging pipe.
type tab struct {
	t       *testing.T
	to      *os.File
	from    *bufio.Reader
	last    int
	session string
}

func openTab(t *testing.T) *tab {
	commandsIn, commandsOut, err := os.Pipe()
	require.NoError(t, err)
	answersIn, answersOut, err := os.Pipe()
	require.NoError(t, err)
	cmd := exec.Command(testenv.Program(t, "chromium"), "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
		"--user-data-dir="+t.TempDir(), "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--window-size=1500,1400", "--remote-debugging-pipe")
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{commandsIn, answersOut}, &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, cmd.Start())
	require.NoError(t, commandsIn.Close())
	require.NoError(t, answersOut.Close())
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		_, _, _ = cmd.Wait(), commandsOut.Close(), answersIn.Close()
	})

	b := &tab{t: t, to: commandsOut, from: bufio.NewReader(answersIn)}
	var made struct{ TargetID, SessionID string }
	b.send("Target.createTarget", params{"url": "about:blank"}, &made)
	b.send("Target.attachToTarget", params{"targetId": made.TargetID, "flatten": true}, &made)
	b.session = made.SessionID
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(b.evaluate("document.body.innerText"))
			b.shoot("failed")
		}
	})
	return b
}

type params map[string]any

// send decodes a command's result, if it has one. One that meets a page that is
// still loading has none.
func (b *tab) send(method string, with params, result any) {
	b.last++
	command := params{"id": b.last, "method": method, "params": with}
	if b.session != "" {
		command["sessionId"] = b.session
	}
	data, err := json.Marshal(command)
	require.NoError(b.t, err)
	_, err = b.to.Write(append(data, 0))
	require.NoError(b.t, err)
	for {
		data, err := b.from.ReadBytes(0)
		require.NoError(b.t, err)
		answer := struct {
			ID     int
			Result any
		}{Result: result}
		require.NoError(b.t, json.Unmarshal(data[:len(data)-1], &answer))
		if answer.ID == b.last {
			return
		}
	}
}

func (b *tab) evaluate(expression string) string {
	var evaluated struct{ Result struct{ Value string } }
	b.send("Runtime.evaluate", params{"expression": expression}, &evaluated)
	return evaluated.Result.Value
}

// await returns an expression's text once it has any.
func (b *tab) await(format string, args ...any) (text string) {
	b.t.Helper()
	expression := fmt.Sprintf(format, args...)
	eventually(b.t, expression, func() bool { text = b.evaluate(expression); return text != "" })
	return text
}

// press focuses and clicks the visible element that has a selector and a text.
func (b *tab) press(selector, text string) {
	b.t.Helper()
	b.await(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility() && !e.disabled && e.textContent.includes(%q))
		.slice(0, 1).map(e => (e.click(), e.focus(), "pressed")).join()`, selector, text)
}

func (b *tab) fill(selector, text string) {
	b.t.Helper()
	b.press(selector, "")
	b.send("Input.insertText", params{"text": text}, nil)
}

// shoot keeps a screenshot, if the test is run with -artifacts.
func (b *tab) shoot(name string) {
	var shot struct{ Data []byte }
	b.send("Page.captureScreenshot", params{}, &shot)
	write(b.t, filepath.Join(b.t.ArtifactDir(), name+".png"), string(shot.Data))
}

func TestTemporalUIShowsAWaitingRunAndApprovesIt(t *testing.T) {
	testenv.Long(t)
	t.Parallel()
	server := startConsoleServer(t)
	c := newCluster(t, server.DevServer)
	w := c.newWorker("").start()
	w.awaitReadiness(http.StatusOK)
	const command = "touch made # `a` [b](http://127.0.0.1/) <b>c</b>"
	workspace := w.workspace("acme", "site")
	run, err := c.connect().As("acme", "ada").Start(t.Context(), belay.Request{
		ID: "fix-site", Session: "monday", Input: "Make the file.", Model: c.model(replies(shell(command))), Workspace: workspace,
	})
	require.NoError(t, err)
	indexed := func(state harness.Status) string {
		query := fmt.Sprintf(`BelayState="%s" AND BelayTenant="acme" AND BelayHarness="coder" AND BelaySession="monday"`, state)
		eventually(t, query, func() bool {
			found, err := server.Client().CountWorkflow(t.Context(), &workflowservice.CountWorkflowExecutionsRequest{Query: query})
			return err == nil && found.GetCount() == 1
		})
		return url.QueryEscape(query)
	}

	b := openTab(t)
	b.send("Page.navigate", params{"url": server.ui + "/namespaces/default/workflows?query=" + indexed(harness.AwaitingInput)}, nil)
	b.press("td a", "acme/fix-site")
	b.press("a", "User Metadata")
	const shown = `[...document.querySelectorAll("iframe")].flatMap(f => [...f.contentDocument.querySelectorAll(%q)]).map(e => e.textContent).join("|")`
	payload := b.await(shown, "pre")
	assert.Contains(t, b.await(shown, "p code"), "shell|"+command+"|belay show fix-site --tenant acme|approval")
	assert.Empty(t, b.evaluate(fmt.Sprintf(shown, "a, b")), "the model's text has become markup")
	b.shoot("waiting")

	b.press("button", "More Actions")
	b.press("[role=menuitem]", "Send a Signal")
	b.press("dialog[open] button[aria-haspopup]", "")
	b.press("dialog[open] [role=option]", "approval")
	b.fill("dialog[open] .cm-content", payload)
	b.shoot("signal")
	b.press("dialog[open] button[type=submit]", "")

	indexed(harness.Completed)
	assert.FileExists(t, filepath.Join(workspace, "made"))
	changes := 0
	for _, event := range events(t, server.Client(), run) {
		if event.GetUpsertWorkflowSearchAttributesEventAttributes() != nil {
			changes++
		}
	}
	assert.Equal(t, 4, changes, "running, waiting, running and completed")
}
