package memory

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/belay/belay/harness"
)

//go:embed save_note.md
var saveNoteDescription string

// Notes gives the tools save_note and delete_note, and shows the notes in every
// session of the user. There are at most 32 notes, of 512 bytes each.
type Notes struct {
	// ID defaults to "notes". Harnesses that use one ID share the notes.
	ID string `json:"id,omitempty"`
}

// Describe implements [harness.Ability].
func (n Notes) Describe() (harness.Description, error) {
	return harness.Description{ID: n.id(), Tools: []string{"save_note", "delete_note"}}, nil
}

// Bind implements [harness.Ability].
func (n Notes) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	notes := shelf{documents: env.Documents, space: "notes/" + n.id(), noun: "note", maxCount: 32, maxBytes: 512}
	return harness.Binding{
		Tools: []harness.Tool{
			notes.writeTool("save_note", saveNoteDescription),
			notes.deleteTool("delete_note", "Delete a standing note that no longer holds."),
		},
		Sources: []harness.Source{{ID: n.id(), Load: notes.loadNotes, TaskState: true}},
	}, nil
}

func (n Notes) id() string { return cmp.Or(n.ID, "notes") }

// loadNotes makes one entry of them all, to leave room for other sources.
func (s shelf) loadNotes(ctx context.Context, _ string) ([]harness.Entry, error) {
	names, err := s.documents.List(ctx, s.space)
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, name := range names {
		text, err := s.documents.Get(ctx, s.space, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // another run has just deleted it
		} else if err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("- %s: %s", name, strings.Join(strings.Fields(text), " ")))
	}
	if len(lines) == 0 {
		return nil, nil
	}
	return []harness.Entry{{Origin: "your standing notes, from save_note", Text: strings.Join(lines, "\n")}}, nil
}
