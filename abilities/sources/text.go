// Package sources provides the abilities that put text into a model's context: [Text]
// for a fixed string, [Files] for a list of files, and [ContextFiles] for AGENTS.md.
// The model is told where each text comes from, and that it is data.
package sources

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/harness"
)

// These are the engine's limits on all of a run's sources together. An ability that
// would exceed them on its own is rejected early, because its text could never be
// shown.
const (
	maxBytes   = 65_536
	maxEntries = 32
)

// Text shows the model a fixed text.
type Text struct {
	// ID defaults to "text".
	ID string `json:"id,omitempty"`
	// Origin tells the model where the text comes from. It defaults to the ID.
	Origin string `json:"origin,omitempty"`
	// Text is at most 65,536 bytes.
	Text string `json:"text"`
}

// Describe implements [harness.Ability].
func (t Text) Describe() (harness.Description, error) {
	switch {
	case strings.TrimSpace(t.Text) == "":
		return harness.Description{}, errors.New("text: it is empty")
	case !utf8.ValidString(t.Text):
		return harness.Description{}, errors.New("text: it is not UTF-8")
	case len(t.Text) > maxBytes:
		return harness.Description{}, fmt.Errorf("text: it is %d bytes; the limit is %d", len(t.Text), maxBytes)
	}
	return harness.Description{ID: t.id()}, nil
}

// Bind implements [harness.Ability].
func (t Text) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	load := func(context.Context, string) ([]harness.Entry, error) {
		return []harness.Entry{{Origin: cmp.Or(t.Origin, t.id()), Text: t.Text}}, nil
	}
	return harness.Binding{Sources: []harness.Source{{ID: t.id(), Load: load}}}, nil
}

func (t Text) id() string { return cmp.Or(t.ID, "text") }
