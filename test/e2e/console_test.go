package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakegmail"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/model"
)

// lastMessage returns what the model was last told, without the context that comes before a task.
func lastMessage(req fakellm.Request) string {
	last := req.Last()
	if last.Role == model.User {
		return last.Text[strings.LastIndex(last.Text, "\n")+1:]
	}
	return last.Text
}

// answerByTask gives the first reply that belongs to a task, and then repeats what it is told.
func answerByTask(first map[string]fakellm.Reply) func(fakellm.Request) fakellm.Reply {
	return func(req fakellm.Request) fakellm.Reply {
		if reply, found := first[lastMessage(req)]; found {
			return reply
		}
		return fakellm.Say("I was told: ", lastMessage(req))
	}
}

func TestEveryKindOfRequestIsAnsweredInTheInbox(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	var mended atomic.Bool
	edit := fakellm.CallTool("edit_file", `{"path":"a.txt","old_text":"old","new_text":"new"}`)
	edit.Text = []string{"The word is out of date."}
	answer := answerByTask(map[string]fakellm.Reply{
		"edit": edit, "append": callShell("echo asked >> log"),
		"inquire": fakellm.CallTool("request_input", `{"question":"Which colour?","choices":["red","blue"]}`),
	})
	m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		if lastMessage(req) == "pause" && !mended.Load() {
			return fakellm.Reply{Status: 429, Error: "slow down", RetryAfter: time.Hour}
		}
		return answer(req)
	})
	m.write("a.txt", "old\n")
	b := m.openConsole()
	b.see("Nothing needs you")
	b.checkLayout("inbox-empty")
	begin := func(id, task string) { m.ok("run", "--detach", "--id", id, task) }
	answerOf := func(id string) string { return m.ok("attach", id) }

	begin("edit", "edit")
	b.see("Approve edit_file?", "The word is out of date.", "-old", "+new", "It expires in 7 days")
	b.checkLayout("inbox-diff")
	b.press("Approve")
	b.see("Nothing needs you")
	answerOf("edit")
	assert.Equal(t, "new\n", m.read("a.txt"))

	begin("edited", "append")
	b.press("Edit the arguments")
	b.fill("arguments", `{"comand": "echo"}`)
	b.press("Approve with these arguments")
	b.see("the edited arguments are not valid")
	b.checkLayout("inbox-edit")
	b.fill("arguments", `{"command": "echo edited >> log"}`)
	b.press("Approve")
	b.see("so nothing was approved")
	b.press("Approve with these arguments")
	assert.Contains(t, answerOf("edited"), "echo edited", "the model is told what ran")
	b.see("Nothing needs you")

	begin("denied", "append")
	b.see("echo asked")
	b.fill("reason", "Not today.")
	time.Sleep(700 * time.Millisecond) // A request that has only just appeared cannot be answered.
	b.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Enter))
	assert.Contains(t, answerOf("denied"), "Not today.")
	assert.Equal(t, "edited\n", m.read("log"))
	b.see("Nothing needs you")

	begin("elsewhere", "append")
	b.see("echo asked")
	m.ok("deny", "elsewhere")
	b.see("Nothing needs you")

	begin("inquire", "inquire")
	begin("pause", "pause")
	b.see("Which colour?", "A run is paused", "slow down")
	b.checkLayout("inbox-question")
	b.press("blue")
	assert.Contains(t, answerOf("inquire"), "blue")
	mended.Store(true)
	m.await("the question to go", func() bool { return !strings.Contains(b.text(), "Which colour?") })
	b.press("Try again now")
	assert.Equal(t, "I was told: pause", answerOf("pause"))
}

func TestARunIsStartedFollowedAndUndoneInTheConsole(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(answerByTask(map[string]fakellm.Reply{
		"Write the notes": {Text: []string{"I'll **plan** first."}, Calls: append(
			fakellm.CallTool("update_plan", `{"steps":[{"step":"Take notes","status":"in_progress"}]}`).Calls,
			callShell("echo noted > notes.txt; echo wai''ting; until [ -e .git/go ]; do sleep 0.1; done").Calls...)},
		"linger": callShell("echo lin''gering; sleep 600"),
	}))
	m.write(".git/keep", "")
	b := m.openConsole()
	b.press("Runs")
	b.see("No runs yet")
	b.press("New run")
	b.fill("input", "Write the notes")
	b.fill("workspace", "relative")
	b.fill("approve", "all")
	b.press("Start")
	b.see("must be an absolute path")
	b.fill("workspace", m.workspace)
	b.checkLayout("new")
	b.press("Start")
	b.see("I'll plan first.", "Take notes", "waiting", "Model calls")
	first := b.location()
	b.fill("text", "Be brief.")
	b.press("Steer")
	b.see("Sent. The model reads it", "queued")
	b.fill("text", "Then say more.")
	b.press("Send after the answer")
	b.see("Sent. The agent takes it up")
	b.checkLayout("run-working")

	m.killHost()
	b.see("The server cannot be reached")
	m.write(".git/go", "")
	m.ok("env") // This starts the host again.
	b.see("I was told: Be brief.", "I was told: Then say more.", "Changed files", "notes.txt")
	assert.Equal(t, 1, strings.Count(b.text(), "I'll plan first."))
	assert.NotContains(t, b.text(), "cannot be reached")
	b.checkLayout("run-finished")

	b.press("Timeline")
	b.see("shell")
	b.checkLayout("timeline")
	b.press("Changes")
	b.see("+noted")
	b.checkLayout("changes")
	b.press("Undo")
	b.see("Reverted 1 file")
	assert.Empty(t, m.read("notes.txt"))

	b.do(chromedp.Navigate(first))
	b.fill("text", "In a fork.")
	b.press("Fork a new session")
	b.see("I was told: In a fork.")
	b.fill("text", "linger")
	b.press("Continue in a new run")
	b.see("lingering")
	b.press("Cancel the run")
	b.see("cancelled")

	b.open("/runs")
	b.see("Write the notes", "In a fork.")
	m.ok("run", "From the shell")
	b.see("From the shell")
	b.checkLayout("runs")
	b.fill("q", "SHELL"+kb.Enter)
	m.await("the search", func() bool {
		return strings.Contains(b.text(), "From the shell") && !strings.Contains(b.text(), "In a fork.")
	})
	b.open("/runs?status=failed")
	b.see("No run matches")
	b.open("/runs/absent")
	b.see("Not found")
	b.checkLayout("not-found")

	b.do(chromedp.Navigate(first))
	b.press("Temporal UI")
	b.see("Event History")
	assert.Contains(t, b.location(), "/namespaces/default/workflows/default%2F")
}

func TestAGraphIsDrawnLiveAndItsNodesOpen(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(answerByTask(nil))
	m.write("g.yaml", `
nodes:
  - {id: fetch, tool: shell, args: {command: "echo fet''ched"}}
  - {id: build, depends_on: [fetch], tool: shell, args: {command: "until [ -e go ]; do sleep 0.1; done"}}
  - {id: review, depends_on: [fetch], agent: {prompt: Review it.}}
  - {id: publish, depends_on: [build, review], tool: shell, args: {command: "true"}}
`)
	id := m.ok("graph", "run", "g.yaml", "--approve", "all", "--detach")
	b := m.openConsole()
	b.open("/runs/" + id + "/graph")
	hasStatus := func(node, status string) {
		m.await(node+" to be "+status, func() bool { return evaluate[bool](b, `document.querySelector("#node-`+node+`.`+status+`") !== null`) })
	}
	hasStatus("build", "running")
	hasStatus("review", "completed")
	b.press("fetch")
	b.see("fetched")
	b.checkLayout("graph")
	m.write("go", "")
	hasStatus("publish", "completed")
	m.await("the run's end", func() bool { return !strings.Contains(b.text(), "Cancel the run") })
	b.press("review")
	b.press("Open the node's own run")
	b.see("Child of", "I was told: Review it.")
}

func TestAWatchIsPolledPausedAndResolvedInTheConsole(t *testing.T) {
	t.Parallel()
	m, hook := newMachine(t), mailtest.NewHook(t)
	gmail := m.fakeGmail()
	b := m.openConsole()
	b.press("Watches")
	b.see("No watches yet")
	gmail.WriteToken(t, m.workspace)
	m.ok("watch", "add", m.write("inbox.yaml", "id: inbox\n"+gmailSource+"notify: {type: webhook, url: "+hook.URL+"}\ncooldown: 0s\n"))
	b.see("Nothing is waiting to be sent")
	b.checkLayout("watches")

	gmail.Add(fakegmail.Mail{Subject: hostileText})
	hook.Script(mailtest.LoseReply)
	b.press("inbox")
	b.press("Poll now")
	b.see("It arrived")
	b.checkLayout("watch")
	b.press("Inbox")
	b.see("Did this digest arrive?")
	b.press("It arrived")
	b.see("Nothing needs you")
	assert.Len(t, hook.Payloads(), 1)

	b.open("/watches/inbox")
	b.press("Pause")
	b.see("Resume")
	assert.EqualValues(t, "paused", m.watchStatus().State)
	b.press("Sign out")
	b.see(`Run "belay console"`)
	b.checkLayout("sign-in")
}

const hostileText = `<img src=x onerror="window.ran=1"><script>window.ran=1</script>`

func TestTextFromModelsToolsAndFileNamesStaysText(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	const fileName = `<img src=x onerror=window.ran=1>.txt`
	m.fakeModel(func(req fakellm.Request) fakellm.Reply {
		reply := fakellm.Say(hostileText+"\n\n", "[a](javascript:window.ran=1) [b](JaVa&#83;cript:x) <javascript:x> ![c](http://127.0.0.1:1/c.png) [d](../control) The end.")
		if req.Round == 0 {
			reply.Calls = callShell("echo '" + hostileText + "' | tee '" + fileName + "'").Calls
		}
		return reply
	})
	m.ok("run", "--detach", "--id", "r", hostileText)
	b := m.openConsole()
	check := func(path, text string) {
		b.open(path)
		b.see(text)
		assert.Equal(t, "undefined 0", evaluate[string](b, `typeof window.ran + " " +
			document.querySelectorAll("main img, main script, [onerror], .markdown a:not([href^=http])").length`), path)
	}
	check("/", "tee '"+fileName)
	b.press("Approve")
	m.ok("attach", "r")
	check("/runs", "<img src=x")
	check("/runs/r", fileName)
	check("/runs/r/changes", "+"+hostileText)
	check("/runs/r/timeline", "<img src=x")
	b.checkLayout("long-lines")
}

func TestTheLocalHostServesTheAPIAndTheConsoleOnlyToItsTokens(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(answerByTask(nil))
	variable := func(name string) string {
		return regexp.MustCompile(name + `='(.*)'`).FindStringSubmatch(m.ok("env", "--user", "ada"))[1]
	}
	api, token := variable("BELAY_API_URL"), variable("BELAY_API_TOKEN")
	client := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	send := func(method, url, token, body string) (status int, answer []byte) {
		request, err := http.NewRequest(method, url, strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err = io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, answer
	}

	status, answer := send(http.MethodPost, api+"/v1/runs", token, `{"input": "Hello.", "workspace": `+strconv.Quote(m.workspace)+`}`)
	require.Equal(t, http.StatusOK, status, "%s", answer)
	var info belay.Info
	require.NoError(t, json.Unmarshal(answer, &info))
	assert.Equal(t, "I was told: Hello.", m.ok("attach", info.ID, "--user", "ada"))
	assert.Equal(t, harness.Completed, m.info(info.ID).Status)

	link := m.ok("console")
	_, ticket, _ := strings.Cut(strings.ReplaceAll(link, "%2F", "/"), "ticket=")
	for _, wrong := range []string{"", strings.Replace(token, "/ada/", "/bob/", 1), ticket} {
		status, _ = send(http.MethodGet, api+"/v1/runs", wrong, "")
		assert.Equal(t, http.StatusUnauthorized, status, wrong)
	}
	for _, want := range []int{http.StatusSeeOther, http.StatusUnauthorized} {
		status, _ = send(http.MethodGet, link, "", "")
		assert.Equal(t, want, status, "the link works once")
	}
}
