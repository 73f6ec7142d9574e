// Package workspace gives an agent tools to read and change the files in its run's
// folder, which is called the workspace, and to run shell commands there. Start with
// [Workspace].
//
// The file tools cannot reach outside the workspace. Commands run in a sandbox if the
// system has one, and keep running if the worker that started them dies. Each command
// is watched by a supervisor process, which the worker starts from its own executable.
// The supervisor takes control during package initialisation, so your program needs no
// code to support it.
package workspace

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/abilities/web"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/toolname"
)

// Access says whether the file tools may change files or only read them.
type Access string

// The levels of access.
const (
	Read  Access = "read"  // read_file, list_files and search; the default
	Write Access = "write" // edit_file and write_file as well
)

// Workspace is the ability that provides the file tools and, optionally, the shell
// tool. The zero value can only read files.
type Workspace struct {
	// ID defaults to "workspace".
	ID     string `json:"id,omitempty"`
	Access Access `json:"access,omitempty"`
	// Shell adds the tools "shell", "read_process" and "stop_process". With [Read] access, the
	// sandbox stops commands from writing to the workspace.
	Shell bool `json:"shell,omitempty"`
	// Web adds the tool of [web.Fetch]. It is an option here so that a harness which replaces an
	// inherited workspace with a narrower one loses that tool too.
	Web bool `json:"web,omitempty"`

	// Writable lists additional files and folders that commands may write to. A path
	// may be absolute, start with "~/", or be relative to the workspace.
	Writable []string `json:"writable,omitempty"`
	// Hidden lists files and folders that neither commands nor the file tools may see.
	// Its paths have the same form as those in Writable.
	Hidden []string `json:"hidden,omitempty"`
	// Env names additional environment variables of the run to pass to commands. By
	// default, commands get only the variables of the system and of common toolchains.
	// The variables of Belay, Temporal and the model providers can never be passed.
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
		d.Tools = append(d.Tools, "shell", "read_process", "stop_process")
		d.Requirements = append(d.Requirements, "process")
	}
	if w.Web {
		d.Tools = append(d.Tools, toolname.FetchURL)
	}
	if slices.Contains(w.Writable, "") || slices.Contains(w.Hidden, "") {
		return harness.Description{}, fmt.Errorf("ability %q: writable or hidden holds an empty path: remove it", d.ID)
	}
	for _, name := range w.Env {
		if name == "" || strings.Contains(name, "=") {
			return harness.Description{}, fmt.Errorf("ability %q: env takes names of variables, and one is empty or has a value", d.ID)
		}
		if environ.Matches(withheldVariables, name) {
			return harness.Description{}, fmt.Errorf("ability %q: commands never get %s: remove it from env", d.ID, name)
		}
	}
	return d, nil
}

// Bind implements [harness.Ability]. It does not open the workspace, because the folder
// may exist only on another worker.
func (w Workspace) Bind(ctx context.Context, env *harness.Env) (harness.Binding, error) {
	described, err := w.Describe()
	if err != nil {
		return harness.Binding{}, err
	}
	if env.Workspace == "" {
		return harness.Binding{}, errors.New("this harness works on files, and the run has no workspace: give it a folder with --workspace")
	}
	files := folder{
		path: filepath.Clean(env.Workspace), hidden: absolutePaths(env.Workspace, w.Hidden),
		home: environ.Of(env.Environ).Get("HOME"), memos: env.Memos,
	}
	if env.StateDir != "" {
		state, err := filepath.Abs(env.StateDir)
		if err != nil {
			return harness.Binding{}, err
		}
		files.hidden = append(files.hidden, state)
	}
	// Commands are kept from all of these paths. The file tools never leave the workspace,
	// so only those inside it matter to them.
	for _, path := range slices.Concat(env.Hidden, sandbox.OwnCredentials(os.Getenv), sandbox.OwnCredentials(environ.Of(env.Environ).Get)) {
		if strings.HasPrefix(realPath(path), strings.TrimSuffix(realPath(files.path), "/")+"/") {
			files.hidden = append(files.hidden, path)
		}
	}
	if slices.Contains(files.hidden, files.path) {
		return harness.Binding{}, fmt.Errorf("the workspace %s is BELAY_HOME or is hidden: choose another folder", files.path)
	}

	binding := harness.Binding{Tools: []harness.Tool{files.readTool(), files.listTool(), files.searchTool()}}
	if w.Access == Write {
		binding.Tools = append(binding.Tools, files.editTool(), files.writeTool())
	}
	var sh *shell
	if w.Shell {
		if sh, err = newShell(w, files, env); err != nil {
			return harness.Binding{}, err
		}
		binding.Tools = append(binding.Tools, sh.tool(), sh.readProcessTool(), sh.stopProcessTool())
		binding.Warnings = sh.warnings()
	}
	if w.Web {
		fetch, err := web.Fetch{}.Bind(ctx, env)
		if err != nil {
			return harness.Binding{}, err
		}
		binding.Tools = append(binding.Tools, fetch.Tools...)
	}
	binding.Sources = []harness.Source{surroundings(described.ID, files, sh)}
	return binding, nil
}

// realPath returns a path with its links resolved, or unchanged if it does not exist.
func realPath(path string) string {
	resolved, _ := filepath.EvalSymlinks(path)
	return cmp.Or(resolved, path)
}

//go:embed *.md
var descriptions embed.FS

func description(tool string) string {
	text, err := descriptions.ReadFile(tool + ".md")
	if err != nil {
		panic(err) // The files are embedded, so this is a programming error.
	}
	return strings.TrimSpace(string(text))
}

// fail returns a tool failure for the model to read. recovery tells the model what to
// do next.
func fail(kind, recovery, format string, args ...any) *harness.Failure {
	return &harness.Failure{Kind: kind, Message: fmt.Sprintf(format, args...), Recovery: recovery}
}

// count formats a number with a noun, as in "1 line" and "2 lines".
func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
