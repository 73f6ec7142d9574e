package trace

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model"
)

// pageWith returns the page of a run in which everything says the same text.
func pageWith(t *testing.T, text string) string {
	l := newLog(t, text)
	args, err := json.Marshal(map[string]string{"command": text, text: text})
	require.NoError(t, err)
	call := harness.ModelCall{CallID: text, Model: "p/" + text, Role: text, Purpose: model.Purpose(text)}
	l.emit("r", harness.ModelRetrying, harness.ModelRetry{ModelCall: call, Error: text})
	l.emit("r", harness.ModelFinished, harness.ModelReply{ModelCall: call, Text: text, Stop: model.StopReason(text), Usage: model.Usage{InputTokens: 1}})
	l.emit("r", harness.ToolStarted, harness.ToolStart{CallID: text, Name: text, Arguments: args, Permission: "ask", Reason: text})
	l.emit("r", harness.ToolFinished, harness.ToolResult{CallID: text, Preview: text, Error: &harness.Failure{Kind: text, Message: text}})
	l.emit("r", harness.InputRequested, harness.Request{ID: text, Kind: harness.QuestionRequest, Question: harness.Question{Text: text}})
	l.emit("r", harness.Warning, harness.Notice{Message: text})
	l.emit("r", harness.RunFinished, harness.Result{Status: harness.Failed, Reason: text, Error: text, Text: text})
	var page strings.Builder
	require.NoError(t, WritePage(&page, l.trace()))
	return page.String()
}

// outline returns a page's elements with the names of their attributes, and its text.
func outline(t *testing.T, page string) (elements []string, text string) {
	root, err := html.Parse(strings.NewReader(page))
	require.NoError(t, err)
	for node := range root.Descendants() {
		switch node.Type {
		case html.TextNode:
			text += node.Data
		case html.ElementNode:
			elements = append(elements, node.Data)
			for _, attribute := range node.Attr {
				elements = append(elements, "@"+attribute.Key)
			}
		}
	}
	return elements, text
}

func markup(url string) string {
	return fmt.Sprintf(`"'></dd></style><img src=%s/a><script>document.body.remove()</script><b onclick=x>&lt;`, url)
}

func TestTextInThePageStaysText(t *testing.T) {
	t.Parallel()
	plain, _ := outline(t, pageWith(t, "plain"))
	elements, text := outline(t, pageWith(t, markup("")))
	assert.Equal(t, plain, elements)
	assert.Contains(t, text, markup(""))
	assert.NotContains(t, elements, "script")
	assert.NotContains(t, elements, "@src")
}

func TestABrowserShowsTheTextAndRequestsNothing(t *testing.T) {
	t.Parallel()
	chromium := testenv.Program(t, "chromium")
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	page := pageWith(t, markup(server.URL))
	file := filepath.Join(t.TempDir(), "trace.html")
	require.NoError(t, os.WriteFile(file, []byte(page), 0o600))
	profile, err := os.MkdirTemp("", "chromium-")
	require.NoError(t, err)
	defer os.RemoveAll(profile) // Its helpers may still be writing.

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, chromium, "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+profile, "--dump-dom", "file://"+file).Output()
	require.NoError(t, err)

	written, _ := outline(t, page)
	shown, text := outline(t, string(dom))
	assert.Equal(t, written, shown)
	assert.Contains(t, text, markup(server.URL))
	assert.Zero(t, requests.Load())
}
