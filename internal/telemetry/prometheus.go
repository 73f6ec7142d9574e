// Package telemetry makes a worker's spans and metrics, by OpenTelemetry's
// conventions for generative AI. They hold names, counts and times, and never a
// prompt, an argument, an output or the text of an error.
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

// seconds spans a query of the store to a long build. OpenTelemetry's default
// buckets suit milliseconds.
var seconds = []float64{.005, .02, .08, .32, 1.28, 5.12, 20.48, 81.92, 327.68, 1310.72}

// Prometheus returns meters, and the handler that shows them beside the process's own.
func Prometheus() (metric.MeterProvider, http.Handler, error) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	if err != nil {
		return nil, nil, err
	}
	durations := sdkmetric.NewView(sdkmetric.Instrument{Kind: sdkmetric.InstrumentKindHistogram, Unit: "s"},
		sdkmetric.Stream{Aggregation: sdkmetric.AggregationExplicitBucketHistogram{Boundaries: seconds}})
	return sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithView(durations)),
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), nil
}
