package belay

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/belay/belay/internal/wire"
)

// signalPayloadsInterceptor marks a signal that has several payloads, so that its run
// rejects it. Without the mark, the SDK would pass only the first payload to the
// workflow, and silently drop the others.
type signalPayloadsInterceptor struct {
	interceptor.WorkerInterceptorBase
}

func (*signalPayloadsInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &signalPayloadsInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type signalPayloadsInbound struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (i *signalPayloadsInbound) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	if len(in.Arg.GetPayloads()) > 1 && isOwnType(workflow.GetInfo(ctx).WorkflowType.Name) {
		mark := &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(wire.SeveralPayloads)}}
		in.Arg = &commonpb.Payloads{Payloads: []*commonpb.Payload{mark}}
	}
	return i.Next.HandleSignal(ctx, in)
}
