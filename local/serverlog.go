package local

import (
	"context"
	"errors"
	"slices"
	"strings"

	serverlog "go.temporal.io/server/common/log"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// listenFailure is the fatal message that the server logs when a port is in use.
const listenFailure = "Failed to start gRPC listener"

// serverLogger returns the logger for the Temporal server. After a fatal entry it
// panics instead of exiting, so that [newServer] can recover.
//
// Unless log is at debug level, the logger drops entries below the warning level and
// entries that are [routine]. Once running is cancelled, it also drops everything that
// is not fatal, because the services stop one at a time and each logs errors about the
// others.
func serverLogger(running context.Context, log *zap.Logger) serverlog.Logger {
	return serverlog.NewZapLogger(log.Named("temporal").WithOptions(
		zap.WithFatalHook(zapcore.WriteThenPanic),
		zap.WrapCore(func(core zapcore.Core) zapcore.Core { return quietCore{core, running} }),
	))
}

type quietCore struct {
	zapcore.Core
	running context.Context
}

func (c quietCore) verbose() bool { return c.Core.Enabled(zap.DebugLevel) }

func (c quietCore) Enabled(level zapcore.Level) bool {
	// Fatal entries must always be enabled. If they are not, the server skips the call
	// to the logger and continues after the error.
	return level == zap.FatalLevel || c.verbose() || level >= zap.WarnLevel && c.running.Err() == nil
}

func (c quietCore) With(fields []zap.Field) zapcore.Core {
	return quietCore{c.Core.With(fields), c.running}
}

func (c quietCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c quietCore) Write(entry zapcore.Entry, fields []zap.Field) error {
	if c.verbose() || !routine(entry, fields) {
		c.Core.Check(entry, nil).Write(fields...)
	}
	return nil
}

// routine reports whether a warning or error is expected on a local host: a port was in
// use (the host then tries another), the HTTP API is off, or a caller cancelled its
// request.
func routine(entry zapcore.Entry, fields []zap.Field) bool {
	hungUp := func(f zap.Field) bool {
		err, _ := f.Interface.(error)
		return err != nil && (errors.Is(err, context.Canceled) || strings.HasSuffix(err.Error(), context.Canceled.Error()))
	}
	return entry.Message == listenFailure ||
		strings.HasPrefix(entry.Message, "HTTP API port has not been set") ||
		entry.Level < zap.FatalLevel && slices.ContainsFunc(fields, hungUp)
}
