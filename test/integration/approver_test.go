package integration

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
)

// bank is a rig whose agent pays 10, or has a subagent pay, and then repeats what it is told.
type bank struct {
	*temporaltest.Rig
	t    *testing.T
	paid chan int
}

// uncertainAmount is an amount whose payment has an unknown outcome.
const uncertainAmount = 13

func newBank(t *testing.T, database string, rules ...approvals.Rule) bank {
	paid := make(chan int, 10)
	type payment struct {
		Amount int `json:"amount"`
	}
	pay := harness.NewTool("pay", "Pay.", harness.Destructive, func(_ context.Context, in payment) (string, error) {
		if paid <- in.Amount; in.Amount == uncertainAmount {
			return "", harness.ErrUncertain
		}
		return "paid", nil
	})
	llm := fakellm.Start(t, fakellm.Options{}, func(req fakellm.Request) fakellm.Reply {
		switch {
		case req.Round > 0:
			return fakellm.Say(req.Last().Text)
		case req.Last().Text == "delegate":
			return fakellm.CallTool("task", `{"prompt": "Pay."}`)
		case req.Last().Text == "ask":
			return fakellm.CallTool("request_input", `{"question": "How much?"}`)
		}
		return fakellm.CallTool("pay", `{"amount": 10}`)
	})
	return bank{temporaltest.NewOn(t, database, offer(llm, harness.Definition{
		Abilities: []harness.Ability{pay, agent.Subagents{}, agent.RequestInput{}}, Policies: []approvals.Policy{approvals.Rules(rules)},
	})), t, paid}
}

// begin starts a run of ada's.
func (b bank) begin(req belay.Request) *belay.Run {
	req.Input = cmp.Or(req.Input, "Pay.")
	run, err := b.As(b.Tenant, "ada").Start(b.Ctx, req.Or(request(fakellm.OpenAI)))
	require.NoError(b.t, err)
	return run
}

func (b bank) seenBy(user string, run *belay.Run) *belay.Run {
	seen, err := b.As(b.Tenant, user).Run(b.Ctx, run.ID())
	require.NoError(b.t, err)
	return seen
}

func (b bank) inbox(tenant, user string) (kinds []string) {
	items, err := b.As(tenant, user).Inbox(b.Ctx)
	require.NoError(b.t, err)
	for _, item := range items {
		kinds = append(kinds, item.Kind)
	}
	return kinds
}

func assertRejected(t *testing.T, reason string, err error) {
	t.Helper()
	var rejection *harness.Rejection
	require.ErrorAs(t, err, &rejection)
	assert.EqualValues(t, reason, rejection.Reason)
}

func TestOnlyARulesApproversCanApproveWhateverTheMode(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		b := newBank(t, database(t), approvals.Rule{Tool: "pay", Action: approvals.Ask, Approvers: approvals.UsersOf("ada", "cy"), SelfApproval: new(false)})
		run := b.begin(belay.Request{Input: "delegate", Approve: approvals.AllowAll, Reviewers: []string{"bob"}})
		request := temporaltest.Data[harness.Request](t, b.Await(run, harness.ApprovalRequested, 1))
		b.Await(b.begin(belay.Request{Input: "ask", Reviewers: []string{"bob"}}), harness.InputRequested, 1)

		assert.Equal(t, []string{"approval", "question"}, b.inbox(b.Tenant, "ada"))
		assert.Equal(t, []string{"approval"}, b.inbox(b.Tenant, "bob"), "a reviewer can deny, but cannot answer a question")
		assert.Equal(t, []string{"approval"}, b.inbox(b.Tenant, "cy"))
		assert.Empty(t, b.inbox(b.Tenant, "dee"))
		assert.Empty(t, b.inbox("other", "ada"))

		tenantWide, err := b.Run(b.Ctx, run.ID())
		require.NoError(t, err)
		for _, refused := range []*belay.Run{run, b.seenBy("bob", run), tenantWide} {
			assertRejected(t, harness.RejectWrongReviewer, refused.Approve(b.Ctx, request.ID))
			assertRejected(t, harness.RejectWrongReviewer, refused.Approve(b.Ctx, request.ID, belay.WithArguments(json.RawMessage(`{"amount": 1}`))))
		}
		signal(t, b.Rig, run, "approval", asJSON(`{"request_id": "`+request.ID+`", "approved": true}`))
		b.Await(run, harness.InputRejected, 7)
		assert.Empty(t, b.paid)

		require.NoError(t, b.seenBy("cy", run).Approve(b.Ctx, request.ID, belay.WithReason("It is due.")))
		assert.Equal(t, harness.Completed, b.Result(run).Status)
		assert.Equal(t, 10, <-b.paid)
		assert.Empty(t, b.inbox(b.Tenant, "cy"))
		for user, want := range map[string]int{"ada": 1, "bob": 1, "cy": 1, "dee": 0} {
			found := 0
			for record, err := range b.As(b.Tenant, user).Decisions(b.Ctx) {
				require.NoError(t, err)
				assert.Equal(t, []string{"cy", "It is due."}, []string{record.Decision.By, record.Decision.Reason})
				assert.JSONEq(t, `{"amount": 10}`, string(record.Request.Arguments))
				assert.WithinRange(t, record.Decision.At, record.Request.CreatedAt, time.Now())
				found++
			}
			assert.Equal(t, want, found, user)
		}
	})
}

func TestEditedArgumentsAreValidatedAndPassThePolicyAgain(t *testing.T) {
	t.Parallel()
	b := newBank(t, storetest.SQLite(t),
		approvals.Rule{When: "args.amount > 1000", Tool: "pay", Action: approvals.Deny, Reason: "that is too much"},
		approvals.Rule{When: "args.amount > 100", Tool: "pay", Action: approvals.Ask, Approvers: approvals.UsersOf("cy")})
	waiting := func(input string) *belay.Run {
		run := b.begin(belay.Request{Input: input})
		b.Await(run, harness.ApprovalRequested, 1)
		return run
	}
	edit := func(run *belay.Run, arguments string) error {
		return run.Approve(b.Ctx, "", belay.WithArguments(json.RawMessage(arguments)))
	}

	run := waiting("")
	for _, wrong := range []string{`{"amount": "five"}`, `{}`, `[]`, `{"amount": 5, "to": "me"}`} {
		assert.Error(t, edit(run, wrong), wrong)
	}
	require.NoError(t, edit(run, `{"amount": 5}`))
	assert.Regexp(t, `"amount": ?5`, b.Result(run).Text, "the model is told what ran")
	assert.Equal(t, 5, <-b.paid)
	records, err := run.Decisions(b.Ctx)
	require.NoError(t, err)
	require.Len(t, records, 1)
	assert.JSONEq(t, `{"amount": 10}`, string(records[0].Request.Arguments))
	assert.JSONEq(t, `{"amount": 5}`, string(records[0].Decision.Arguments))

	run = waiting("")
	require.NoError(t, edit(run, `{"amount": 5000}`))
	assert.Contains(t, b.Result(run).Text, "that is too much")

	run = waiting("")
	require.NoError(t, edit(run, `{"amount": 500}`))
	assert.Equal(t, []string{"cy"}, temporaltest.Data[harness.Request](t, b.Await(run, harness.ApprovalRequested, 2)).Approvers)
	assert.Empty(t, b.paid, "an edit does not get round a rule's approvers")

	run = waiting("delegate")
	require.NoError(t, edit(run, `{"amount": 7}`))
	b.Result(run)
	assert.Equal(t, 7, <-b.paid)
}

func TestOnlyAnApproverCanHaveARestrictedCallRunAgain(t *testing.T) {
	t.Parallel()
	b := newBank(t, storetest.SQLite(t), approvals.Rule{Action: approvals.Ask, Approvers: approvals.UsersOf("cy")})
	run := b.begin(belay.Request{})
	b.Await(run, harness.ApprovalRequested, 1)
	require.NoError(t, b.seenBy("cy", run).Approve(b.Ctx, "", belay.WithArguments(fmt.Appendf(nil, `{"amount": %d}`, uncertainAmount))))
	b.Await(run, harness.EffectUnknown, 1)
	assert.Equal(t, []string{"effect"}, b.inbox(b.Tenant, "cy"))

	assertRejected(t, harness.RejectWrongReviewer, run.Resolve(b.Ctx, "", harness.Retry))
	require.NoError(t, b.seenBy("cy", run).Resolve(b.Ctx, "", harness.Retry))
	b.Await(run, harness.EffectUnknown, 2)
	assertRejected(t, harness.RejectWrongReviewer, run.Resolve(b.Ctx, "", harness.Retry))
	require.NoError(t, run.Resolve(b.Ctx, "", harness.Skip))
	b.Result(run)
	assert.Len(t, b.paid, 2)
}

func TestARawSignalIsRecordedWithItsSender(t *testing.T) {
	t.Parallel()
	b := newBank(t, storetest.SQLite(t))
	run := b.begin(belay.Request{})
	request := temporaltest.Data[harness.Request](t, b.Await(run, harness.ApprovalRequested, 1))
	_, err := b.Temporal.WorkflowService().SignalWorkflowExecution(b.Ctx, &workflowservice.SignalWorkflowExecutionRequest{
		Namespace: "default", WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: workflowID(b.Rig, run)}, SignalName: "approval",
		Identity: "cy@laptop", Input: &commonpb.Payloads{Payloads: asJSON(`{"request_id": "` + request.ID + `", "approved": true}`)},
	})
	require.NoError(t, err)
	assert.Equal(t, "temporal:cy@laptop", temporaltest.Data[harness.Decision](t, b.Await(run, harness.ApprovalDecided, 1)).By)
}
