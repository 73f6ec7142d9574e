package workspace

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/exec/process"
	"github.com/belay/belay/internal/providers/registry"
)

// withheldVariables holds patterns for the worker's own settings and credentials. A
// command never gets them, even if a harness asks for them.
var withheldVariables = slices.Concat(environ.OwnSettings, registry.SecretVariables(registry.Builtin()))

// environment returns a command's variables: the run's toolchain variables and those
// named in extra, but none that matches a pattern in secrets. It also turns off
// prompts and pagers, since nobody could answer them.
func environment(run environ.Vars, extra, secrets []string) environ.Vars {
	vars := environ.Vars{"TERM": "dumb", "NO_COLOR": "1", "PAGER": "cat", "GIT_PAGER": "cat", "GIT_EDITOR": "true", "GIT_TERMINAL_PROMPT": "0"}
	maps.Copy(vars, run.Toolchain())
	maps.Copy(vars, run.Only(extra...))
	maps.DeleteFunc(vars, func(name, _ string) bool {
		return environ.Matches(withheldVariables, name) || environ.Matches(secrets, name)
	})
	return vars
}

// scratchDir returns the temporary folder that all of an owner's commands share.
// When it creates one, it also removes other owners' folders that have long been
// unused. The path is kept short, because commands create Unix sockets in it and
// the length of a socket's path is limited.
func scratchDir(owner string) (string, error) {
	parent := filepath.Join(os.TempDir(), fmt.Sprintf("belay-tmp-%d", os.Geteuid()))
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	info, err := os.Lstat(parent)
	if err != nil {
		return "", err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() {
		return "", fmt.Errorf("%s is not a folder of this user's: remove it, or set TMPDIR", parent)
	}

	sum := sha256.Sum256([]byte(owner))
	dir := filepath.Join(parent, fmt.Sprintf("%x", sum[:6]))
	if os.Chtimes(dir, time.Time{}, time.Now()) == nil {
		return dir, nil
	}
	others, _ := os.ReadDir(parent)
	for _, other := range others {
		if info, err := other.Info(); err == nil && time.Since(info.ModTime()) > process.Retention {
			_ = os.RemoveAll(filepath.Join(parent, other.Name()))
		}
	}
	return dir, os.MkdirAll(dir, 0o700)
}
