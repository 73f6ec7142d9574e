// Package roots decides which folders a worker lets runs use as workspaces. Start
// at [Root].
package roots

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const tenantMark = "{tenant}"

// Root is the absolute path of a folder that contains workspaces.
//
// An ordinary root allows every tenant to use the folder itself and everything
// below it. A root that ends in {tenant}, such as /srv/{tenant}, allows the tenant
// "a" to use only the folders directly inside /srv/a. No run's workspace can then
// be the parent of another's, so no run can replace another's workspace with a
// symbolic link.
type Root string

// Parse returns the roots at the given paths. The folders must exist, and none may
// contain another.
func Parse(paths []string) ([]Root, error) {
	var (
		all     []Root
		targets []string
	)
	for _, path := range paths {
		absolute, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		root := Root(absolute)
		if path == "" || strings.ContainsAny(root.Base(), "{}") {
			return nil, fmt.Errorf("the root %q is not valid: name a folder, with %s only as the last part of its path", path, tenantMark)
		}
		target, err := resolveFolder(root.Base())
		if err != nil {
			return nil, fmt.Errorf("the root %s is not a folder: create it, or correct the path", root.Base())
		}
		for i, other := range targets {
			if Within(target, other) || Within(other, target) {
				return nil, fmt.Errorf("the roots %s and %s overlap: keep one of them", all[i], root)
			}
		}
		all, targets = append(all, root), append(targets, target)
	}
	return all, nil
}

// PerTenant reports whether each tenant has a folder of its own in the root.
func (r Root) PerTenant() bool { return filepath.Base(string(r)) == tenantMark }

// Base returns the folder that holds all of the root's workspaces.
func (r Root) Base() string {
	if r.PerTenant() {
		return filepath.Dir(string(r))
	}
	return string(r)
}

// Private returns the folder in the root where Belay keeps its own files. No tenant can have its name.
func (r Root) Private() string { return filepath.Join(r.Base(), ".belay") }

// Queue returns the name of the task queue that is served only by the workers that
// have this root.
func (r Root) Queue(taskQueue string) string { return taskQueue + ":" + string(r) }

// Admits reports whether the tenant may use the path, judging by its text alone.
// It reads no files, so it also works on a worker that does not have the root.
func (r Root) Admits(tenant, path string) bool {
	path = filepath.Clean(path)
	if r.PerTenant() {
		return filepath.Dir(path) == filepath.Join(r.Base(), tenant)
	}
	return Within(path, r.Base()) && !Within(path, r.Private())
}

// Holds reports whether the path exists on this machine and the tenant may use it,
// both as it is written and with its symbolic links resolved.
func (r Root) Holds(tenant, path string) bool {
	if !r.Admits(tenant, path) {
		return false
	}
	resolved, err := filepath.EvalSymlinks(r.Base())
	if err != nil {
		return false
	}
	target, err := filepath.EvalSymlinks(path)
	if r.PerTenant() {
		// Refuse even a link to another of the tenant's folders. The link could pass
		// through a workspace, where a run could redirect it.
		info, linkErr := os.Lstat(path)
		return err == nil && linkErr == nil && info.Mode()&os.ModeSymlink == 0 && filepath.Dir(target) == filepath.Join(resolved, tenant)
	}
	return err == nil && Within(target, resolved) && !Within(target, Root(resolved).Private())
}

// resolveFolder resolves the symbolic links in path. It fails unless path is a
// folder.
func resolveFolder(path string) (string, error) {
	if _, err := os.Stat(path + string(filepath.Separator)); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

// Within reports whether path is dir or lies inside it. It follows no symbolic link.
func Within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
