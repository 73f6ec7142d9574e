package check

import (
	"encoding/json"
	"go/build"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// log is that of a job that is steered, retries a reply, has an effect approved,
// runs a child, and never reaches a follow-up.
const log = `[
{"run_id":"j","type":"run.started","data":{}},
{"run_id":"j","type":"input.received","data":{"id":"steer"}},
{"run_id":"j","type":"input.applied","data":{"id":"steer"}},
{"run_id":"j","type":"model.started","data":{"call_id":"m"}},
{"run_id":"j","type":"text.delta","data":{"call_id":"m","text":"Hear"}},
{"run_id":"j","type":"model.retrying","data":{"call_id":"m","error":"it broke off"}},
{"run_id":"j","type":"model.started","data":{"call_id":"m"}},
{"run_id":"j","type":"text.delta","data":{"call_id":"m","text":"Heard hurry"}},
{"run_id":"j","type":"model.finished","data":{"call_id":"m","purpose":"agent","text":"Heard hurry","usage":{"input_tokens":8,"output_tokens":2}}},
{"run_id":"j","type":"approval.requested","data":{"id":"r"}},
{"run_id":"j","type":"input.received","data":{"id":"yes"}},
{"run_id":"j","type":"approval.decided","data":{"id":"r"}},
{"run_id":"j","type":"tool.started","data":{"call_id":"a","arguments":{"effect":"pay"}}},
{"run_id":"j","type":"tool.finished","data":{"call_id":"a","ok":true}},
{"run_id":"j/c","type":"run.started","data":{}},
{"run_id":"j/c","type":"tool.started","data":{"call_id":"b","arguments":{"effect":"set"}}},
{"run_id":"j/c","type":"tool.finished","data":{"call_id":"b","error":{"kind":"unknown"}}},
{"run_id":"j/c","type":"run.finished","data":{"status":"cancelled","reason":"cancelled"}},
{"run_id":"j","type":"input.received","data":{"id":"more"}},
{"run_id":"j","type":"run.finished","data":{"status":"completed","reason":"answered","unapplied":[{"id":"more"}],
 "usage":{"input_tokens":17,"output_tokens":3},
 "budget":{"model_calls":{"used":1},"tool_calls":{"used":2},"tokens":{"used":20},"cost":{"used":0.2},"unknown_usage_calls":1}}}]`

// The places of some events in the log.
const (
	steerApplied, retry, lastDelta, reply = 2, 5, 7, 8
	payStarted, payFinished               = 12, 13
	childToolFinished                     = 16
	childFinished, finished               = 17, 19
)

func sound(t *testing.T) Record {
	at := time.Unix(1000, 0)
	job := Job{
		ID: "j", Endings: []string{"completed/answered"}, Effects: []string{"pay"}, Limits: Limits{ModelCalls: 1, ToolCalls: 2, Tokens: 20, Cost: 0.2},
		Served: Served{Requests: 2, Usage: Usage{Input: 16, Output: 3}},
		Inputs: []Input{
			{ID: "steer", Mode: "steer", Text: "hurry"},
			{ID: "yes", Mode: "approve", Effect: "pay", SentAt: at.Add(-time.Second)},
			{ID: "more", Mode: "follow_up", Text: "and then"},
			{ID: "late", Mode: "steer", Text: "wait", Rejection: "run_finished"},
		},
	}
	require.NoError(t, json.Unmarshal([]byte(log), &job.Events))
	job.Budget = job.Events[finished].Data.Budget
	renumber(&job)
	set := Effect{Name: "set", Job: "j", Key: "k2", Repeatable: true}
	return Record{
		Jobs: []Job{job}, LargestCall: Usage{Input: 10, Output: 2}, TokenPrice: 0.01,
		Ledger: []Effect{{Name: "pay", Job: "j", Key: "k1", NeedsApproval: true, At: at}, set, set},
		Usage:  []DailyUsage{{Day: "today", ModelCalls: 1, Usage: Usage{Input: 17, Output: 3}, Cost: 0.2}},
		Mail:   []string{"m1", "m2"},
		Watches: []Watch{
			{ID: "plain", Digests: []Digest{{"d1", []string{"m1"}}, {"d2", []string{"m2"}}}},
			{ID: "idempotent", Idempotent: true, Digests: []Digest{{"d", []string{"m1", "m2"}}, {"d", []string{"m1", "m2"}}}},
		},
	}
}

func renumber(j *Job) {
	for i := range j.Events {
		j.Events[i].Seq = i + 1
	}
}

func drop(j *Job, i int) {
	j.Events = slices.Delete(j.Events, i, i+1)
	renumber(j)
}

func insert(j *Job, i int, event Event) {
	j.Events = slices.Insert(j.Events, i, event)
	renumber(j)
}

// account changes the budget in the result too.
func account(change func(*Budget)) func(*Record, *Job) {
	return func(_ *Record, j *Job) {
		change(&j.Budget)
		j.Events[finished].Data.Budget = j.Budget
	}
}

func TestASoundRecordPasses(t *testing.T) { require.Empty(t, Check(sound(t))) }

func TestEachBreachIsFound(t *testing.T) {
	for _, c := range []struct {
		rule   Rule
		detail string
		breach func(*Record, *Job)
	}{
		{NoRepeat, "pay happened again", func(r *Record, _ *Job) { r.Ledger = append(r.Ledger, r.Ledger[0]) }},
		{NoRepeat, "under another idempotency key", func(r *Record, _ *Job) { r.Ledger[2].Key = "k3" }},

		{Approved, "pay happened with no approval", func(_ *Record, j *Job) { j.Inputs[1].Mode = "deny" }},
		{Approved, "pay happened with no approval", func(_ *Record, j *Job) { j.Inputs[1].Effect = "set" }},
		{Approved, "pay happened with no approval", func(_ *Record, j *Job) { j.Inputs[1].SentAt = time.Unix(1001, 0) }},
		{Approved, "pay happened with no approval", func(_ *Record, j *Job) { j.Inputs[1].Rejection = "input_mismatch" }},
		{Approved, "a job that nobody started", func(r *Record, _ *Job) { r.Ledger[1].Job = "other" }},

		{Granted, "by a tool that the job was not granted", func(r *Record, _ *Job) { r.Ledger[1].Ungranted = true }},

		{NoLoss, "pay is confirmed, and is not in the ledger", func(r *Record, _ *Job) { r.Ledger = r.Ledger[1:] }},
		{NoLoss, "no event says that it started", func(_ *Record, j *Job) { drop(j, payStarted) }},
		{NoLoss, "is reported as not_started", func(_ *Record, j *Job) {
			j.Events[payFinished].Data = Data{CallID: "a", Error: []byte(`{"kind":"not_started"}`)}
		}},
		{NoLoss, "completed without ship", func(_ *Record, j *Job) { j.Effects = []string{"ship"} }},
		{NoLoss, "share an idempotency key", func(r *Record, _ *Job) { r.Ledger[0].Key = "k2" }},

		{Inputs, "late was accepted, and received 0 times", func(_ *Record, j *Job) { j.Inputs[3].Rejection = "" }},
		{Inputs, "steer was accepted, applied 0 times", func(_ *Record, j *Job) { drop(j, steerApplied) }},
		{Inputs, "steer was accepted, applied 2 times", func(_ *Record, j *Job) { insert(j, steerApplied, j.Events[steerApplied]) }},
		{Inputs, "more was accepted, applied 0 times and reported 0", func(_ *Record, j *Job) { j.Events[finished].Data.Unapplied = nil }},
		{Inputs, "yes was rejected as run_finished, and took effect", func(_ *Record, j *Job) { j.Inputs[1].Rejection = "run_finished" }},
		{Inputs, "completed with no reply after it", func(_ *Record, j *Job) {
			applied := j.Events[steerApplied]
			drop(j, steerApplied)
			insert(j, reply, applied)
		}},
		{Inputs, "heard it 0 times", func(_ *Record, j *Job) { j.Events[reply].Data.Text = "Heard" }},
		{Inputs, "completed with no reply after it", func(_ *Record, j *Job) { j.Events[reply].Data.Text = "" }},
		{Inputs, "heard it 2 times", func(_ *Record, j *Job) { j.Events[reply].Data.Text = "Heard hurry hurry" }},

		{Budgets, "1 model calls are still reserved", account(func(b *Budget) { b.ModelCalls.Reserved = 1 })},
		{Budgets, "$0.5 still reserved", account(func(b *Budget) { b.Cost.Reserved = 0.5 })},
		{Budgets, "2 model calls are used, and the events show", account(func(b *Budget) { b.ModelCalls.Used = 2 })},
		{Budgets, "1 tool calls are used, and the events show", account(func(b *Budget) { b.ToolCalls.Used = 1 })},
		{Budgets, "9 tokens are used, and the events show", account(func(b *Budget) { b.Tokens.Used = 9 })},
		{Budgets, "21 tokens are used, and the events show", account(func(b *Budget) { b.Tokens.Used = 21 })},
		{Budgets, "2 calls are of unknown usage", account(func(b *Budget) { b.UnknownUsage = 2 })},
		{Budgets, "1 calls are of unknown usage", func(_ *Record, j *Job) { j.Events[retry].Data.Error = []byte(`"failed (HTTP 503)"`) }},
		{Budgets, "20 tokens cost $0.1", account(func(b *Budget) { b.Cost.Used = 0.1 })},
		{Budgets, "$0.2 is used, of $0.1", func(_ *Record, j *Job) { j.Limits.Cost = 0.1 }},
		{Budgets, "2 tool calls are used, of 1", func(_ *Record, j *Job) { j.Limits.ToolCalls = 1 }},
		{Budgets, "the account is now", func(_ *Record, j *Job) { j.Budget.Tokens.Used++ }},

		{Charges, "the providers saw 3 requests", func(_ *Record, j *Job) { j.Served.Requests = 3 }},
		{Charges, "the providers saw 0 requests", func(_ *Record, j *Job) { j.Served.Requests = 0 }},
		{Charges, "17 input tokens are charged", func(_ *Record, j *Job) { j.Served.Input = 18 }},
		{Charges, "17 input tokens are charged", func(_ *Record, j *Job) { j.Served.Input = 6 }},
		{Charges, "3 output tokens are charged", func(_ *Record, j *Job) { j.Served.Output = 4 }},
		{Charges, "with 0 estimates", account(func(b *Budget) { b.UnknownUsage = 0 })},

		{NoLoss, "completed without ship", func(_ *Record, j *Job) {
			j.Effects, j.Events[finished].Data.Status = []string{"ship"}, "failed"
			j.Continuation = &Job{ID: "k", Events: []Event{{Seq: 1, RunID: "k", Type: "run.finished", Data: Data{Status: "completed"}}}}
		}},
		{EndsOnce, "run k never ended", func(_ *Record, j *Job) { j.Continuation = &Job{ID: "k"} }},

		{NoGaps, "event 3 has the number 4", func(_ *Record, j *Job) { j.Events = slices.Delete(j.Events, 2, 3) }},

		{EndsOnce, "run j never ended", func(_ *Record, j *Job) { drop(j, finished) }},
		{EndsOnce, "run j never ended", func(_ *Record, j *Job) { j.Events = nil }},
		{EndsOnce, "run j/c never ended", func(_ *Record, j *Job) { drop(j, childFinished) }},
		{EndsOnce, "call a of run j never ended", func(_ *Record, j *Job) { drop(j, payFinished) }},
		{EndsOnce, "run j had ended", func(_ *Record, j *Job) { insert(j, finished, j.Events[finished]) }},
		{EndsOnce, "run j/c had ended", func(_ *Record, j *Job) { insert(j, finished, j.Events[childFinished]) }},
		{EndsOnce, "call m of run j had ended", func(_ *Record, j *Job) { insert(j, finished, j.Events[lastDelta]) }},
		{EndsOnce, "call a of run j started again", func(_ *Record, j *Job) { insert(j, payStarted, j.Events[payStarted]) }},

		{Survives, "run j ended as stopped/answered", func(_ *Record, j *Job) { j.Events[finished].Data.Status = "stopped" }},
		{Survives, "run j/c ended as failed", func(_ *Record, j *Job) { j.Events[childFinished].Data.Status = "failed" }},

		{Streams, `shown as "Heard hurryHeard hurry"`, func(_ *Record, j *Job) { insert(j, lastDelta, j.Events[lastDelta]) }},

		{Announcing, "m3 was announced 0 times", func(r *Record, _ *Job) { r.Mail = append(r.Mail, "m3") }},
		{Announcing, "m2 was announced, and never arrived", func(r *Record, _ *Job) { r.Mail = r.Mail[:1] }},
		{Announcing, "m1 was announced 2 times", func(r *Record, _ *Job) { r.Watches[1].Idempotent = false }},
		{Announcing, "m1 was announced 2 times", func(r *Record, _ *Job) { r.Watches[1].Digests[1].ID = "other" }},
		{Announcing, "m1 was announced 2 times", func(r *Record, _ *Job) { r.Watches[1].Digests[1].Mail = []string{"m1"} }},
	} {
		t.Run(c.detail, func(t *testing.T) {
			record := sound(t)
			c.breach(&record, &record.Jobs[0])
			requireViolation(t, record, c.rule, c.detail)
		})
	}
}

func TestTheCheckerImportsOnlyTheStandardLibrary(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	require.NotEmpty(t, pkg.Imports)
	for _, path := range pkg.Imports {
		require.NotContains(t, path, ".", "only a module's path has a dot")
	}
}
