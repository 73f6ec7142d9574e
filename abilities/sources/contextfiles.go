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

	"github.com/belay/belay/abilities/internal/project"
	"github.com/belay/belay/abilities/internal/textfile"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/files/ignore"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxContextFile  = 1 << 20
	maxContextShown = 32 << 10
	maxUsersShown   = 8 << 10
)

//go:embed context_files.md
var contextFilesPrompt string

// ContextFiles shows the model the AGENTS.md files that apply to the workspace: the
// workspace's own, and those of its parent folders up to the root of its Git
// repository. The outermost file is shown first. If the workspace is not in a
// repository, no parent folder is read. The file of a subfolder is shown when a tool first
// works in that folder.
//
// The model sees at most 32 KiB in total, and is told if text was cut. Files nearer to
// the workspace have priority for that space.
type ContextFiles struct {
	// ID defaults to "context_files".
	ID string `json:"id,omitempty"`
	// Names lists the file names to look for, ignoring letter case. In each folder, the
	// first name that exists is used. The default is AGENTS.md, and then CLAUDE.md. With the
	// default, a run that brings its user's environment also gets the user's own file, such as
	// ~/.config/belay/AGENTS.md.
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
	var userFiles []string
	if len(c.Names) == 0 {
		c.Names = []string{"AGENTS.md", "CLAUDE.md"}
		userFiles = []string{".config/belay/AGENTS.md", ".agents/AGENTS.md", ".codex/AGENTS.md", ".claude/CLAUDE.md"}
	}
	return harness.Binding{
		Sources: []harness.Source{{
			ID:      c.id(),
			Load:    func(context.Context, string) ([]harness.Entry, error) { return c.load(env) },
			LoadFor: func(_ context.Context, path string) ([]harness.Entry, error) { return c.loadFor(env.Workspace, path) },
		}, {
			ID: c.id() + ":user",
			Load: func(context.Context, string) ([]harness.Entry, error) {
				return loadUsersFile(project.Home(env), userFiles)
			},
		}},
		Fragments: []harness.Fragment{{ID: c.id(), Text: strings.TrimSpace(contextFilesPrompt)}},
	}, nil
}

func (c ContextFiles) id() string { return cmp.Or(c.ID, "context_files") }

// load returns the files of the workspace and of its parents.
func (c ContextFiles) load(env *harness.Env) ([]harness.Entry, error) {
	top, levels := project.Levels(env)
	root, err := os.OpenRoot(top)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var entries []harness.Entry
	room := maxContextShown
	for up, dir := range levels {
		name, text, err := c.read(root, dir)
		if err != nil {
			return nil, fmt.Errorf("in %s: %w", top, err)
		}
		if strings.TrimSpace(text) != "" {
			entries = append(entries, harness.Entry{Origin: strings.Repeat("../", up) + name, Text: fit(text, room)})
			room -= len(clip.Head(text, room))
		}
	}
	slices.Reverse(entries)
	return entries, nil
}

// loadFor returns the files of the workspace's subfolders that contain a path, or are that
// path. It leaves out folders that git ignores, because they hold other people's projects.
func (c ContextFiles) loadFor(workspace, path string) (entries []harness.Entry, _ error) {
	root, err := os.OpenRoot(workspace)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for dir := path; dir != "." && filepath.IsLocal(dir); dir = filepath.Dir(dir) {
		if info, err := root.Stat(dir); err != nil || !info.IsDir() {
			continue
		}
		name, text, err := c.read(root, dir)
		if err != nil {
			return nil, err
		}
		if strings.TrimSpace(text) == "" {
			continue
		}
		if _, ignored := ignore.Above(root, filepath.Join(dir, name)); !ignored {
			entries = append(entries, harness.Entry{Origin: filepath.Join(dir, name), Text: text})
		}
	}
	slices.Reverse(entries)
	return entries, nil
}

// loadUsersFile returns the first of the files that exists in the user's home.
func loadUsersFile(home string, names []string) ([]harness.Entry, error) {
	for _, name := range names {
		path, err := filepath.EvalSymlinks(filepath.Join(home, name))
		if home == "" || err != nil {
			continue
		}
		root, err := os.OpenRoot(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		text, err := textfile.Read(root, filepath.Base(path), maxContextFile)
		_ = root.Close()
		if err != nil || strings.TrimSpace(text) == "" {
			return nil, err
		}
		return []harness.Entry{{Origin: "~/" + name + ", the user's own conventions for all projects", Text: fit(text, maxUsersShown)}}, nil
	}
	return nil, nil
}

// fit returns as much of a file's text as there is room for, and says so if that is not all.
func fit(text string, room int) string {
	shown := clip.Head(text, room)
	if len(shown) < len(text) {
		shown += fmt.Sprintf("\n[the last %d bytes of this file are left out]", len(text)-len(shown))
	}
	return shown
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
