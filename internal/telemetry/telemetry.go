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

	"github.com/belay/belay/internal/wire"
)

const (
	scope = "github.com/belay/belay"
	// flushTimeout is how long an exporter can hold up a worker that is stopping.
	flushTimeout = 3 * time.Second
)

// Recorder makes the spans and metrics of one worker. Spans are exported in the
// background, and dropped if the exporter cannot keep up.
type Recorder struct {
	tracer   trace.Tracer
	provider *sdktrace.TracerProvider

	modelTime, toolTime metric.Float64Histogram
	tokens              metric.Int64Histogram
	runs                metric.Int64Counter
}

// New returns a recorder. Either argument may be nil.
func New(spans sdktrace.SpanExporter, meters metric.MeterProvider) (*Recorder, error) {
	r := &Recorder{tracer: nooptrace.Tracer{}}
	if spans != nil {
		// What it cannot parse of the environment it leaves out.
		origin, _ := resource.New(context.Background(), resource.WithAttributes(semconv.ServiceName("belay")), resource.WithFromEnv())
		r.provider = sdktrace.NewTracerProvider(sdktrace.WithBatcher(guarded{spans}), sdktrace.WithIDGenerator(ids{}), sdktrace.WithResource(origin))
		r.tracer = r.provider.Tracer(scope)
	}
	if meters == nil {
		meters = noop.NewMeterProvider()
	}
	meter := meters.Meter(scope)
	var errs [4]error
	r.modelTime, errs[0] = meter.Float64Histogram("gen_ai.client.operation.duration", metric.WithUnit("s"),
		metric.WithDescription("Time of each request to a model."))
	r.tokens, errs[1] = meter.Int64Histogram("gen_ai.client.token.usage", metric.WithDescription("Tokens of each request to a model."),
		metric.WithExplicitBucketBoundaries(64, 256, 1024, 4096, 16384, 65536, 262144, 1048576))
	r.toolTime, errs[2] = meter.Float64Histogram("belay.tool.duration", metric.WithUnit("s"), metric.WithDescription("Time of each execution of a tool."))
	r.runs, errs[3] = meter.Int64Counter("belay.runs.finished", metric.WithDescription("Runs that ended, children included."))
	return r, errors.Join(errs[:]...)
}

// Close exports the spans that are left, for a few seconds at most.
func (r *Recorder) Close() {
	if r.provider != nil {
		ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
		defer cancel()
		_ = r.provider.Shutdown(ctx) // Spans that are lost must not fail the worker.
	}
}

// guarded keeps an exporter's panic from ending the process, and leaves shutting
// it down to its owner.
type guarded struct{ sdktrace.SpanExporter }

func (g guarded) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("the span exporter panicked: %v", r)
		}
	}()
	return g.SpanExporter.ExportSpans(ctx, spans)
}

func (guarded) Shutdown(context.Context) error { return nil }

// spanOf returns the identity of a run's span. No process sees a whole run, so
// each derives it: the steps name it as their parent long before it is exported.
func spanOf(key wire.Key) trace.SpanContext {
	sum := func(text string) []byte {
		sum := sha256.Sum256([]byte(text))
		return sum[:]
	}
	return trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(sum("trace " + string(key.Root()))), SpanID: trace.SpanID(sum("span " + string(key))),
		TraceFlags: trace.FlagsSampled, Remote: true,
	})
}

// ids gives a span the identity in its context, or else a random one.
type ids struct{}

type identityKey struct{}

func (g ids) NewIDs(ctx context.Context) (trace.TraceID, trace.SpanID) {
	identity, _ := ctx.Value(identityKey{}).(trace.SpanContext)
	return identity.TraceID(), identity.SpanID()
}

func (ids) NewSpanID(ctx context.Context, _ trace.TraceID) (id trace.SpanID) {
	if identity, ok := ctx.Value(identityKey{}).(trace.SpanContext); ok {
		return identity.SpanID()
	}
	_, _ = rand.Read(id[:]) // It never fails.
	return id
}
