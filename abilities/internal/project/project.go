// Package project finds the folders in which a run's instructions and skills may be.
package project

import (
	"path/filepath"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/exec/git"
)

// Levels returns the top of the repository that contains the run's workspace, and the folders
// from the workspace up to that top, relative to it. Outside a repository, the top is the
// workspace. A run with no workspace has no levels.
func Levels(env *harness.Env) (top string, levels []string) {
	if env.Workspace == "" {
		return "", nil
	}
	repository, found := git.Find(env.Workspace)
	workspace, err := filepath.EvalSymlinks(env.Workspace)
	if !found || err != nil {
		return env.Workspace, []string{"."}
	}
	dir, _ := filepath.Rel(repository.Top, workspace) // Both paths are absolute.
	for ; dir != "."; dir = filepath.Dir(dir) {
		levels = append(levels, dir)
	}
	return repository.Top, append(levels, ".")
}

// Home returns the home folder of the run's user. It returns "" for a run that has its worker's
// environment, because the worker's home is not the user's.
func Home(env *harness.Env) string {
	if env.Environ == nil {
		return ""
	}
	if home := environ.Of(env.Environ).Get("HOME"); filepath.IsAbs(home) {
		return home
	}
	return ""
}
