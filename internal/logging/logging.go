// Package logging builds Belay's zap logger and lends it to the Temporal SDK.
package logging

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"strings"

	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.uber.org/zap"
	"go.uber.org/zap/exp/zapslog"
	"go.uber.org/zap/zapcore"

	"github.com/belay/belay/internal/wire"
)

// New returns a logger that writes one JSON object a line to w, at the level
// that BELAY_LOG_LEVEL names or else at fallback.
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
	// The SDK logs every failed activity as an error, and its own stack says
	// nothing about the cause.
	noStacks := zapslog.AddStacktraceAt(math.MaxInt)
	return log.NewStructuredLogger(slog.New(zapslog.NewHandler(noPreviews{logger.Core()}, zapslog.WithName(logger.Name()), noStacks)))
}

// noPreviews drops the text of the errors that may quote a provider's answer,
// which the SDK logs at each retry.
type noPreviews struct{ zapcore.Core }

func (c noPreviews) With(fields []zapcore.Field) zapcore.Core { return noPreviews{c.Core.With(fields)} }

func (c noPreviews) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c noPreviews) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	for i, field := range fields {
		err, _ := field.Interface.(error)
		if app, ok := errors.AsType[*temporal.ApplicationError](err); ok && app.Type() == wire.RetryError {
			fields[i] = zap.String(field.Key, wire.RetryError)
		}
	}
	c.Core.Check(entry, nil).Write(fields...)
	return nil
}
