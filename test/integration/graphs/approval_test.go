package graphs

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/model/script"
)

func TestARejectionFeedsARepairLoop(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(parse(t, `
state: {report: first, verdict: {approved: false, comment: ""}}
answer: "${state.verdict}"
nodes:
  - id: review
    repeat:
      while: "!state.verdict.approved"
      max_iterations: 3
      nodes:
        - {id: repair, set: {report: "state.report + state.verdict.comment"}}
        - {id: verdict, inputs_from: [repair], approval: {show: "Report: ${state.report}"}}
`), unattended, func(req *belay.Request) { req.Reviewers = []string{"ada"} })

	shown := func(n int) string {
		return temporaltest.Data[harness.Request](t, d.Await(run, harness.ApprovalRequested, n)).Detail
	}
	assert.Equal(t, "Report: first", shown(1))
	require.NoError(t, run.Deny(d.Ctx, "", ", shorter"))
	assert.Equal(t, "Report: first, shorter", shown(2))
	asAda, err := d.As(d.Tenant, "ada").Run(d.Ctx, run.ID())
	require.NoError(t, err)
	require.NoError(t, asAda.Approve(d.Ctx, "", belay.WithReason("Good.")))
	assert.JSONEq(t, `{"approved": true, "comment": "Good.", "by": "ada"}`, d.completes(run).Text)
	d.leavesNothingOpen(run)
}

func TestAnApprovalThatNobodyGivesIsNoApproval(t *testing.T) {
	t.Parallel()
	d := newDesk(t, belay.WorkerOptions{}, script.Script{})
	run := d.run(parse(t, `
answer: "${state.asked.approved}"
nodes:
  - {id: asked, approval: {show: "Well?"}, timeout: 200ms, retry: {attempts: 2, backoff: 0s}, allow_failure: true}
  - {id: loser, approval: {show: "Or this?"}}
  - {id: first, inputs_from: [asked, loser], join: any, set: {done: "true"}}
`))
	assert.Equal(t, "false", d.completes(run).Text)
	assert.Equal(t, 1, d.Result(run).Nodes[0].Retries)
	d.leavesNothingOpen(run)

	result := d.Result(d.run(parse(t, `nodes: [{id: asked, approval: {show: "Well?"}}]`), func(req *belay.Request) { req.Approve = approvals.AllowNone }))
	assert.Contains(t, result.Error, "asks nobody")
}
