package belay

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/approvals"
)

func loadScheduleText(t *testing.T, text string) (ScheduleDefinition, string, error) {
	folder := t.TempDir()
	for name, content := range map[string]string{"s.yaml": text, "h.yaml": "id: mine", "g.yaml": "nodes: [{id: a, set: {x: 1}}]"} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	}
	d, err := LoadSchedule(filepath.Join(folder, "s.yaml"))
	return d, folder, err
}

func TestAScheduleFilesPathsStartAtItsFolder(t *testing.T) {
	d, folder, err := loadScheduleText(t, "\ufeffid: a\r\ncron: ' 0  3 * * MON'\r\noverlap: Queue\r\n"+
		"run: {graph: g.yaml, harness: h.yaml, workspace: ., model: script/m.yaml, approve: AUTO, timeout: 2d}\r\n")
	require.NoError(t, err)
	require.Equal(t, []string{"0 3 * * mon", "UTC", "queue", "run"}, []string{d.Cron, d.TimeZone, d.Overlap, d.Missed})
	require.Equal(t, []string{folder, "script/" + folder + "/m.yaml", "mine"}, []string{d.Run.Workspace, d.Run.Model, d.Run.Definition.ID})
	require.Len(t, d.Run.Graph.Nodes, 1)
	require.Equal(t, approvals.AllowAuto, d.Run.Approve)
	require.Equal(t, 48*time.Hour, d.Run.Timeout)
}

func TestAMistakeInAScheduleFileNamesItsLine(t *testing.T) {
	const id, cron, run = "id: a\n", "cron: '@daily'\n", "run: {input: Go.}\n"
	for text, want := range map[string]string{
		cron + run:                                             "id: a schedule needs an ID",
		id + run:                                               "cron: write five fields",
		id + "cron: 0 0 3 * * *\n" + run:                       ":2: cron: write five fields",
		id + "cron: 0 3 1 * 1\n" + run:                         "either or both",
		id + "cron: '@every 1d'\n" + run:                       "@every takes",
		id + cron + "time_zone: Berlin\n" + run:                ":3: time_zone",
		id + cron + "overlap: never\n" + run:                   ":3: overlap",
		id + cron + "missed: all\n" + run:                      ":3: missed",
		id + cron:                                              "needs an input or a graph",
		id + cron + "run: {input: Go., budgets: {max_cost: }}": "run.budgets.max_cost: it has no value",
		id + cron + "run: {input: Go., approve: sometimes}":    "sometimes",
		id + cron + "run: {input: Go., budget: {max_cost: 1}}": "budgets",
		id + cron + "run: {graph: absent.yaml}":                "run.graph",
	} {
		_, _, err := loadScheduleText(t, text)
		require.ErrorContains(t, err, want, text)
	}
}
