package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"
)

// ExporterFromEnv returns a span exporter configured by the standard OTEL_* environment
// variables, or nil if they set no endpoint or turn tracing off. The exporter connects
// in the background. ExporterFromEnv also sends all of OpenTelemetry's errors, for the
// whole process, to logger.
func ExporterFromEnv(ctx context.Context, logger *zap.Logger) (sdktrace.SpanExporter, error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	if setting("ENDPOINT") == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") || os.Getenv("OTEL_TRACES_EXPORTER") == "none" {
		return nil, nil
	}
	if protocol := setting("PROTOCOL"); protocol != "" && !strings.EqualFold(protocol, "grpc") {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q, and spans are exported only by grpc: use the collector's gRPC port, usually 4317", protocol)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("telemetry failed", zap.Error(err)) }))
	return otlptracegrpc.New(ctx)
}
