// Package memory provides the abilities with which an agent remembers things: [Notes]
// keeps short notes that every session sees, [Files] keeps longer texts, and [Search]
// searches past sessions. Everything that they store or find belongs to one user of one
// tenant.
package memory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"unicode"

	"github.com/belay/belay/harness"
)

const maxNameBytes = 128

// documentSpace is a named group of stored documents, with limits on their number and
// size. The count is not checked atomically, so runs that write at the same moment can
// exceed maxCount slightly.
type documentSpace struct {
	documents harness.Documents
	space     string
	noun      string // what messages to the model call a document, such as "note"
	maxCount  int
	maxBytes  int
}

func (s documentSpace) put(ctx context.Context, name, text string) (string, error) {
	if err := checkName(name); err != nil {
		return "", err
	}
	if len(text) > s.maxBytes {
		return "", &harness.Failure{
			Kind:     "too_large",
			Message:  fmt.Sprintf("the %s is %d bytes; the limit is %d", s.noun, len(text), s.maxBytes),
			Recovery: "Shorten or split it.",
		}
	}
	names, err := s.documents.List(ctx, s.space)
	if err != nil {
		return "", err
	}
	if len(names) >= s.maxCount && !slices.Contains(names, name) {
		return "", &harness.Failure{
			Kind:     "full",
			Message:  fmt.Sprintf("there are %d %ss already, which is the limit", s.maxCount, s.noun),
			Recovery: "Replace or delete one that is no longer needed.",
		}
	}
	return fmt.Sprintf("Saved the %s %q.", s.noun, name), s.documents.Put(ctx, s.space, name, text)
}

// remove deletes a document. It succeeds if the document does not exist, so that the
// call is safe to repeat after a crash.
func (s documentSpace) remove(ctx context.Context, name string) (string, error) {
	if err := checkName(name); err != nil {
		return "", err
	}
	if err := s.documents.Delete(ctx, s.space, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return fmt.Sprintf("There is now no %s %q.", s.noun, name), nil
}

func checkName(name string) error {
	if name != "" && name == strings.TrimSpace(name) && len(name) <= maxNameBytes && !strings.ContainsFunc(name, unicode.IsControl) {
		return nil
	}
	return &harness.Failure{
		Kind:     "invalid_arguments",
		Message:  fmt.Sprintf("a name is one line of 1 to %d bytes, with no space at either end", maxNameBytes),
		Recovery: "Use a short, plain name.",
	}
}

type nameArgs struct {
	Name string `json:"name"`
}

type writeArgs struct {
	Name string `json:"name"`
	Text string `json:"text"`
}

func (s documentSpace) writeTool(name, description string) harness.Tool {
	return harness.NewTool(name, description, harness.WorkspaceWrite,
		func(ctx context.Context, in writeArgs) (string, error) { return s.put(ctx, in.Name, in.Text) },
		harness.Repeatable(),
		harness.Inspect(func(_ context.Context, in writeArgs) (harness.Intent, error) {
			return harness.Intent{Summary: in.Name, Detail: in.Text}, checkName(in.Name)
		}))
}

func (s documentSpace) deleteTool(name, description string) harness.Tool {
	return harness.NewTool(name, description, harness.WorkspaceWrite,
		func(ctx context.Context, in nameArgs) (string, error) { return s.remove(ctx, in.Name) },
		harness.Repeatable())
}
