package workflows_test

import (
	"bytes"
	"context"
	"image"
	"image/png"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/model"
)

func pngOfWidth(t *testing.T, width int) []byte {
	var encoded bytes.Buffer
	require.NoError(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, width, 1))))
	return encoded.Bytes()
}

// screenshot returns a tool that goes through the journal and returns the images.
func screenshot(images ...[]byte) harness.Tool {
	return harness.NewTool("screenshot", "A tool.", harness.Process, func(context.Context, numbered) (harness.Output, error) {
		return harness.Output{Text: "Taken.", Media: &harness.Media{Images: images}}, nil
	})
}

// imagesSeen returns the images of the agent's last request.
func (s *testRun) imagesSeen() (images [][]byte) {
	for _, message := range last(s.sent(model.ForAgent)).Messages {
		for _, part := range message.Parts {
			if part.Type == model.ImagePart {
				assert.Equal(s.t, "image/png", part.MediaType)
				images = append(images, part.Data)
			}
		}
	}
	return images
}

func TestAToolsImageReachesTheModelAlsoInAFork(t *testing.T) {
	t.Parallel()
	picture := pngOfWidth(t, 1)
	run := with(screenshot(picture)).unattended().start(t, call("screenshot", `{}`), times(2, done))
	run.completes()
	assert.Equal(t, [][]byte{picture}, run.imagesSeen())

	fork := run.next(run.Fork(t.Context(), int64(len(run.Events())), belay.Request{Input: "Look again."}))
	fork.completes()
	assert.Contains(t, last(fork.lastConversation()), "Look again.")
	assert.Equal(t, [][]byte{picture}, fork.imagesSeen())
}

func TestAnImageThatIsLeftOutGetsANote(t *testing.T) {
	good := pngOfWidth(t, 8000)
	filter := ability{Binding: harness.Binding{Middleware: []harness.Middleware{{
		ID: "filter", Output: func(_ context.Context, _, text string) (string, error) { return text, nil },
	}}}}
	type testCase struct {
		runSetup runSetup
		seen     int
		note     string
	}
	each(t, map[string]testCase{
		"too many":  {with(screenshot(slices.Repeat([][]byte{good}, 9)...)), 4, "first 4 of 9 images"},
		"too large": {with(screenshot(slices.Concat(good, make([]byte, 4<<20)), good)), 1, "Image 1 is left out: it has 419"},
		"too wide":  {with(screenshot(good, pngOfWidth(t, 8001))), 1, "Image 2 is left out: it is 8001 by 1 pixels"},
		"damaged":   {with(screenshot(good[:12])), 0, "it is damaged"},
		"svg":       {with(screenshot([]byte("<svg/>"), nil)), 0, "not a PNG"},
		"filtered":  {with(screenshot(good), filter), 0, "cannot filter an image"},
	}, func(t *testing.T, c testCase) {
		run := c.runSetup.unattended().start(t, call("screenshot", `{}`), done)
		run.completes()
		assert.Len(t, run.imagesSeen(), c.seen)
		assert.Contains(t, strings.Join(run.lastConversation(), "\n"), c.note)
	})
}
