package workspace

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belay/belay/internal/exec/process"
	"github.com/belay/belay/internal/providers/registry"
)

// These lists hold patterns for the names of environment variables.
var (
	// withheldVariables are the worker's own settings and credentials. A command
	// never gets them, even if a harness asks for them.
	withheldVariables = append([]string{"BELAY_*", "TEMPORAL_*", "GMAIL_*"}, registry.SecretVariables(registry.Builtin())...)

	// usualVariables are what build tools commonly need. A command gets them unless
	// the name or the value looks like a secret.
	usualVariables = strings.Fields(`
		PATH HOME USER LOGNAME SHELL LANG LANGUAGE LC_* TZ CI TMPDIR XDG_*_HOME XDG_*_DIRS
		*_PROXY SSL_CERT_* *_CA_BUNDLE GIT_SSL_CAINFO GIT_AUTHOR_* GIT_COMMITTER_*
		CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH *LIBRARY_PATH PKG_CONFIG_* CMAKE_* CCACHE_* MAKEFLAGS
		SDKROOT DEVELOPER_DIR NIX_*
		GOROOT GOPATH GOBIN GOCACHE GOMODCACHE GOENV GOFLAGS GOPROXY GOPRIVATE GONOPROXY GOSUMDB GONOSUMDB GOINSECURE
		GOTOOLCHAIN GOWORK GOOS GOARCH GOAMD64 GOEXPERIMENT GOMAXPROCS GO111MODULE CGO_* GOLANGCI_LINT_CACHE
		CARGO_* RUST*
		PYTHON* PYENV_* VIRTUAL_ENV CONDA_* PIP_* UV_*
		NODE_* NVM_* NPM_CONFIG_* PNPM_HOME COREPACK_* VOLTA_HOME
		JAVA_HOME MAVEN_HOME GRADLE_USER_HOME GEM_HOME GEM_PATH RBENV_* DOTNET_ROOT ASDF_* MISE_*`)

	secretVariables = []string{"*KEY*", "*TOKEN*", "*SECRET*", "*PASS*", "*CREDENTIAL*", "*_AUTH"}
	urlWithLogin    = regexp.MustCompile(`://[^/\s]*@`)
)

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(strings.ToUpper(pattern), strings.ToUpper(name))
		return matched
	})
}

// environment returns a command's variables: the worker's usual ones and those
// named in extra, but none that matches a pattern in secrets. It also turns off
// prompts and pagers, since nobody could answer them.
func environment(extra, secrets []string) []string {
	env := []string{"TERM=dumb", "NO_COLOR=1", "PAGER=cat", "GIT_PAGER=cat", "GIT_EDITOR=true", "GIT_TERMINAL_PROMPT=0"}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		usual := matchesAny(usualVariables, name) && !matchesAny(secretVariables, name) && !urlWithLogin.MatchString(value)
		if (usual || slices.Contains(extra, name)) && !matchesAny(withheldVariables, name) && !matchesAny(secrets, name) {
			env = setVariable(env, name, value)
		}
	}
	return env
}

func setVariable(env []string, name, value string) []string {
	env = slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
	return append(env, name+"="+value)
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
