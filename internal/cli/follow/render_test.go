package follow

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/model"
)

func TestAModelsErrorIsToldOnceHoweverOftenItIsTried(t *testing.T) {
	var out strings.Builder
	v := &view{screen: terminal.NewScreen(&out), run: new(belay.Run), paused: map[string]string{}, resumeCommand: "belay resume r"}
	for _, retry := range []harness.ModelRetry{
		{Error: "refused", Kind: model.Unreachable}, {Error: "refused", Kind: model.Unreachable}, {Error: "refused", Kind: model.Unreachable},
		{Error: "overloaded", Kind: model.Transient}, {Error: "overloaded", Kind: model.Transient, Final: true},
	} {
		retry.CallID = "call"
		v.modelRetrying(harness.Event{}, retry)
	}
	assert.Equal(t, "Trying the model again: it cannot be reached.\nTrying the model again: refused\nTrying the model again.\n"+
		"Trying the model again: overloaded\n", out.String())
}
