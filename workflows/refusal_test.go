package workflows_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

// visionModel is a model that has vision.
type visionModel struct{ modelFunc }

func (visionModel) Capabilities(context.Context, string) (model.Capabilities, error) {
	return model.Capabilities{ContextWindow: 100_000, Tools: true, Images: true}, nil
}

var errRefused = &model.Error{Kind: model.Permanent, Rejected: true, Message: "that is not allowed"}

func imagesIn(req model.Request) (names []string) {
	for _, m := range req.Messages {
		for _, part := range m.Parts {
			if part.Type == model.ImagePart {
				names = append(names, part.Name)
			}
		}
	}
	return names
}

// askAbout runs the next turn of the session "chat", with an image attached.
func (s *testRun) askAbout(name string) *testRun {
	image, err := s.env.Client.Upload(s.t.Context(), "chat", name, "image/png", []byte("\x89PNG\r\n\x1a\n"+name))
	require.NoError(s.t, err)
	return &testRun{Run: s.env.Start(belay.Request{Session: "chat", Input: "Look.", Attachments: []model.Part{image}}), t: s.t, env: s.env}
}

func TestARefusedImageFailsItsOwnRunAndNoLaterOne(t *testing.T) {
	t.Parallel()
	s := runSetup{request: belay.Request{Session: "chat"}}
	s.worker.Providers = map[string]model.Provider{"scripted": visionModel{func(req model.Request) (model.Reply, error) {
		if slices.Contains(imagesIn(req), "huge.png") {
			return model.Reply{}, errRefused
		}
		return answer("Done."), nil
	}}}
	run := s.start(t)
	run.completes()
	run.askAbout("first.png").completes()
	assert.Equal(t, errRefused.Message, run.askAbout("huge.png").ends(harness.Failed, harness.ReasonModelError).Error)

	next := run.askAbout("second.png")
	next.completes()
	assert.Equal(t, []string{"first.png", "second.png"}, imagesIn(last(run.env.Requests())))
	assert.Contains(t, strings.Join(run.lastConversation(), "\n"), `The image "huge.png" here is left out`)
	warnings := belaytest.Data[harness.Notice](next.Run, harness.Warning)
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0].Message, errRefused.Message)

	before := len(run.env.Requests())
	run.askAbout("third.png").completes()
	assert.Len(t, run.env.Requests(), before+1, "the session remembers what was refused")
}

func TestImagesThatHaveBecomeTooManyAreLeftOut(t *testing.T) {
	t.Parallel()
	s := runSetup{request: belay.Request{Session: "chat"}}
	s.worker.Providers = map[string]model.Provider{"scripted": visionModel{func(req model.Request) (model.Reply, error) {
		if len(imagesIn(req)) > 2 {
			return model.Reply{}, errRefused
		}
		return answer("Done."), nil
	}}}
	run := s.start(t)
	run.completes()
	for _, name := range []string{"1.png", "2.png", "3.png"} {
		run.askAbout(name).completes()
	}
	assert.Equal(t, []string{"3.png"}, imagesIn(last(run.env.Requests())))
}

func TestARefusedToolResultIsLeftOutAndTheRunGoesOn(t *testing.T) {
	t.Parallel()
	run := runSetup{model: func(req model.Request) (model.Reply, error) {
		switch {
		case slices.Contains(lines(req), "tool: read 1"):
			return model.Reply{}, errRefused
		case req.Round < 3:
			return answer("", toolCall("read", req.Round)), nil
		}
		return answer("Done."), nil
	}}.start(t)
	run.completes()
	assert.Regexp(t, `(?s)read 0.*refused it.*read 2`, strings.Join(run.lastConversation(), "\n"))
	assert.Len(t, run.env.Requests(), 5)
}

func TestARefusalThatNoOmissionMendsLeavesTheConversationWhole(t *testing.T) {
	t.Parallel()
	run := runSetup{request: belay.Request{Session: "chat"}, model: func(req model.Request) (model.Reply, error) {
		switch {
		case req.Round == 0:
			return answer("", toolCall("read", 1)), nil
		case last(lines(req)) != "user: Go on.":
			return model.Reply{}, errRefused
		}
		return answer("Done."), nil
	}}.start(t)
	assert.Equal(t, errRefused.Message, run.ends(harness.Failed, harness.ReasonModelError).Error)
	run.env.Start(belay.Request{Session: "chat", Input: "Go on."}).Result()
	assert.Contains(t, run.lastConversation(), "tool: read 1")
}

func TestAModelWithoutVisionRefusesOnlyTheTurnThatAsksAboutAnImage(t *testing.T) {
	t.Parallel()
	run := runSetup{request: belay.Request{Session: "chat"}, model: func(model.Request) (model.Reply, error) { return answer("Done."), nil }}.start(t)
	run.completes()
	assert.Contains(t, run.askAbout("a.png").ends(harness.Failed, harness.ReasonModelError).Error, "cannot read images")
	assert.Equal(t, harness.Completed, run.env.Start(belay.Request{Session: "chat", Input: "Go on."}).Result().Status)
	assert.Empty(t, imagesIn(last(run.env.Requests())))
}
