package harness_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

func textPart(text string) model.Part { return model.Part{Type: model.TextPart, Text: text} }

func TestInputIsMeasuredAsJSON(t *testing.T) {
	const room = harness.MaxInputBytes - len(`""`)
	assert.NoError(t, harness.ValidateInput(textPart(strings.Repeat("<", room))))
	assert.NoError(t, harness.ValidateInput(textPart("see"), model.Part{Type: model.ImagePart, Artifact: "a", MediaType: "image/png"}))

	for want, parts := range map[string][]model.Part{
		"the input is empty": nil,
		"the text is empty":  {textPart(" \n")},
		"not UTF-8":          {textPart("\xff")},
		"is 65537 bytes":     {textPart(strings.Repeat("a", room-1) + "\n")},
		"the limit is 65536": {textPart(strings.Repeat("a", room/2)), textPart(strings.Repeat("a", room/2))},
		"needs an artifact":  {{Type: model.FilePart, Name: "a.pdf"}},
		"has no artifact":    {{Type: model.TextPart, Text: "see", Artifact: "a"}},
		"unknown part type":  {{Type: "audio"}},
	} {
		assert.ErrorContains(t, harness.ValidateInput(parts...), want)
	}
}

func TestQuestionsAreBounded(t *testing.T) {
	assert.NoError(t, harness.Question{Text: "Which?", Choices: strings.Split(strings.Repeat("a", harness.MaxChoices), "")}.Validate())
	assert.Error(t, harness.Question{Text: "Which?", Choices: strings.Split(strings.Repeat("a", harness.MaxChoices+1), "")}.Validate())
	assert.Error(t, harness.Question{Text: strings.Repeat("a", harness.MaxQuestionBytes)}.Validate())
	assert.Error(t, harness.Question{}.Validate())
}

func TestAReplyMatchesAChoiceInAnyCase(t *testing.T) {
	question := harness.Question{Text: "Go on?", Choices: []string{"Yes", "No", "no"}}
	for reply, want := range map[string]string{" yes\r\n": "Yes", "no": "no", "No": "No"} {
		got, err := question.Match(reply)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := question.Match("maybe")
	assert.ErrorContains(t, err, "must be one of")
}
