package telemetry

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/providers/registry"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

// Span measures one piece of a run's work, such as a model call, as a trace span and as
// metrics. Use [Span.Do] to run the work and end the span.
type Span struct {
	// ctx is the context of the work. If it has been cancelled, an error from the work
	// is reported as an interruption.
	ctx   context.Context
	span  trace.Span
	start time.Time
	// timer records the span's duration, and is nil if the span has no metric. Each
	// distinct set of labels becomes a time series, so labels must not contain IDs.
	timer  metric.Float64Histogram
	labels []attribute.KeyValue
	tokens metric.Int64Histogram
}

func runAttributes(run store.Run) []attribute.KeyValue {
	return []attribute.KeyValue{
		semconv.GenAIAgentName(run.Harness), semconv.GenAIConversationID(run.Identity.Session),
		attribute.String("belay.tenant", run.Identity.Tenant), attribute.String("belay.run.id", run.Key.RunID()),
	}
}

func (r *Recorder) start(ctx context.Context, run store.Run, name string, kind trace.SpanKind, labels ...attribute.KeyValue) (context.Context, *Span) {
	ctx, span := r.tracer.Start(trace.ContextWithSpanContext(ctx, runSpanContext(run.Key)), name,
		trace.WithSpanKind(kind), trace.WithAttributes(slices.Concat(labels, runAttributes(run))...))
	return ctx, &Span{ctx: ctx, span: span, start: time.Now(), labels: labels}
}

// Model starts a span for a request to a model. call.Model has the form PROVIDER/NAME.
func (r *Recorder) Model(ctx context.Context, run store.Run, call harness.ModelCall) (context.Context, *Span) {
	provider, name, _ := strings.Cut(call.Model, "/")
	ctx, s := r.start(ctx, run, "chat "+name, trace.SpanKindClient,
		semconv.GenAIOperationNameChat, semconv.GenAIProviderNameKey.String(registry.TelemetryName(provider)), semconv.GenAIRequestModel(name))
	s.span.SetAttributes(attribute.String("belay.model.purpose", string(call.Purpose)))
	s.timer, s.tokens = r.modelTime, r.tokens
	return ctx, s
}

// Replied records a reply's stop reason and token usage. Call it even if the request
// failed, because a failed request may still have used tokens.
func (s *Span) Replied(reply model.Reply) {
	if reply.Stop != "" {
		s.span.SetAttributes(semconv.GenAIResponseFinishReasons(string(reply.Stop)))
	}
	if usage := reply.Usage; usage != nil {
		s.span.SetAttributes(semconv.GenAIUsageInputTokens(usage.InputTokens), semconv.GenAIUsageOutputTokens(usage.OutputTokens))
		labels := metric.WithAttributes(s.labels...)
		s.tokens.Record(s.ctx, int64(usage.InputTokens), labels, metric.WithAttributes(semconv.GenAITokenTypeInput))
		s.tokens.Record(s.ctx, int64(usage.OutputTokens), labels, metric.WithAttributes(semconv.GenAITokenTypeOutput))
	}
}

// Tool starts a span for one execution of a tool.
func (r *Recorder) Tool(ctx context.Context, run store.Run, name, callID string) (context.Context, *Span) {
	ctx, s := r.start(ctx, run, "execute_tool "+name, trace.SpanKindInternal, semconv.GenAIOperationNameExecuteTool, semconv.GenAIToolName(name))
	s.span.SetAttributes(semconv.GenAIToolCallID(callID))
	s.timer = r.toolTime
	return ctx, s
}

// UserCode starts a span for a call to code that the user's program supplied. kind
// names that code, as "controller" or "completion" does.
func (r *Recorder) UserCode(ctx context.Context, run store.Run, kind string) (context.Context, *Span) {
	return r.start(ctx, run, kind, trace.SpanKindInternal)
}

// Chose records a controller's choice. scope is "run" or "step".
func (s *Span) Chose(scope, action, role string, tools int) {
	s.span.SetAttributes(attribute.String("belay.controller.scope", scope), attribute.String("belay.controller.action", action),
		attribute.String("belay.controller.role", role), attribute.Int("belay.controller.tools", tools))
}

// Do runs the span's work and ends the span, even if the work panics.
func (s *Span) Do(work func() error) (err error) {
	failure := "panic"
	defer func() { s.end(failure) }()
	err = work()
	failure = s.classify(err)
	return err
}

// classify returns the kind of an error, or "" if the span succeeded or is only
// waiting. The error's text is never recorded, because it may quote private data.
func (s *Span) classify(err error) string {
	if _, waits := errors.AsType[*wire.Wait](err); err == nil || waits {
		return ""
	}
	if s.ctx.Err() != nil {
		return "interrupted"
	}
	if failure, ok := errors.AsType[*model.Error](err); ok {
		return string(failure.Kind)
	}
	if failure, ok := errors.AsType[*harness.Failure](err); ok && failure.Kind != "" {
		return failure.Kind
	}
	return semconv.ErrorTypeOther.Value.AsString()
}

func (s *Span) end(failure string) {
	if failure != "" {
		s.labels = append(s.labels, markFailed(s.span, failure))
	}
	s.span.End()
	if s.timer != nil {
		s.timer.Record(s.ctx, time.Since(s.start).Seconds(), metric.WithAttributes(s.labels...))
	}
}

func markFailed(span trace.Span, kind string) attribute.KeyValue {
	label := semconv.ErrorTypeKey.String(kind)
	span.SetAttributes(label)
	span.SetStatus(codes.Error, kind)
	return label
}

// Finished counts a run that has just ended, and records the span that covers the whole
// run.
func (r *Recorder) Finished(run store.Run, result harness.Result) {
	ctx := context.WithValue(context.Background(), identityKey{}, runSpanContext(run.Key))
	if parent := run.Key.Parent(); parent != "" {
		ctx = trace.ContextWithSpanContext(ctx, runSpanContext(parent))
	}
	labels := []attribute.KeyValue{attribute.String("belay.run.status", string(result.Status)), attribute.String("belay.run.reason", result.Reason)}
	ctx, span := r.tracer.Start(ctx, "invoke_agent "+run.Harness, trace.WithTimestamp(run.CreatedAt),
		trace.WithAttributes(slices.Concat(labels, runAttributes(run))...),
		trace.WithAttributes(semconv.GenAIOperationNameInvokeAgent,
			semconv.GenAIUsageInputTokens(result.Usage.InputTokens), semconv.GenAIUsageOutputTokens(result.Usage.OutputTokens)))
	if result.Status == harness.Failed {
		markFailed(span, result.Reason)
	}
	span.End(trace.WithTimestamp(run.FinishedAt))
	r.runs.Add(ctx, 1, metric.WithAttributes(labels...))
}
