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

// listenFailure is what the server logs, as fatal, when a port is taken.
const listenFailure = "Failed to start gRPC listener"

// serverLogger returns the server's logger, which panics after a fatal entry
// instead of exiting. Unless log is at debug level, it passes on only what is
// worth a warning, and nothing once running is done: the services stop one by
// one, and each complains of the others.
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
	// The server carries on past a fatal error if its logger would drop it.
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

// routine reports whether an entry is alarming only in a cluster: a port that
// the host will replace, the HTTP API that it leaves off, or a caller who hung up.
func routine(entry zapcore.Entry, fields []zap.Field) bool {
	hungUp := func(f zap.Field) bool {
		err, _ := f.Interface.(error)
		return err != nil && (errors.Is(err, context.Canceled) || strings.HasSuffix(err.Error(), context.Canceled.Error()))
	}
	return entry.Message == listenFailure ||
		strings.HasPrefix(entry.Message, "HTTP API port has not been set") ||
		entry.Level < zap.FatalLevel && slices.ContainsFunc(fields, hungUp)
}
