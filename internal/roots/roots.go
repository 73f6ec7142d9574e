// Package roots says which folders a worker lets runs use.
package roots

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const tenantMark = "{tenant}"

// Root is the absolute path of a folder of workspaces. It admits itself and all
// below it, for every tenant, unless it ends in {tenant}: then it admits only the
// folders directly in each tenant's own. No run can then have the parent of
// another's workspace, where it could put a link in that one's place.
type Root string

// Parse returns the roots at some paths. They must exist, and not overlap.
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
		target, err := folder(root.Base())
		if err != nil {
			return nil, fmt.Errorf("the root %s is not a folder: create it, or correct the path", root.Base())
		}
		for i, other := range targets {
			if within(target, other) || within(other, target) {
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

// Queue returns the task queue of the workers that hold the root.
func (r Root) Queue(taskQueue string) string { return taskQueue + ":" + string(r) }

// Admits reports whether a path, as it is written, is one that a tenant may use.
// It reads no file, so any worker can tell.
func (r Root) Admits(tenant, path string) bool {
	if path = filepath.Clean(path); r.PerTenant() {
		return filepath.Dir(path) == filepath.Join(r.Base(), tenant)
	}
	return within(path, r.Base())
}

// Holds reports whether a path exists on this machine and is admitted, both as it
// is written and with its links resolved.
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
		// Not even a link to a sibling: it may lead there by way of a workspace.
		info, linkErr := os.Lstat(path)
		return err == nil && linkErr == nil && info.Mode()&os.ModeSymlink == 0 && filepath.Dir(target) == filepath.Join(resolved, tenant)
	}
	return err == nil && within(target, resolved)
}

func folder(path string) (string, error) {
	if _, err := os.Stat(path + string(filepath.Separator)); err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}
