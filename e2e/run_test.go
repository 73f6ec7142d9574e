package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/fakellm"
)

func TestTheAnswerGoesToStandardOutput(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fakeModel(fakellm.ByRound(fakellm.Say("All ", "done.")))
	assert.Equal(t, "All done.", m.ok("run", "say so"))
}
