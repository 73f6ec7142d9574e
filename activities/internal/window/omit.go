package window

import (
	"fmt"
	"slices"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/model"
)

// Suspects returns the ways to leave something out of a request that a provider
// has refused, to be tried one at a time:
//
//  1. the images and files that the model has not answered yet;
//  2. the whole of the messages that it has not answered yet;
//  3. all images and files, which may have become too many.
//
// The message that starts the current turn is never left out, nor are the user's
// later words, because the run would then do another task than it was given.
func (c Contents) Suspects() [][]store.Omission {
	var newMedia, unanswered, allMedia []store.Omission
	for i, m := range c.Recent {
		position := c.Start + i
		fromUserNow := m.Role == model.User && position >= c.TurnStart
		if IsBlankReply(m) {
			continue
		}
		if m.Role == model.Assistant {
			newMedia, unanswered = nil, nil
			continue
		}
		if slices.ContainsFunc(m.Parts, isMedia) && (!fromUserNow || position > c.TurnStart) {
			newMedia = append(newMedia, store.Omission{Position: position})
			allMedia = append(allMedia, store.Omission{Position: position})
		}
		if !fromUserNow {
			unanswered = append(unanswered, store.Omission{Position: position, Whole: true})
		}
	}
	if slices.Equal(allMedia, newMedia) {
		allMedia = nil
	}
	return slices.DeleteFunc([][]store.Omission{newMedia, unanswered, allMedia}, func(s []store.Omission) bool { return len(s) == 0 })
}

// IsBlankReply reports whether a message is a reply that says nothing and calls no
// tool, which is what remains when a provider's filter blocks a reply.
func IsBlankReply(m model.Message) bool {
	return m.Role == model.Assistant && len(m.Parts)+len(m.Calls) == 0
}

// Without returns the contents with a note in place of each thing that the
// provider has refused.
func (c Contents) Without(omissions []store.Omission) Contents {
	if len(omissions) > 0 {
		c.Recent = slices.Clone(c.Recent)
	}
	for _, omission := range omissions {
		i := omission.Position - c.Start
		if i < 0 || i >= len(c.Recent) {
			continue
		}
		c.Recent[i].Parts = replaceParts(c.Recent[i].Parts, "the model's provider refused it", func(part model.Part) bool {
			return omission.Whole || isMedia(part)
		})
	}
	return c
}

// WithoutImages returns the contents for a model that has no vision, with a note
// in place of each image.
func (c Contents) WithoutImages() Contents {
	c.Recent = slices.Clone(c.Recent)
	for i, m := range c.Recent {
		c.Recent[i].Parts = replaceParts(m.Parts, "this model cannot read images", isImage)
	}
	return c
}

// AsksAboutImage reports whether the message that starts the current turn holds
// an image.
func (c Contents) AsksAboutImage() bool {
	return slices.ContainsFunc(c.TurnInput().Parts, isImage)
}

// TurnInput returns the message that starts the current turn. The message is empty
// if a summary has replaced it.
func (c Contents) TurnInput() model.Message {
	if i := c.TurnStart - c.Start; i >= 0 && i < len(c.Recent) {
		return c.Recent[i]
	}
	return model.Message{}
}

func isImage(part model.Part) bool { return part.Type == model.ImagePart }

func isMedia(part model.Part) bool { return part.Type != model.TextPart }

func replaceParts(parts []model.Part, reason string, chosen func(model.Part) bool) []model.Part {
	if !slices.ContainsFunc(parts, chosen) {
		return parts
	}
	parts = slices.Clone(parts)
	for i, part := range parts {
		if !chosen(part) {
			continue
		}
		what := string(part.Type)
		if part.Name != "" {
			what += fmt.Sprintf(" %q", part.Name)
		}
		parts[i] = model.Part{Type: model.TextPart, Text: fmt.Sprintf("[The %s here is left out, because %s.]", what, reason)}
	}
	return parts
}
