package belay

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

// onePayload marks a signal that has several payloads, so that its run rejects it.
// Workflow code is shown only the first, and would lose the others unnoticed.
type onePayload struct {
	interceptor.WorkerInterceptorBase
}

func (*onePayload) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &onePayloadInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type onePayloadInbound struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (i *onePayloadInbound) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	if len(in.Arg.GetPayloads()) > 1 {
		mark := &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(wire.SeveralPayloads)}}
		in.Arg = &commonpb.Payloads{Payloads: []*commonpb.Payload{mark}}
	}
	return i.Next.HandleSignal(ctx, in)
}
