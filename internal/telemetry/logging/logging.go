// Package logging builds Belay's zap logger, and adapts it for the Temporal SDK.
package logging

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"strings"

	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/internal/wire"
)

// New returns a logger that writes one JSON object per line to w. Its level is
// BELAY_LOG_LEVEL, or fallback if that variable is not set.
func New(w io.Writer, fallback zapcore.Level) (*zap.Logger, error) {
	level := fallback
	if name := strings.TrimSpace(os.Getenv("BELAY_LOG_LEVEL")); name != "" {
		if err := level.Set(name); err != nil {
			return nil, fmt.Errorf("BELAY_LOG_LEVEL is %q: set it to debug, info, warn or error", name)
		}
	}
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	format.EncodeDuration = zapcore.StringDurationEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(format), zapcore.Lock(zapcore.AddSync(w)), level)), nil
}

// Temporal returns a logger for the Temporal SDK that writes to logger.
func Temporal(logger *zap.Logger) log.Logger {
	// Leave out stack traces. The SDK logs every failed activity as an error, and the
	// stack at that point shows only the SDK's own code.
	noStacks := zapslog.AddStacktraceAt(math.MaxInt)
	return log.NewStructuredLogger(slog.New(zapslog.NewHandler(sdkCore{logger.Core()}, zapslog.WithName(logger.Name()), noStacks)))
}

// sdkCore adjusts the SDK's log entries in two ways. It removes the text of retryable
// errors, which may quote a model provider's response. It also lowers an activity's
// failure to debug level if the cause was a cancellation or a worker shutdown, because
// those are not faults.
type sdkCore struct{ zapcore.Core }

func (c sdkCore) With(fields []zapcore.Field) zapcore.Core { return sdkCore{c.Core.With(fields)} }

func (c sdkCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c sdkCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	for i, field := range fields {
		err, _ := field.Interface.(error)
		if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && app.Type() == wire.RetryError {
			fields[i] = zap.String(field.Key, wire.RetryError)
		}
		if entry.Message == "Activity error." && endedOnPurpose(err) {
			entry.Level = zapcore.DebugLevel
		}
	}
	c.Core.Check(entry, nil).Write(fields...)
	return nil
}

func endedOnPurpose(err error) bool {
	return temporal.IsCanceledError(err) || errors.Is(err, context.Canceled) || errors.Is(err, worker.ErrWorkerShutdown)
}
