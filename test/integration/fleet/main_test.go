package fleet_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/sdk/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

const (
	patience = 3 * time.Minute
	glance   = 50 * time.Millisecond
)

func TestMain(m *testing.M) { temporaltest.Main(m) }

func call(tool string, pairs ...any) script.Reply {
	arguments := map[string]any{}
	for i := 0; i < len(pairs); i += 2 {
		arguments[pairs[i].(string)] = pairs[i+1]
	}
	return script.Reply{ToolCalls: []script.Call{{Name: tool, Arguments: arguments}}}
}

func shell(command string) script.Reply { return call("shell", "command", command) }

func replies(replies ...script.Reply) script.Script {
	return script.Script{Replies: append(replies, script.Reply{Text: "Done."})}
}

func folder(t testing.TB, elem ...string) string {
	t.Helper()
	dir := filepath.Join(elem...)
	require.NoError(t, os.MkdirAll(dir, 0o755))
	return dir
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// read returns nothing for a file that is not there yet.
func read(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(glance) {
		require.True(t, time.Now().Before(deadline), "waited in vain until %s", what)
	}
}

func info(t testing.TB, run *belay.Run) belay.Info {
	t.Helper()
	info, err := run.Info(context.Background())
	require.NoError(t, err)
	return info
}

// awaitDetails returns a run's current details once they hold a text.
func awaitDetails(t testing.TB, temporal client.Client, run *belay.Run, text string) (details string) {
	t.Helper()
	eventually(t, "the details say "+text, func() bool {
		var metadata sdk.WorkflowMetadata
		answer, err := temporal.QueryWorkflow(t.Context(), info(t, run).WorkflowID, "", "__temporal_workflow_metadata")
		if err == nil && answer.Get(&metadata) == nil {
			details = metadata.GetCurrentDetails()
		}
		return strings.Contains(details, text)
	})
	return details
}

// events returns a run's history, once its workflow has closed.
func events(t testing.TB, temporal client.Client, run *belay.Run) (all []*history.HistoryEvent) {
	t.Helper()
	for it := temporal.GetWorkflowHistory(t.Context(), info(t, run).WorkflowID, "", true, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); it.HasNext(); {
		event, err := it.Next()
		require.NoError(t, err)
		all = append(all, event)
	}
	return all
}

func summaries(t testing.TB, all []*history.HistoryEvent) (texts []string) {
	t.Helper()
	for _, event := range all {
		if summary := event.GetUserMetadata().GetSummary(); summary != nil {
			var text string
			require.NoError(t, converter.GetDefaultDataConverter().FromPayload(summary, &text))
			texts = append(texts, text)
		}
	}
	return texts
}
