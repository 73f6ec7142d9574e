package inputs

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

const (
	// recentEvents is how much of the end of a history is searched for a signal.
	recentEvents  = 256
	senderTimeout = 5 * time.Second
)

// senderOf returns the identity that Temporal has recorded for the sender of a signal, or "" if it
// cannot be found. The SDK does not pass it to the workflow, so it must be read from the history.
func senderOf(ctx context.Context, w *runenv.Worker, raw wire.RawSignal) string {
	temporal := w.Temporal.Load()
	if temporal == nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, senderTimeout)
	defer cancel()
	info := activity.GetInfo(ctx)
	response, _ := (*temporal).GetWorkflowExecutionHistoryReverse(ctx, &workflowservice.GetWorkflowExecutionHistoryReverseRequest{
		Namespace: info.Namespace, MaximumPageSize: recentEvents,
		Execution: &commonpb.WorkflowExecution{WorkflowId: info.WorkflowExecution.ID, RunId: info.WorkflowExecution.RunID},
	})
	// Of equal signals, the oldest is the one that counts. The history is newest first.
	sender, others := "", map[string]bool{}
	for _, event := range response.GetHistory().GetEvents() {
		signal := event.GetWorkflowExecutionSignaledEventAttributes()
		if signal.GetSignalName() != raw.Name {
			continue
		}
		others[signal.GetIdentity()] = true
		if payloads := signal.GetInput().GetPayloads(); len(payloads) == 1 && bytes.Equal(payloads[0].GetData(), raw.Payload) {
			sender = signal.GetIdentity()
		}
	}
	// With a codec, the history's payloads are encoded, and none is equal.
	if sender == "" && len(others) == 1 {
		sender = slices.Collect(maps.Keys(others))[0]
	}
	return clip.Line(sender, maxNameBytes)
}
