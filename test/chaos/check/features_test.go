package check

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// soundWithFeatures adds to the sound record a caller, a workspace, a quota, a schedule and notices.
func soundWithFeatures(t *testing.T) Record {
	r := sound(t)
	j := &r.Jobs[0]
	for i := range j.Events {
		j.Events[i].Time = time.Unix(int64(i), 0)
	}
	j.Events[childToolFinished].Data = Data{CallID: "b", OK: true}
	j.Caller = &Caller{ID: "j", Tasks: []string{"echo", "task", "echo"}, Attempts: 2, RunIDs: []string{"e1", "j", "e2"}}
	j.Quota = Quota{RunsAtOnce: 1, TokensPerDay: 20}
	j.Awaited = []Subject{{"waiting", "j", "r"}}

	before, after := Files{"a": {Content: "1"}, "b": {}}, Files{"a": {Content: "2", Executable: true}, "c": {}}
	j.Workspace = &Workspace{
		Before: before, Undone: maps.Clone(before), After: after, Planned: maps.Clone(after), Patched: maps.Clone(after),
		Process: &Process{Starts: 1, AliveAtLastReply: true},
	}

	r.Schedules = []Schedule{{ID: "tick", Every: 5 * time.Second, From: time.Unix(1, 0), Until: time.Unix(11, 0)}}
	r.Ledger = append(r.Ledger, Effect{Job: "tick", Name: "1970-01-01T00:00:05Z"}, Effect{Job: "tick", Name: "1970-01-01T00:00:10Z"})
	r.Runs = []Run{{ID: "j", Title: "task"}, {ID: "e1", Title: "echo"}, {ID: "e2", Title: "echo"}, {ID: "tick-19700101-000005"}, {ID: "tick-19700101-000010"}}
	var sent []Notice
	for i, run := range r.Runs {
		r.Runs[i].Status, r.Runs[i].Finished = "completed", true
		sent = append(sent, Notice{Subject{Event: "finished", RunID: run.ID}, run.ID, "completed"})
	}
	// The plain webhook lost the first notice in a crash, and the other got the last one twice.
	waiting := Notice{Subject: j.Awaited[0], Key: "w"}
	r.Routes = []Route{{ID: "plain", Notices: slices.Clone(sent[1:])}, {ID: "idempotent", Idempotent: true, Notices: append(sent, waiting, waiting)}}
	r.NoticesGivenUp, r.Interruptions = []string{"j"}, 1
	return r
}

func TestASoundRecordOfEveryFeaturePasses(t *testing.T) {
	require.Empty(t, Check(soundWithFeatures(t)))
}

func TestEachBreachOfAFeatureIsFound(t *testing.T) {
	const plain, idempotent = 0, 1
	receive := func(route int, notice Notice) func(*Record, *Job) {
		return func(r *Record, _ *Job) { r.Routes[route].Notices = append(r.Routes[route].Notices, notice) }
	}
	for _, c := range []struct {
		rule   Rule
		detail string
		breach func(*Record, *Job)
	}{
		{NoticeOnce, "arrived again", receive(plain, Notice{Subject{Event: "finished", RunID: "e1"}, "e1", "completed"})},
		{NoticeOnce, "under 2 keys", receive(idempotent, Notice{Subject{Event: "finished", RunID: "e1"}, "other", "completed"})},
		{NoticeOnce, "under 2 keys, and happened 1 times", receive(idempotent, Notice{Subject: Subject{"waiting", "j", "r"}, Key: "other"})},
		{NoticeOnce, "happened 0 times", receive(plain, Notice{Subject: Subject{Event: "paused", RunID: "j"}, Key: "p"})},
		{NoticeKept, "share a key", func(r *Record, _ *Job) { r.Routes[idempotent].Notices[1].Key = "j" }},
		{NoticeKept, "j } never arrived", func(r *Record, _ *Job) { r.Routes[idempotent].Notices = r.Routes[idempotent].Notices[1:] }},
		{NoticeKept, "j } never arrived", func(r *Record, _ *Job) { r.NoticesGivenUp = nil }},
		{NoticeKept, "interrupted only 0 times", func(r *Record, _ *Job) { r.Interruptions = 0 }},
		{NoticeKept, "its notice says failed", func(r *Record, _ *Job) { r.Routes[plain].Notices[0].Status = "failed" }},
		{NoticeKept, "the operator waited", func(r *Record, _ *Job) { r.Routes[idempotent].Notices = r.Routes[idempotent].Notices[:len(r.Runs)] }},

		{Quotas, "20 tokens were used on today, of 19", func(_ *Record, j *Job) { j.Quota.TokensPerDay = 19 }},
		{Quotas, "2 runs worked at once, of 1", func(r *Record, j *Job) { r.Jobs = append(r.Jobs, *j) }},
		{UsageAgrees, "the ledger has {Calls:2 ", func(r *Record, _ *Job) { r.Usage[0].ModelCalls++ }},
		{UsageAgrees, "Tokens:19 ", func(r *Record, _ *Job) { r.Usage[0].Output-- }},
		{UsageAgrees, "Cost:21}", func(r *Record, _ *Job) { r.Usage[0].Cost += 0.01 }},
		{UsageAgrees, "a user who has no job", func(r *Record, _ *Job) { r.Usage = append(r.Usage, DailyUsage{User: "eve"}) }},

		{Scheduled, "00:00:15Z has no completed run", func(r *Record, _ *Job) { r.Schedules[0].Until = time.Unix(15, 0) }},
		{Scheduled, "00:00:10Z has no completed run", func(r *Record, _ *Job) { r.Runs[4].Status = "failed" }},
		{Scheduled, "happened 2 times", func(r *Record, _ *Job) { r.Ledger = append(r.Ledger, r.Ledger[len(r.Ledger)-1]) }},
		{Scheduled, "never happened", func(r *Record, _ *Job) { r.Ledger = r.Ledger[:len(r.Ledger)-1] }},
		{Scheduled, "for none of its times", func(r *Record, _ *Job) { r.Runs = append(r.Runs, Run{ID: "tick-19700101-000006"}) }},

		{Executed, "1 calls for task gave 2 runs", func(r *Record, _ *Job) { r.Runs = append(r.Runs, Run{ID: "again", Title: "task"}) }},
		{Executed, "2 calls for echo gave 1 runs", func(r *Record, _ *Job) { r.Runs = slices.Delete(r.Runs, 2, 3) }},
		{Executed, "two calls returned run e1", func(_ *Record, j *Job) { j.Caller.RunIDs[2] = "e1" }},
		{Executed, "which is not its run", func(_ *Record, j *Job) { j.Caller.RunIDs = []string{"j", "e1", "e2"} }},
		{Executed, "0 calls returned", func(_ *Record, j *Job) { j.Caller.RunIDs = nil }},
		{Survives, "run e1 is failed", func(r *Record, _ *Job) { r.Runs[1].Status = "failed" }},

		{Commands, `has a as check.File{Content:"22"`, func(_ *Record, j *Job) { j.Workspace.After["a"] = File{"22", true} }},
		{Commands, "failed", func(_ *Record, j *Job) { j.Events[childToolFinished].Data.OK = false }},
		{NoLoss, "ship is confirmed, and is not in the ledger", func(_ *Record, j *Job) {
			j.Events[payStarted].Data.Arguments = Arguments{Command: "echo x >> log" + EffectComment + "ship"}
		}},
		{Diffs, "the patched copy lacks c", func(_ *Record, j *Job) { delete(j.Workspace.Patched, "c") }},
		{Diffs, "the patched copy has a as", func(_ *Record, j *Job) { j.Workspace.Patched["a"] = File{Content: "2"} }},
		{Undoes, "should not have c", func(_ *Record, j *Job) { j.Workspace.Undone["c"] = File{} }},
		{Undoes, "lacks b", func(_ *Record, j *Job) { delete(j.Workspace.Undone, "b") }},
		{Background, "started 2 times", func(_ *Record, j *Job) { j.Workspace.Process.Starts = 2 }},
		{Background, "started 0 times", func(_ *Record, j *Job) { j.Workspace.Process.Starts = 0 }},
		{Background, "outlived its run", func(_ *Record, j *Job) { j.Workspace.Process.AliveAtEnd = true }},
		{Background, "ended before its run", func(_ *Record, j *Job) { j.Workspace.Process.AliveAtLastReply = false }},
	} {
		t.Run(c.detail, func(t *testing.T) {
			record := soundWithFeatures(t)
			c.breach(&record, &record.Jobs[0])
			requireViolation(t, record, c.rule, c.detail)
		})
	}
}

func requireViolation(t *testing.T, record Record, rule Rule, detail string) {
	t.Helper()
	found := Check(record)
	require.True(t, slices.ContainsFunc(found, func(v Violation) bool {
		return v.Rule == rule && strings.Contains(v.Detail, detail)
	}), "found: %v", found)
}
