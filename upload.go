package belay

import (
	"context"
	"unicode/utf8"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// Upload stores an image or a file for the runs of one session, and returns the
// part that refers to it.
func (c *Client) Upload(ctx context.Context, session, name, mediaType string, data []byte) (model.Part, error) {
	id, err := c.identity(session)
	if err != nil {
		return model.Part{}, err
	}
	if len(data) == 0 || len(data) > harness.MaxArtifactBytes || mediaType == "" {
		return model.Part{}, invalid("the attachment %q needs a media type and 1 to %d bytes; it has %d", name, harness.MaxArtifactBytes, len(data))
	}
	part := model.Part{Type: model.FilePart, Name: name, MediaType: mediaType}
	switch mediaType {
	case "image/png", "image/jpeg", "image/gif", "image/webp":
		part.Type = model.ImagePart
	case "application/pdf":
	default:
		// Refuse binary data now. Once it was in the conversation, every later model
		// call of the session would fail.
		if !utf8.Valid(data) {
			return model.Part{}, invalid("no model can read the attachment %q (%s): attach UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image", name, mediaType)
		}
	}
	err = c.store.Update(ctx, func(tx *store.Tx) error {
		artifact, err := tx.PutArtifact(ctx, id, data)
		part.Artifact = artifact.ID
		return err
	})
	return part, err
}
