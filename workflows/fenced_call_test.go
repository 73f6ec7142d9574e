package workflows_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/model"
)

const fencedCall = "I will look.\n\n```json\n{\"name\": \"write\", \"arguments\": {\"n\": 1}}\n```\n\nThat will show it."

func TestACallInACodeBlockIsTheAnswerOnlyIfTheModelRepeatsIt(t *testing.T) {
	type want struct {
		text     string
		requests int
	}
	each(t, map[string]want{
		"one line":      {fencedCall, 2},
		"CRLF":          {strings.ReplaceAll(fencedCall, "\n", "\r\n"), 2},
		"indented list": {"First:\n~~~\n[\n  {\n    \"name\": \"write\",\n    \"parameters\": {}\n  }\n]\n~~~", 2},
		"unknown tool":  {strings.ReplaceAll(fencedCall, "write", "erase"), 1},
		"other JSON":    {strings.ReplaceAll(fencedCall, "arguments", "version"), 1},
		"inline code":   {"It sends `{\"name\": \"write\", \"arguments\": {}}`.", 1},
	}, func(t *testing.T, want want) {
		run := runSetup{model: func(model.Request) (model.Reply, error) { return answer(want.text), nil }}.unattended().start(t)
		assert.Equal(t, want.text, run.completes().Text)
		assert.Len(t, run.env.Requests(), want.requests)
		assert.Empty(t, run.noted())
	})
}

func TestACallInACodeBlockCanBeMadeProperlyAndThenQuoted(t *testing.T) {
	t.Parallel()
	run := runSetup{model: func(req model.Request) (model.Reply, error) {
		if strings.Contains(last(req.Messages).Text(), "a call does not run") {
			return answer("", toolCall("write", 1)), nil
		}
		return answer(fencedCall), nil
	}}.unattended().start(t)
	run.completes()
	assert.Equal(t, []string{"write 1"}, run.noted())
	assert.Len(t, run.env.Requests(), 3)
}
