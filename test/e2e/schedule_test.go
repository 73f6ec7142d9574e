package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/testenv"
)

// addNightly adds the example's schedule, for a repository in the machine's workspace.
func (m *machine) addNightly() *fakellm.Server {
	llm := m.fakeModel(fakellm.ByRound(fakellm.CallTool("write_file", `{"path":"CHANGELOG.md","content":"News\n"}`), fakellm.Say("Updated.")))
	example, err := os.ReadFile(filepath.Join(testenv.Root(), "examples/nightly/nightly.yaml"))
	require.NoError(m.t, err)
	m.write("nightly.yaml", string(example))
	testenv.Repository(m.t, m.workspace)
	assert.Regexp(m.t, `Next run: \w+ \S+ 03:00:00 CES?T`, m.run("schedule", "add", "nightly.yaml").exits(0).stderr)
	return llm
}

func TestTheNightlyExampleWorksInAWorktreeAndEndsInTheInbox(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.addNightly()
	m.ok("stop") // The schedule and its environment outlast the host.
	id := m.ok("schedule", "trigger", "nightly")
	require.Equal(t, "Updated.", m.ok("attach", id))
	require.Empty(t, m.read("CHANGELOG.md"))
	assert.Regexp(t, `Last runs +`+id+` +completed.*: Updated\.`, m.ok("schedule", "show", "nightly"))

	var inbox []belay.InboxItem
	m.decode(&inbox, "inbox", "--json")
	require.Len(t, inbox, 1)
	require.Equal(t, []string{belay.InboxChanges, id}, []string{inbox[0].Kind, inbox[0].RunID})
	m.ok("gc", "--older-than", "1ms")
	assert.Contains(t, m.run("sessions", id, "--delete").exits(2).stderr, "merge or discard them first")
	m.ok("merge", id)
	require.Equal(t, "News\n", m.read("CHANGELOG.md"))
	m.decode(&inbox, "inbox", "--json")
	require.Empty(t, inbox)

	m.ok("schedule", "pause", "nightly")
	assert.Regexp(t, `nightly +paused +0 3 \* \* \* +when it is resumed +completed`, m.ok("schedule", "list"))
	m.ok("schedule", "delete", "nightly")
	m.run("schedule", "show", "nightly").exits(2)

	assert.Contains(t, m.ok("sessions", id, "--messages"), "[assistant]\nUpdated.")
	m.ok("sessions", id, "--delete")
	m.run("show", id).exits(2)
	assert.Regexp(t, `coder +2 `, m.ok("usage", "--by", "harness"))
}

func TestAQuotaInTheSettingsPausesARunUntilItIsRaised(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(fakellm.Say("Done.")))
	settings := filepath.Join(m.home, "config.yaml")
	require.NoError(t, os.MkdirAll(m.home, 0o700))
	require.NoError(t, os.WriteFile(settings, []byte("quotas: [{tokens_per_month: 0}]"), 0o600))
	run := m.start("run", "--id", "r", "Go.")
	run.expect("the tenant default has used 0 tokens of its quota of 0 tokens a month")
	assert.Contains(t, m.ok("inbox"), "paused")

	require.NoError(t, os.WriteFile(settings, []byte("quotas: [{tokens_per_month: 1000000}]"), 0o600))
	m.ok("resume", "r")
	require.Equal(t, "Done.", m.ok("attach", "r"))
}

func TestTheConsoleRunsAScheduleAndChartsItsUsage(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.addNightly()
	b := m.openConsole()
	b.open("/usage")
	b.see("No usage")
	b.open("/schedules")
	b.see("nightly", "No run yet")
	b.checkLayout("schedules")
	b.open("/schedules/nightly")
	b.press("Run now")
	b.see("Updated.")

	b.open("/")
	b.see("Changes from the schedule nightly", "changed 1 file")
	b.checkLayout("inbox-changes")
	b.press("Discard")
	b.see("Nothing needs you")
	b.open("/schedules/nightly")
	b.press("Pause")
	b.see("Resume", "completed", "Updated.")
	b.checkLayout("schedule")
	b.open("/usage?days=7")
	b.see("in 2 model calls", "coder")
	require.Equal(t, []string{"0", "0", "0", "0", "0", "0", "100"},
		evaluate[[]string](b, `[...document.querySelectorAll(".chart rect:not(.day)")].map(bar => bar.getAttribute("height"))`))
	b.checkLayout("usage")
}

func TestTheWeeklyReportOutlastsAFailureAndARejection(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.ok("schedule", "add", filepath.Join(testenv.Root(), "examples", "weekly", "weekly.yaml"))
	id := m.ok("schedule", "trigger", "weekly")
	awaitReport := func(ending string) {
		m.await("the report is in the inbox", func() bool {
			var inbox []belay.InboxItem
			m.decode(&inbox, "inbox", "--json")
			return len(inbox) == 1 && inbox[0].Request != nil && strings.HasSuffix(inbox[0].Request.Detail, ending)
		})
	}
	awaitReport("closed.")
	m.ok("deny", id, "--reason", "Say what is missing.")
	awaitReport("costs are missing.")
	m.ok("approve", id)

	result := m.run("attach", id, "--json").exits(0).finished()
	assert.Contains(t, result.Text, "costs are missing.\n\nApproved by ")
	assert.Equal(t, []any{"costs", harness.NodeFailed, 1}, []any{result.Nodes[2].ID, result.Nodes[2].Status, result.Nodes[2].Retries})
}

func TestARunThatWaitsForAPlaceEndsAtItsDeadline(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(fakellm.Say("Done.")))
	require.NoError(t, os.MkdirAll(m.home, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(m.home, "config.yaml"), []byte("quotas: [{runs_at_once: 0}]"), 0o600))
	assert.Equal(t, harness.ReasonDeadlineExceeded, m.run("run", "--json", "--timeout", "1s", "Go.").finished().Reason)
}
