package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/workspace"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

func TestARequestFromAnEarlierReleaseCoversOnlyTheFileThatItShowed(t *testing.T) {
	t.Parallel()
	write := script.Call{Name: "write_file", Arguments: map[string]any{"path": "notes.txt", "content": "new"}}
	for _, target := range []string{"notes.txt", "main.go", ".env"} {
		t.Run(target, func(t *testing.T) {
			t.Parallel()
			r := temporaltest.New(t, scripted(harness.Definition{Abilities: []harness.Ability{workspace.Workspace{Access: workspace.Write}}},
				script.Script{Replies: []script.Reply{{ToolCalls: []script.Call{write}}, {Text: "Done."}}}))
			dir := t.TempDir()
			run := r.Begin(belay.Request{Harness: "test", Workspace: dir})
			r.Await(run, harness.ApprovalRequested, 1)
			tamper(t, r, `DELETE FROM records WHERE name LIKE 'approval/%'`) // Earlier releases did not store the reach.

			if target != "notes.txt" {
				require.NoError(t, os.WriteFile(filepath.Join(dir, target), []byte("old"), 0o600))
				require.NoError(t, os.Symlink(target, filepath.Join(dir, "notes.txt")))
				require.NoError(t, run.Approve(r.Ctx, ""))
				assert.Equal(t, target, temporaltest.Data[harness.Request](t, r.Await(run, harness.ApprovalRequested, 2)).Summary)
			}
			require.NoError(t, run.Approve(r.Ctx, ""))
			require.Equal(t, harness.Completed, r.Result(run).Status)
			content, err := os.ReadFile(filepath.Join(dir, target))
			require.NoError(t, err)
			assert.Equal(t, "new", string(content))
		})
	}
}
