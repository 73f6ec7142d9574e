// Package environ holds the environment variables of runs.
//
// On the local host, a run has the variables of the command that started it, and not
// those of the host. [Run] is the part of that command's environment that the run needs.
// Some of those values are secrets, so they are kept in a private [Folder], and never in
// the store or in Temporal's history.
package environ

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/belay/belay/internal/config/secret"
)

// Vars maps the names of environment variables to their values.
type Vars map[string]string

// Of returns the variables in a list of NAME=VALUE entries, in which a later entry
// overrides an earlier one. As in [os/exec.Cmd], a nil list stands for the environment
// of this process.
func Of(list []string) Vars {
	if list == nil {
		list = os.Environ()
	}
	vars := make(Vars, len(list))
	for _, entry := range list {
		if name, value, ok := strings.Cut(entry, "="); ok {
			vars[name] = value
		}
	}
	return vars
}

// Get returns the value of a variable, or "" if it is not set.
func (v Vars) Get(name string) string { return v[name] }

// Lookup is [os.LookupEnv] for these variables.
func (v Vars) Lookup(name string) (value string, isSet bool) {
	value, isSet = v[name]
	return value, isSet
}

// List returns the variables as sorted NAME=VALUE entries. It is never nil.
func (v Vars) List() []string {
	list := make([]string, 0, len(v))
	for _, name := range slices.Sorted(maps.Keys(v)) {
		list = append(list, name+"="+v[name])
	}
	return list
}

// Only returns those of the variables that have one of the names.
func (v Vars) Only(names ...string) Vars {
	chosen := Vars{}
	for _, name := range names {
		if value, isSet := v[name]; isSet {
			chosen[name] = value
		}
	}
	return chosen
}

// Toolchain returns the variables that the system and common build tools need, except
// those whose name or value looks like a secret.
func (v Vars) Toolchain() Vars {
	chosen := Vars{}
	for name, value := range v {
		if Matches(toolchainNames, name) && !Matches(secretNames, name) && !urlWithLogin.MatchString(value) {
			chosen[name] = value
		}
	}
	return chosen
}

// Secrets returns the secrets that the variables appear to hold.
func (v Vars) Secrets() (secrets []string) {
	for name, value := range v {
		secrets = append(secrets, secret.In(name, value)...)
	}
	return secrets
}

// Redactor returns a redactor for [Vars.Secrets].
func (v Vars) Redactor() *secret.Redactor { return secret.NewRedactor(v.Secrets()) }

// These lists hold patterns for the names of variables.
var (
	toolchainNames = strings.Fields(`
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

	secretNames = []string{"*KEY*", "*TOKEN*", "*SECRET*", "*PASS*", "*CREDENTIAL*", "*_AUTH"}
)

var urlWithLogin = regexp.MustCompile(`://[^/\s]*@`)

// OwnSettings holds patterns for the settings and credentials of Belay itself, which a
// run's commands never get.
var OwnSettings = []string{"BELAY_*", "TEMPORAL_*", "GMAIL_*"}

// Matches reports whether a name matches one of the patterns, in any letter case. The
// patterns are those of [path.Match].
func Matches(patterns []string, name string) bool {
	name = strings.ToUpper(name)
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(strings.ToUpper(pattern), name)
		return matched
	})
}

// ProxyNames are the variables that [Vars.Proxy] reads.
var ProxyNames = []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"}

// Proxy is [http.ProxyFromEnvironment] for these variables.
func (v Vars) Proxy(req *http.Request) (*url.URL, error) {
	get := func(name string) string { return cmp.Or(v[name], v[strings.ToLower(name)]) }
	config := httpproxy.Config{HTTPProxy: get("HTTP_PROXY"), HTTPSProxy: get("HTTPS_PROXY"), NoProxy: get("NO_PROXY")}
	return config.ProxyFunc()(req.URL)
}
