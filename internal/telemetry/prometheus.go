package telemetry

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
)

// durationBuckets are histogram boundaries in seconds, covering everything from a
// database query to a long build. OpenTelemetry's default boundaries are meant for
// milliseconds.
var durationBuckets = []float64{.005, .02, .08, .32, 1.28, 5.12, 20.48, 81.92, 327.68, 1310.72}

// Prometheus returns a meter provider, and an HTTP handler that serves its metrics in
// Prometheus's format together with those of the Go runtime and the process.
func Prometheus() (metric.MeterProvider, http.Handler, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, nil, err
	}
	durations := sdkmetric.NewView(sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindHistogram, Unit: "s"},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: durationBuckets}})
	return sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithView(durations)),
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}
