package compat

import (
	"bytes"
	"compress/gzip"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	workflowpb "go.temporal.io/api/workflow/v1"
	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/internal/wire"
)

var record = flag.String("record", "", "record this version's histories and stores in testdata/`NAME`")

func TestMain(m *testing.M) { temporaltest.Main(m) }

// The files of one release.
const (
	historiesFile = "histories.json.gz"
	sqliteFile    = "sqlite.db.gz"
	postgresFile  = "postgres.sql.gz"
)

// recording is one execution of a workflow.
type recording struct {
	WorkflowID string          `json:"workflow_id"`
	History    json.RawMessage `json:"history"`
}

func TestRecord(t *testing.T) {
	if *record == "" {
		t.Skip("run with -record NAME to add a release")
	}
	dir := filepath.Join("testdata", *record)
	require.NoDirExists(t, dir, "what a release left behind is never replaced")

	sqlite := storetest.SQLite(t)
	histories := fetchHistories(t, live(t, sqlite, "sqlite"))
	db, err := sql.Open("sqlite", sqlite)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(`VACUUM INTO $1`, sqlite+".copy")
	require.NoError(t, err)
	image, err := os.ReadFile(sqlite + ".copy")
	require.NoError(t, err)

	postgres := storetest.StartPostgres(t).Database(t)
	live(t, postgres, "postgres")
	dump, err := exec.Command(testenv.Program(t, "pg_dump"), "--inserts", "--no-owner", postgres).Output()
	require.NoError(t, err)
	dump = regexp.MustCompile(`(?m)^(--|\\).*\n`).ReplaceAll(dump, nil) // comments, and commands for psql

	require.NoError(t, os.MkdirAll(dir, 0o755))
	for name, content := range map[string][]byte{historiesFile: histories, sqliteFile: image, postgresFile: dump} {
		require.NotContains(t, string(content), filepath.Clean(testenv.Root()), name)
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, _ = writer.Write(content)
		require.NoError(t, writer.Close())
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), packed.Bytes(), 0o644))
	}
}

// fetchHistories returns those of the rig's queue, with no name of this machine.
func fetchHistories(t *testing.T, r *temporaltest.Rig) []byte {
	var executions []*workflowpb.WorkflowExecutionInfo
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		listed, err := r.Temporal.ListWorkflow(r.Ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("TaskQueue = %q", r.Config.TaskQueue)})
		require.NoError(t, err)
		executions = listed.GetExecutions()
		for _, name := range []string{wire.WakeWorkflow, wire.PruneWorkflow, wire.ScheduledWorkflow} {
			assert.True(t, slices.ContainsFunc(executions, func(e *workflowpb.WorkflowExecutionInfo) bool {
				return e.GetType().GetName() == name && e.GetCloseTime() != nil
			}), name)
		}
	}, time.Minute, 100*time.Millisecond)

	hostname, err := os.Hostname()
	require.NoError(t, err)
	// It stands in identities (PID@HOST@) and in sticky queues (HOST:ID).
	machine := regexp.MustCompile(`(["@])` + regexp.QuoteMeta(hostname) + `(["@:])`)
	var recordings []recording
	for _, info := range executions {
		var history historypb.History
		id := info.GetExecution()
		for events := r.Temporal.GetWorkflowHistory(r.Ctx, id.GetWorkflowId(), id.GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			history.Events = append(history.Events, event)
		}
		encoded, err := protojson.Marshal(&history)
		require.NoError(t, err)
		recordings = append(recordings, recording{id.GetWorkflowId(), machine.ReplaceAll(encoded, []byte("${1}worker${2}"))})
	}
	encoded, err := json.Marshal(recordings)
	require.NoError(t, err)
	return encoded
}

// eachRelease runs a test on one file of every release.
func eachRelease(t *testing.T, name string, test func(t *testing.T, content []byte)) {
	paths, err := filepath.Glob(filepath.Join("testdata", "*", name))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		packed, err := os.ReadFile(path)
		require.NoError(t, err)
		reader, err := gzip.NewReader(bytes.NewReader(packed))
		require.NoError(t, err)
		content, err := io.ReadAll(reader)
		require.NoError(t, err)
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) { test(t, content) })
	}
}
