package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/internal/testkit/storetest"
	"github.com/belay/belay/internal/testkit/temporaltest"
	"github.com/belay/belay/internal/wire"
)

type payloads = []*commonpb.Payload

func encoded(encoding, data string) payloads {
	return payloads{{Metadata: map[string][]byte{"encoding": []byte(encoding)}, Data: []byte(data)}}
}

func asJSON(data string) payloads { return encoded("json/plain", data) }

// signal sends payloads as they are, past any data converter.
func signal(t *testing.T, r *temporaltest.Rig, run *belay.Run, name string, input payloads) {
	request := &workflowservice.SignalWorkflowExecutionRequest{
		Namespace: "default", WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: workflowID(r, run)}, SignalName: name,
	}
	if input != nil {
		request.Input = &commonpb.Payloads{Payloads: input}
	}
	_, err := r.Temporal.WorkflowService().SignalWorkflowExecution(r.Ctx, request)
	require.NoError(t, err, name)
}

// malformed holds what no signal of any name may be.
var malformed = []payloads{
	nil, {}, {{}}, encoded("binary/null", ""), asJSON(""), asJSON("null"), asJSON(`""`), asJSON("{}"),
	asJSON("7"), asJSON("true"), asJSON(`["a"]`), asJSON(`{"text": 7}`), asJSON(`{"approved": "yes"}`), asJSON(`{"text": "a"`),
	slices.Concat(asJSON(`"one"`), asJSON(`"two"`)),
	encoded("binary/plain", "\xff\x00"), encoded("binary/encrypted", `{"text": "a"}`), encoded("\x00\xff", `{"text": "a"}`),
	asJSON("{\"text\": \"caf\xe9\"}"), asJSON("{\"text\": \"a\x00b\"}"), asJSON(`{"\u0000": 1}`),
	asJSON(`{"id": "a\u0000b", "text": "a"}`), asJSON(`{"request_id": "a\u0000b", "text": "a", "approved": true}`),
	asJSON(`{"effect_id": "e", "as": "\u0000"}`), asJSON(`{"user": "\u0000", "text": "a"}`), asJSON(`{"stored": true}`),
	asJSON(`{"text": "a", "parts": [{"type": "file", "artifact": "\u0000", "media_type": "text/plain"}]}`),
	asJSON(`{"parts": [{"type": "text", "text": "a", "artifact": "art-absent"}]}`),
	asJSON(`{"text": "` + strings.Repeat("x", harness.MaxInputBytes) + `"}`), asJSON(`"` + strings.Repeat("x", wire.MaxSignalBytes) + `"`),
}

func TestEveryMalformedSignalIsRejectedAndTheRunGoesOn(t *testing.T) {
	t.Parallel()
	storetest.Each(t, func(t *testing.T, database func(testing.TB) string) {
		llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("request_input", `{"question":"Which?"}`), fakellm.Say("Done.")))
		options := offer(llm, harness.Definition{Abilities: []harness.Ability{agent.RequestInput{}}})
		options.MaxHistoryEvents = 100
		r := temporaltest.NewOn(t, database(t), options)
		run := r.Begin(request(fakellm.Ollama))
		r.Await(run, harness.InputRequested, 1)

		// The flood finds no worker, and so arrives in one piece.
		r.Worker.Stop()
		sent := 0
		for _, name := range slices.Concat(wire.InputSignals, []string{wire.SignalSettled, wire.SignalWaiting}) {
			inputs := malformed
			if name == wire.SignalResume {
				// It needs no content, and must not swallow a message.
				inputs = []payloads{asJSON("7"), asJSON(`"Go on."`), asJSON(`{"text": "a"}`)}
			}
			for _, input := range inputs {
				signal(t, r, run, name, input)
				sent++
			}
		}
		for _, name := range []string{"steeer", "Steer", "a\x00b", "[a](b)", strings.Repeat("é", 100)} {
			signal(t, r, run, name, asJSON(`"Go on."`))
			sent++
		}
		signal(t, r, run, "__temporal_reserved", asJSON(`"No workflow can read this."`))
		r.StartWorker()
		r.Await(run, harness.InputRejected, sent)

		// Text that is well formed is taken, whatever it holds.
		const text = "That\x00one."
		signal(t, r, run, wire.SignalSteer, asJSON(`{"text": "That\u0000one.", "by": "\u0000"}`))
		signal(t, r, run, wire.SignalReply, asJSON(`"That\u0000one."`))
		result := r.Result(run)
		require.Equal(t, harness.Completed, result.Status, result.Error)
		heard := llm.Requests()[1].Messages
		assert.Equal(t, []string{text, text}, []string{heard[2].Text, heard[3].Text})

		events := r.Events(run)
		rejected := temporaltest.All[harness.Input](t, events, harness.InputRejected)
		assert.Len(t, rejected, sent)
		assert.Len(t, temporaltest.All[harness.Input](t, events, harness.InputReceived), 2)
		for _, input := range rejected {
			assert.True(t, input.Reason != "" && input.Message != "", fmt.Sprint(input.Mode, " was rejected without a reason"))
		}
		rejection, _ := errors.AsType[*harness.Rejection](run.Steer(r.Ctx, "Too late."))
		assert.Equal(t, harness.RejectRunFinished, rejection.Reason)
	})
}

func TestOnlyTheRunsUserAndItsReviewersDecide(t *testing.T) {
	t.Parallel()
	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(fakellm.CallTool("dump", `{"bytes":1}`), fakellm.Say("Done.")))
	guarded := dump
	guarded.Class = harness.Privileged
	r := temporaltest.New(t, offer(llm, harness.Definition{Abilities: []harness.Ability{guarded}}))
	req := request(fakellm.OpenAI)
	req.Reviewers = []string{"rita"}
	run := r.Begin(req)
	id := temporaltest.Data[harness.Request](t, r.Await(run, harness.ApprovalRequested, 1)).ID

	signal(t, r, run, wire.SignalApproval, asJSON(fmt.Sprintf(`{"request_id": %q, "approved": true, "user": "bob"}`, id)))
	signal(t, r, run, wire.SignalApproval, asJSON(fmt.Sprintf(`{"request_id": %q, "approved": false, "user": "rita"}`, id)))
	events := r.Events(run)
	assert.Equal(t, harness.RejectWrongReviewer, temporaltest.All[harness.Input](t, events, harness.InputRejected)[0].Reason)
	assert.Equal(t, "rita", temporaltest.All[harness.Decision](t, events, harness.ApprovalDecided)[0].By)
	assert.Empty(t, temporaltest.All[harness.ToolStart](t, events, harness.ToolStarted))
}
