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

// Notes provides the save_note and delete_note tools, and shows the saved notes to the
// model in all of the user's sessions. A user can have at most 32 notes of 512 bytes
// each.
type Notes struct {
	// ID defaults to "notes". Harnesses that use the same ID share their notes.
	ID string `json:"id,omitempty"`
}

// Describe implements [harness.Ability].
func (n Notes) Describe() (harness.Description, error) {
	return harness.Description{ID: n.id(), Tools: []string{"save_note", "delete_note"}}, nil
}

// Bind implements [harness.Ability].
func (n Notes) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	notes := documentSpace{documents: env.Documents, space: "notes/" + n.id(), noun: "note", maxCount: 32, maxBytes: 512}
	return harness.Binding{
		Tools: []harness.Tool{
			notes.writeTool("save_note", saveNoteDescription),
			notes.deleteTool("delete_note", "Delete a standing note that no longer holds."),
		},
		Sources: []harness.Source{{ID: n.id(), Load: notes.loadNotes, TaskState: true}},
	}, nil
}

func (n Notes) id() string { return cmp.Or(n.ID, "notes") }

// loadNotes returns all the notes as a single context entry. A run may have only a
// limited number of entries, and one for each note would crowd out other sources.
func (s documentSpace) loadNotes(ctx context.Context, _ string) ([]harness.Entry, error) {
	names, err := s.documents.List(ctx, s.space)
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, name := range names {
		text, err := s.documents.Get(ctx, s.space, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue // Another run deleted the note after it was listed.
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
