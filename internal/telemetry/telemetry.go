// Package telemetry records a worker's trace spans and metrics, following
// OpenTelemetry's conventions for generative AI. Start with [Recorder].
//
// Spans and metrics contain only names, counts and times. They never contain a prompt,
// a tool's arguments or output, or the text of an error.
package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	semconv "go.opentelemetry.io/otel/semconv/v1.37.0"
	"go.opentelemetry.io/otel/trace"
	nooptrace "go.opentelemetry.io/otel/trace/noop"

	"github.com/belay/belay/internal/runid"
)

const (
	scope = "github.com/belay/belay"
	// flushTimeout is how long a stopping worker waits for its last spans to be
	// exported.
	flushTimeout = 3 * time.Second
)

// Recorder makes the spans and metrics of one worker. Spans are exported in the
// background, and dropped if the exporter cannot keep up.
type Recorder struct {
	// Meter makes the metrics that other packages report.
	Meter metric.Meter

	tracer   trace.Tracer
	provider *sdktrace.TracerProvider

	modelTime, toolTime metric.Float64Histogram
	tokens              metric.Int64Histogram
	runs                metric.Int64Counter
}

// New returns a recorder. If spans is nil it records no spans, and if meters is nil it
// records no metrics.
func New(spans sdktrace.SpanExporter, meters metric.MeterProvider) (*Recorder, error) {
	r := &Recorder{tracer: nooptrace.Tracer{}}
	if spans != nil {
		// An error means only that some malformed attributes in the environment were
		// skipped.
		origin, _ := resource.New(context.Background(), resource.WithAttributes(semconv.ServiceName("belay")), resource.WithFromEnv())
		r.provider = sdktrace.NewTracerProvider(sdktrace.WithBatcher(safeExporter{spans}), sdktrace.WithIDGenerator(idGenerator{}), sdktrace.WithResource(origin))
		r.tracer = r.provider.Tracer(scope)
	}
	if meters == nil {
		meters = noop.NewMeterProvider()
	}
	r.Meter = meters.Meter(scope)
	var errs [4]error
	r.modelTime, errs[0] = r.Meter.Float64Histogram("gen_ai.client.operation.duration", metric.WithUnit("s"),
		metric.WithDescription("Time of each request to a model."))
	r.tokens, errs[1] = r.Meter.Int64Histogram("gen_ai.client.token.usage", metric.WithDescription("Tokens of each request to a model."),
		metric.WithExplicitBucketBoundaries(64, 256, 1024, 4096, 16384, 65536, 262144, 1048576))
	r.toolTime, errs[2] = r.Meter.Float64Histogram("belay.tool.duration", metric.WithUnit("s"), metric.WithDescription("Time of each execution of a tool."))
	r.runs, errs[3] = r.Meter.Int64Counter("belay.runs.finished", metric.WithDescription("Runs that ended, children included."))
	return r, errors.Join(errs[:]...)
}

// Close exports the remaining spans. It waits for flushTimeout at most.
func (r *Recorder) Close() {
	if r.provider != nil {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		_ = r.provider.Shutdown(ctx) // Losing spans must not make the worker fail.
	}
}

// safeExporter wraps the user's exporter. It turns a panic into an error, and ignores
// Shutdown, because the user owns the exporter and may still be using it.
type safeExporter struct{ sdktrace.SpanExporter }

func (g safeExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the span exporter panicked: %v", r)
		}
	}()
	return g.SpanExporter.ExportSpans(ctx, spans)
}

func (safeExporter) Shutdown(context.Context) error { return nil }

// runSpanContext returns the trace and span IDs of the span that covers a whole run. A
// run's steps may execute on different workers, and each must name this span as its
// parent before the span is exported at the end of the run. The IDs are therefore
// derived from the run's key, so that every worker computes the same ones.
func runSpanContext(key runid.Key) trace.SpanContext {
	sum := func(text string) []byte {
		sum := sha256.Sum256([]byte(text))
		return sum[:]
	}
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(sum("trace " + string(key.Root()))), SpanID: trace.SpanID(sum("span " + string(key))),
		TraceFlags: trace.FlagsSampled, Remote: true,
	})
}

// idGenerator lets [Recorder.Finished] give a run's span the IDs from [runSpanContext],
// which it passes in the context under identityKey. Other spans get a random ID.
type idGenerator struct{}

type identityKey struct{}

func (g idGenerator) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	identity, _ := ctx.Value(identityKey{}).(trace.SpanContext)
	return identity.TraceID(), identity.SpanID()
}

func (idGenerator) NewSpanID(ctx context.Context, _ trace.TraceID) (id trace.SpanID) {
	if identity, ok := ctx.Value(identityKey{}).(trace.SpanContext); ok {
		return identity.SpanID()
	}
	_, _ = rand.Read(id[:]) // crypto/rand.Read never fails.
	return id
}
