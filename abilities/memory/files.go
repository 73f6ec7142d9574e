package memory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"

	"github.com/belay/belay/abilities/internal/page"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

// Files gives the agent virtual files: texts that are kept in Belay's store instead of
// the workspace. There can be at most 100 files of 256 KiB each. The tools are
// list_virtual_files, search_virtual_files, read_virtual_file, write_virtual_file and
// delete_virtual_file.
type Files struct {
	// ID defaults to "virtual_files". Harnesses that use the same ID share their files.
	ID string `json:"id,omitempty"`
	// Scope is "session" (the default) to give each session its own files, or "user" to
	// share the files among all of the user's sessions.
	Scope string `json:"scope,omitempty"`
}

// Describe implements [harness.Ability].
func (f Files) Describe() (harness.Description, error) {
	if f.Scope != "" && f.Scope != "session" && f.Scope != "user" {
		return harness.Description{}, fmt.Errorf("scope: %q is neither session nor user", f.Scope)
	}
	tools := []string{"list_virtual_files", "search_virtual_files", "read_virtual_file", "write_virtual_file", "delete_virtual_file"}
	return harness.Description{ID: f.id(), Tools: tools}, nil
}

// Bind implements [harness.Ability].
func (f Files) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	space := fmt.Sprintf("files/%q", f.id())
	if f.Scope != "user" {
		space += "/" + env.Identity.Session
	}
	files := documentSpace{documents: env.Documents, space: space, noun: "virtual file", maxCount: 100, maxBytes: 256 << 10}
	return harness.Binding{Tools: []harness.Tool{
		harness.NewTool("list_virtual_files", "List your virtual files.", harness.ReadOnly, files.list),
		harness.NewTool("search_virtual_files", "Find the lines of your virtual files that contain a text, in any letter case.", harness.ReadOnly, files.search),
		harness.NewTool("read_virtual_file", "Read one page of a virtual file.", harness.ReadOnly, files.read),
		files.writeTool("write_virtual_file", "Create or replace a virtual file: text that is kept for you, and is not on any disk."),
		files.deleteTool("delete_virtual_file", "Delete a virtual file."),
	}}, nil
}

func (f Files) id() string { return cmp.Or(f.ID, "virtual_files") }

func (s documentSpace) list(ctx context.Context, _ struct{}) (string, error) {
	names, err := s.documents.List(ctx, s.space)
	return cmp.Or(strings.Join(names, "\n"), "There are none."), err
}

type readArgs struct {
	Name   string `json:"name"`
	Offset int    `json:"offset,omitempty" jsonschema:"The byte to start at. Default 0."`
}

func (s documentSpace) read(ctx context.Context, in readArgs) (string, error) {
	if err := checkName(in.Name); err != nil {
		return "", err
	}
	text, err := s.documents.Get(ctx, s.space, in.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return "", &harness.Failure{Kind: "not_found", Message: fmt.Sprintf("there is no %s %q", s.noun, in.Name), Recovery: "List them to see their names."}
	} else if err != nil {
		return "", err
	}
	return page.At(text, in.Offset)
}

const (
	maxMatches = 50
	// A long line is shown from this many bytes before its match, and for matchBytes in all.
	matchLeadBytes, matchBytes = 80, 240
)

type findArgs struct {
	Text string `json:"text"`
}

func (s documentSpace) search(ctx context.Context, in findArgs) (string, error) {
	if strings.TrimSpace(in.Text) == "" || len(in.Text) > matchBytes {
		return "", &harness.Failure{Kind: harness.FailInvalidArguments, Message: fmt.Sprintf("the text must have 1 to %d bytes", matchBytes)}
	}
	pattern, err := regexp.Compile("(?i)" + regexp.QuoteMeta(in.Text))
	if err != nil {
		return "", err
	}
	names, err := s.documents.List(ctx, s.space)
	if err != nil {
		return "", err
	}
	var matches []string
	for _, name := range names {
		text, err := s.documents.Get(ctx, s.space, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		offset := 0
		for line := range strings.Lines(text) {
			if at := pattern.FindStringIndex(line); at != nil && len(matches) == maxMatches {
				return strings.Join(matches, "\n") + "\n[There are more matches. Search for a longer text.]", nil
			} else if at != nil {
				start := at[0] - len(clip.Tail(line[:at[0]], matchLeadBytes))
				matches = append(matches, fmt.Sprintf("%s, offset %d: %s", name, offset+start, clip.Line(line[start:], matchBytes)))
			}
			offset += len(line)
		}
	}
	return cmp.Or(strings.Join(matches, "\n"), "No line contains that text."), nil
}
