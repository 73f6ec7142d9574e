package logging

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

func TestLevelComesFromTheEnvironment(t *testing.T) {
	for value, want := range map[string]zapcore.Level{"": zap.WarnLevel, "debug": zap.DebugLevel, " Error\r": zap.ErrorLevel} {
		t.Setenv("BELAY_LOG_LEVEL", value)
		logger, err := New(&bytes.Buffer{}, zap.WarnLevel)
		require.NoError(t, err)
		assert.Equal(t, want, logger.Level(), value)
	}
	t.Setenv("BELAY_LOG_LEVEL", "loud")
	_, err := New(&bytes.Buffer{}, zap.WarnLevel)
	assert.ErrorContains(t, err, `BELAY_LOG_LEVEL is "loud"`)
}

func TestSDKLogsKeepTheirLevelAndFields(t *testing.T) {
	t.Setenv("BELAY_LOG_LEVEL", "")
	var out bytes.Buffer
	logger, err := New(&out, zap.InfoLevel)
	require.NoError(t, err)
	sdk := log.With(Temporal(logger.Named("sdk")), "Queue", "belay")
	sdk.Debug("dropped")
	sdk.Error("failed", "Error", errors.New("no route"))

	var entry map[string]string
	require.NoError(t, json.Unmarshal(out.Bytes(), &entry))
	delete(entry, "ts")
	assert.Equal(t, map[string]string{"level": "error", "logger": "sdk", "msg": "failed", "Queue": "belay", "Error": "no route"}, entry)
}

func TestAnActivityThatWasEndedOnPurposeIsNoError(t *testing.T) {
	t.Setenv("BELAY_LOG_LEVEL", "")
	var out bytes.Buffer
	logger, err := New(&out, zap.InfoLevel)
	require.NoError(t, err)
	for _, cause := range []error{temporal.NewCanceledError(), fmt.Errorf("poll: %w", context.Canceled), worker.ErrWorkerShutdown} {
		Temporal(logger).Error("Activity error.", "Error", cause)
	}
	assert.Empty(t, out.String())
	Temporal(logger).Error("Activity error.", "Error", errors.New("disk full"))
	assert.Contains(t, out.String(), `"level":"error"`)
}
