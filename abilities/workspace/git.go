package workspace

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/belay/belay/internal/exec/git"
	"github.com/belay/belay/internal/text/foldname"

	"github.com/belay/belay/internal/exec/sandbox"
)

// refuseGitControl refuses to change the file at the canonical path name, which the model gave
// as given, if that could make git run a program.
func (f folder) refuseGitControl(ctx context.Context, v *view, name, given string) error {
	relative, _ := v.relative(given)
	protected := controlsGit(path.Clean(relative)) || controlsGit(name) || v.linkedFromGit(name)
	for dir := name; dir != "." && !protected; {
		dir = path.Dir(dir)
		repository, found := git.At(filepath.Join(v.resolvedPath(), dir))
		if dir == "." {
			repository, found = git.Find(f.path)
		}
		if !found {
			continue
		}
		controls, err := repository.Controls(ctx, f.home)
		if err != nil {
			return fail("protected_path", "Tell the user.", "nothing shows whether git runs %s: %v", given, err)
		}
		protected = slices.ContainsFunc(controls, func(control git.Control) bool { return v.isWithin(name, control.Path) })
	}
	if protected {
		return fail("protected_path", "Leave it as it is, or ask the user to change it.",
			"%s is read-only: git's hooks and settings can run programs", given)
	}
	return nil
}

// resolvedPath returns the workspace's absolute path, with its links resolved.
func (v *view) resolvedPath() string { return v.prefixes[len(v.prefixes)-1] }

// freezeGitControls keeps a command from changing what the settings of the workspace's
// repositories make git read or run. Only a path that exists can be made read-only, so it
// creates an empty file or folder in place of each that is missing from the workspace.
func (f folder) freezeGitControls(ctx context.Context, plan *sandbox.Plan) error {
	v, _, err := f.open(".")
	if err != nil {
		return err
	}
	defer v.close()
	var repositories []git.Repository
	for _, folder := range append(plan.WorkingTrees(), f.path) {
		if repository, found := git.Find(folder); found && !slices.Contains(repositories, repository) {
			repositories = append(repositories, repository)
		}
	}
	for _, repository := range repositories {
		controls, err := repository.Controls(ctx, f.home)
		// A nested repository with broken settings must not stop every command.
		if err != nil && (ctx.Err() != nil || isInside(f.path, repository.Top)) {
			return fail("not_started", "Tell the user.", "the command did not run: %v", err)
		}
		for _, control := range controls {
			if name, err := v.resolve(control.Path); err == nil && slices.Contains(plan.Writable, v.resolvedPath()) {
				v.createIfMissing(name, control.IsFolder)
			}
			plan.Freeze(control.Path)
		}
	}
	return nil
}

// createIfMissing ignores errors, because a command could not create the path either.
func (v *view) createIfMissing(name string, isFolder bool) {
	_ = v.root.MkdirAll(path.Dir(name), 0o777)
	if isFolder {
		_ = v.root.Mkdir(name, 0o777)
	} else if file, err := v.root.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o666); err == nil {
		_ = file.Close()
	}
}

// controlsGit reports whether changing the file at a clean path could make git run a
// program. That is true of the [sandbox.GitControls] of any repository or submodule,
// and of a .git file, which tells git where the repository is. It compares names
// with [foldname.Fold].
func controlsGit(name string) bool {
	parts := strings.Split(foldname.Fold(name), "/")
	at := slices.Index(parts, ".git")
	return at >= 0 && (parts[len(parts)-1] == ".git" ||
		slices.ContainsFunc(parts[at+1:], func(part string) bool { return slices.Contains(sandbox.GitControls, part) }))
}

// linkedFromGit reports whether an enclosing repository reaches the canonical path name
// through a link among its [sandbox.GitControls]. For example, if .git/hooks is a link
// to scripts/hooks, the files in scripts/hooks must be protected too.
func (v *view) linkedFromGit(name string) bool {
	for dir := name; dir != "."; {
		dir = path.Dir(dir)
		for _, control := range sandbox.GitControls {
			if v.isWithin(name, filepath.Join(v.resolvedPath(), dir, ".git", control)) {
				return true
			}
		}
	}
	return false
}
