package toolcall

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // These register their formats with image.DecodeConfig.
	_ "image/jpeg"
	_ "image/png"
	"net/http"
	"strings"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
)

const (
	// These two limits are Anthropic's, whose 5 MiB applies after base64 encoding.
	maxImageBytes = 5 << 20 * 3 / 4
	maxImageSide  = 8000

	maxImages = 4
	// An image takes about as much of a model's window as this much text.
	imageAsTextBytes = 4 << 10
)

// limitImages keeps the images of a tool's output that may be sent to a model, and
// adds a note to the text about the others.
func limitImages(env *runenv.Env, call store.Call, out harness.Output) harness.Output {
	media := out.Media
	out.Media = nil
	if media == nil || !call.FromModel() {
		return out // A call that no model made needs no note: a graph may parse its text.
	}

	// Compaction keeps the latest round whole, so the round's images must fit.
	room := min(max(call.OutputLimit/imageAsTextBytes, 1), maxImages)
	byteLimit := maxImageBytes
	if limit := env.Definition.Context.MaxBytes; limit > 0 {
		byteLimit = min(byteLimit, limit/3/min(room, max(len(media.Images), 1)))
	}
	out.Media = new(harness.Media)
	note := func(format string, args ...any) {
		out.Text = strings.TrimPrefix(out.Text+"\n["+fmt.Sprintf(format, args...)+"]", "\n")
	}
	for i, data := range media.Images {
		if env.FiltersOutput() {
			note("The images are left out: this harness filters the output of tools, and cannot filter an image.")
			break
		}
		if i == room {
			note("Only the first %d of %d images are included.", room, len(media.Images))
			break
		}
		if err := checkImage(data, byteLimit); err != nil {
			note("Image %d is left out: %v.", i+1, err)
			continue
		}
		out.Media.Images = append(out.Media.Images, data)
	}
	return out
}

// checkImage says why a provider would refuse an image. It goes by the content,
// because providers refuse an image whose declared type is wrong.
func checkImage(data []byte, byteLimit int) error {
	if len(data) > byteLimit {
		return fmt.Errorf("it has %d bytes, and the limit is %d", len(data), byteLimit)
	}
	switch http.DetectContentType(data) {
	case "image/png", "image/jpeg", "image/gif":
	case "image/webp":
		return nil // The standard library cannot read the size of a WebP image.
	default:
		return errors.New("it is not a PNG, JPEG, GIF or WebP image")
	}
	size, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return fmt.Errorf("it is damaged (%w)", err)
	}
	if max(size.Width, size.Height) > maxImageSide {
		return fmt.Errorf("it is %d by %d pixels, and the limit is %d on each side", size.Width, size.Height, maxImageSide)
	}
	return nil
}
