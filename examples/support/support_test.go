package support_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/examples/support"
	"github.com/belay/belay/harness"
)

func TestALargeRefundWaitsForApproval(t *testing.T) {
	payments := &bank{}
	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{support.Harness(payments)}},
		belaytest.Script(belaytest.Call("refund", `{"order": "42", "cents": 9000}`), belaytest.Say("Refunded.")))

	run := env.Start(belay.Request{Input: "Order 42 arrived broken."})
	run.Await(harness.ApprovalRequested)
	assert.Empty(t, payments.references)

	require.NoError(t, run.Approve(t.Context(), ""))
	assert.Equal(t, "Refunded.", run.Result().Text)
	assert.Len(t, payments.references, 1)
}

func TestARefundThatNobodyApprovesIsNotPaid(t *testing.T) {
	payments := &bank{}
	run := refund(t, payments, `{"order": "42", "cents": 9000}`)
	run.Await(harness.ApprovalRequested)
	run.Skip(7 * 24 * time.Hour)

	assert.Equal(t, harness.Completed, run.Result().Status)
	assert.Empty(t, payments.references)
}

func TestARefundWhoseReplyIsLostIsPaidOnce(t *testing.T) {
	payments := &bank{reply: errors.New("connection reset")}
	run := refund(t, payments, `{"order": "42", "cents": 900}`)
	run.Result()

	assert.Len(t, payments.references, 1)
	assert.Equal(t, "receipt 1", belaytest.Data[harness.ToolResult](run, harness.ToolFinished)[0].Preview)
}

func refund(t *testing.T, payments *bank, arguments string) *belaytest.Run {
	env := belaytest.New(t, belay.WorkerOptions{Harnesses: []harness.Definition{support.Harness(payments)}},
		belaytest.Script(belaytest.Call("refund", arguments), belaytest.Say("That is all I can do.")))
	return env.Start(belay.Request{Input: "Order 42 arrived broken."})
}

// bank pays whenever it is asked, and then fails with reply, if that is set.
type bank struct {
	references []string
	reply      error
}

func (b *bank) Refund(_ context.Context, reference string, _ support.Refund) (string, error) {
	b.references = append(b.references, reference)
	return "receipt 1", b.reply
}

func (b *bank) Find(_ context.Context, reference string) (string, bool, error) {
	return "receipt 1", len(b.references) > 0 && b.references[0] == reference, nil
}
