// Package workspace gives an agent the files of its run's folder, and a shell
// in it.
//
// The file tools cannot leave the folder. Commands run in a sandbox, where the
// system has one, and outlive the worker that started them. Each has a
// supervisor, which is the worker's own program started again: it takes over
// while packages are initialised, so a program needs no code for it.
package workspace

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
)

// Access is what the file tools may do.
type Access string

// The levels of access.
const (
	Read  Access = "read"  // read_file, list_files and search; the default
	Write Access = "write" // edit_file and write_file as well
)

// Workspace is the ability to work in the run's folder.
type Workspace struct {
	// ID defaults to "workspace".
	ID     string `json:"id,omitempty"`
	Access Access `json:"access,omitempty"`
	// Shell adds the tool shell. With [Read] access the sandbox keeps commands
	// from writing to the workspace.
	Shell bool `json:"shell,omitempty"`

	// Writable names more files and folders that commands may write to. Each is
	// absolute, or starts with "~/", or is relative to the workspace.
	Writable []string `json:"writable,omitempty"`
	// Hidden names, in the same way, what neither commands nor the file tools
	// may see.
	Hidden []string `json:"hidden,omitempty"`
	// Env names more of the worker's environment variables to pass to commands,
	// which otherwise get only those of the system and of common toolchains.
	// Belay's own, Temporal's and the model providers' cannot be passed.
	Env []string `json:"env,omitempty"`
}

// Describe implements [harness.Ability].
func (w Workspace) Describe() (harness.Description, error) {
	d := harness.Description{
		ID:           cmp.Or(w.ID, "workspace"),
		Tools:        []string{"read_file", "list_files", "search"},
		Requirements: []string{"workspace:read"},
	}
	switch w.Access {
	case "", Read:
	case Write:
		d.Tools = append(d.Tools, "edit_file", "write_file")
		d.Requirements = append(d.Requirements, "workspace:write")
	default:
		return harness.Description{}, fmt.Errorf("ability %q: unknown access %q: use read or write", d.ID, w.Access)
	}
	if w.Shell {
		d.Tools = append(d.Tools, "shell")
		d.Requirements = append(d.Requirements, "process")
	}
	if slices.Contains(w.Writable, "") || slices.Contains(w.Hidden, "") {
		return harness.Description{}, fmt.Errorf("ability %q: writable or hidden holds an empty path: remove it", d.ID)
	}
	for _, name := range w.Env {
		if name == "" || strings.Contains(name, "=") {
			return harness.Description{}, fmt.Errorf("ability %q: env takes names of variables, and one is empty or has a value", d.ID)
		}
		if matchesAny(withheldVariables, name) {
			return harness.Description{}, fmt.Errorf("ability %q: commands never get %s: remove it from env", d.ID, name)
		}
	}
	return d, nil
}

// Bind implements [harness.Ability]. It does not touch the workspace, which
// may be on another worker.
func (w Workspace) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	if _, err := w.Describe(); err != nil {
		return harness.Binding{}, err
	}
	if env.Workspace == "" {
		return harness.Binding{}, errors.New("this harness works on files, and the run has no workspace: give it a folder with --workspace")
	}
	files := folder{path: filepath.Clean(env.Workspace), hidden: absolute(env.Workspace, w.Hidden)}
	if env.StateDir != "" {
		state, err := filepath.Abs(env.StateDir)
		if err != nil {
			return harness.Binding{}, err
		}
		files.hidden = append(files.hidden, state)
	}
	if slices.Contains(files.hidden, files.path) {
		return harness.Binding{}, fmt.Errorf("the workspace %s is BELAY_HOME or is hidden: choose another folder", files.path)
	}

	binding := harness.Binding{Tools: []harness.Tool{files.readTool(), files.listTool(), files.searchTool()}}
	if w.Access == Write {
		binding.Tools = append(binding.Tools, files.editTool(), files.writeTool())
	}
	if w.Shell {
		sh, err := newShell(w, files, env)
		if err != nil {
			return harness.Binding{}, err
		}
		binding.Tools = append(binding.Tools, sh.tool())
		binding.Warnings = sh.warnings()
	}
	return binding, nil
}

//go:embed *.md
var descriptions embed.FS

func description(tool string) string {
	text, err := descriptions.ReadFile(tool + ".md")
	if err != nil {
		panic(err) // the files are part of the program
	}
	return strings.TrimSpace(string(text))
}

func fail(kind, recovery, format string, args ...any) *harness.Failure {
	return &harness.Failure{Kind: kind, Message: fmt.Sprintf(format, args...), Recovery: recovery}
}

// count writes a number with its noun, whose plural ends in s.
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
