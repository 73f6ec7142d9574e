package sources

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/abilities/internal/textfile"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxContextFile  = 1 << 20
	maxContextShown = 32 << 10
)

//go:embed context_files.md
var contextFilesPrompt string

// ContextFiles shows the model the AGENTS.md files that apply to the workspace: the
// workspace's own, and those of its parent folders up to the root of its Git
// repository. The outermost file is shown first. If the workspace is not in a
// repository, no parent folder is read.
//
// The model sees at most 32 KiB in total, and is told if text was cut. Files nearer to
// the workspace have priority for that space.
type ContextFiles struct {
	// ID defaults to "context_files".
	ID string `json:"id,omitempty"`
	// Names lists the file names to look for, ignoring letter case. In each folder, the
	// first name that exists is used. The default is AGENTS.md.
	Names []string `json:"names,omitempty"`
}

// Describe implements [harness.Ability].
func (c ContextFiles) Describe() (harness.Description, error) {
	for _, name := range c.Names {
		if !filepath.IsLocal(name) || filepath.Base(name) != name {
			return harness.Description{}, fmt.Errorf("names: %q is not a plain file name, such as AGENTS.md", name)
		}
	}
	return harness.Description{ID: c.id()}, nil
}

// Bind implements [harness.Ability].
func (c ContextFiles) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	if env.Workspace == "" {
		return harness.Binding{}, nil
	}
	if len(c.Names) == 0 {
		c.Names = []string{"AGENTS.md"}
	}
	load := func(context.Context, string) ([]harness.Entry, error) { return c.load(env.Workspace) }
	return harness.Binding{
		Sources:   []harness.Source{{ID: c.id(), Load: load}},
		Fragments: []harness.Fragment{{ID: c.id(), Text: strings.TrimSpace(contextFilesPrompt)}},
	}, nil
}

func (c ContextFiles) id() string { return cmp.Or(c.ID, "context_files") }

func (c ContextFiles) load(workspace string) ([]harness.Entry, error) {
	workspace, err := filepath.EvalSymlinks(workspace)
	if err != nil {
		return nil, err
	}
	top := repositoryRoot(workspace)
	root, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	dir, err := filepath.Rel(top, workspace)
	if err != nil {
		return nil, err
	}

	var entries []harness.Entry
	room := maxContextShown
	for up := ""; ; dir, up = filepath.Dir(dir), up+"../" {
		name, text, err := c.read(root, dir)
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", top, err)
		}
		if strings.TrimSpace(text) != "" {
			shown := clip.Head(text, room)
			room -= len(shown)
			if len(shown) < len(text) {
				shown += fmt.Sprintf("\n[the last %d bytes of this file are left out]", len(text)-len(shown))
			}
			entries = append(entries, harness.Entry{Origin: up + name, Text: shown})
		}
		if dir == "." {
			slices.Reverse(entries)
			return entries, nil
		}
	}
}

// read returns the name and text of the context file in dir. Both are empty if there is
// none.
func (c ContextFiles) read(root *os.Root, dir string) (name, text string, err error) {
	for _, name := range c.Names {
		path, err := textfile.Find(root, dir, name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return "", "", err
		}
		// Approval policies do not see this read. Require a link's target to have the
		// same extension, so that a link named AGENTS.md cannot expose a file such as
		// .env.
		target, err := filepath.EvalSymlinks(filepath.Join(root.Name(), path))
		if err != nil {
			return "", "", err
		}
		if !strings.EqualFold(filepath.Ext(target), filepath.Ext(name)) {
			return "", "", fmt.Errorf("%s links to another type of file: link it to a %s file", path, filepath.Ext(name))
		}
		text, err := textfile.Read(root, path, maxContextFile)
		return filepath.Base(path), text, err
	}
	return "", "", nil
}

// repositoryRoot returns the root of the Git repository that contains the workspace, or
// the workspace itself if it is not in one.
func repositoryRoot(workspace string) string {
	for dir := workspace; ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
		if dir == filepath.Dir(dir) {
			return workspace
		}
	}
}
