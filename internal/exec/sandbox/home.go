package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Getenv returns the value of a variable in the environment that a command comes from.
type Getenv func(name string) string

// CredentialVariables are the variables that name files with credentials.
var CredentialVariables = []string{
	"GOOGLE_APPLICATION_CREDENTIALS", "AWS_SHARED_CREDENTIALS_FILE", "KUBECONFIG", "GNUPGHOME", "SSH_AUTH_SOCK",
	"TEMPORAL_CONFIG_FILE", "TEMPORAL_TLS_CLIENT_KEY_PATH", "PGPASSFILE",
}

// OwnCredentials returns the usual places of Belay's own secrets: its home, and the file
// from which a service reads its variables.
func OwnCredentials(getenv Getenv) []string {
	home := getenv("HOME")
	return onlyAbsolute([]string{
		filepath.Join(getenv.orPath("XDG_STATE_HOME", home, ".local/state"), "belay"),
		filepath.Join(getenv.orPath("XDG_CONFIG_HOME", home, ".config"), "belay.env"),
		filepath.Join(home, ".config", "belay.env"),
	})
}

// Credentials returns the places where this user's programs keep secrets.
func Credentials(getenv Getenv) []string {
	home := getenv("HOME")
	in := func(dir string, names ...string) (paths []string) {
		for _, name := range names {
			paths = append(paths, filepath.Join(dir, name))
		}
		return paths
	}
	paths := slices.Concat(
		in(home, ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker/config.json", ".oci", ".password-store",
			".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".vault-token",
			".terraform.d/credentials.tfrc.json", ".gem/credentials", ".m2/settings.xml", ".gradle/gradle.properties",
			".ollama/id_ed25519", ".cache/huggingface/token", ".mozilla", ".thunderbird", ".pki", ".Xauthority",
			// Shell start-up files often export API keys, and history files record
			// typed ones.
			".profile", ".bashrc", ".bash_profile", ".zshrc", ".zshenv", ".zprofile", ".env",
			".bash_history", ".zsh_history"),
		in(getenv.orPath("XDG_CONFIG_HOME", home, ".config"), "gcloud", "gh", "glab-cli", "git/credentials", "temporalio",
			"op", "rclone", "sops", "containers/auth.json", "fish", "google-chrome", "chromium"),
		in(getenv.orPath("XDG_DATA_HOME", home, ".local/share"), "keyrings"),
		OwnCredentials(getenv),
		in(getenv.orPath("CARGO_HOME", home, ".cargo"), "credentials", "credentials.toml"),
		[]string{"/etc/shadow", "/etc/gshadow", "/run/secrets"},
	)
	for _, name := range CredentialVariables {
		paths = append(paths, filepath.SplitList(getenv(name))...)
	}
	return onlyAbsolute(paths)
}

func onlyAbsolute(paths []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

// Caches returns the cache folders of this user's toolchains, which commands may write
// to. If a toolchain is on PATH and its cache does not exist, Caches creates it,
// because a confined command could not. None of the folders contains a toolchain's own
// programs, settings or credentials.
func Caches(getenv Getenv) (paths []string) {
	home := getenv("HOME")
	cache := getenv.orPath("XDG_CACHE_HOME", home, ".cache")
	cargo := getenv.orPath("CARGO_HOME", home, ".cargo")
	gopath, _, _ := strings.Cut(cmp.Or(getenv.goSetting("GOPATH"), filepath.Join(home, "go")), ":")
	for program, dirs := range map[string][]string{
		"go": {
			cmp.Or(getenv.goSetting("GOCACHE"), filepath.Join(cache, "go-build")),
			cmp.Or(getenv.goSetting("GOMODCACHE"), filepath.Join(gopath, "pkg/mod")),
			filepath.Join(gopath, "pkg/sumdb"),
		},
		"golangci-lint": {getenv.orPath("GOLANGCI_LINT_CACHE", cache, "golangci-lint")},
		"staticcheck":   {filepath.Join(cache, "staticcheck")},
		"cargo":         {filepath.Join(cargo, "registry"), filepath.Join(cargo, "git"), getenv("CARGO_TARGET_DIR")},
		"npm":           {getenv.orPath("npm_config_cache", home, ".npm")},
		"yarn":          {filepath.Join(cache, "yarn")},
		"pip":           {getenv.orPath("PIP_CACHE_DIR", cache, "pip")},
		"uv":            {getenv.orPath("UV_CACHE_DIR", cache, "uv")},
		"ccache":        {getenv.orPath("CCACHE_DIR", cache, "ccache")},
		"mvn":           {filepath.Join(home, ".m2/repository")},
	} {
		for _, dir := range dirs {
			if !filepath.IsAbs(dir) {
				continue
			}
			if Program(getenv, program) != "" {
				_ = os.MkdirAll(dir, 0o777) // If this fails, the toolchain reports the problem later.
			}
			paths = append(paths, dir)
		}
	}
	// Cargo locks these files so that two Cargo processes do not write the cache at
	// once.
	return append(paths, filepath.Join(cargo, ".package-cache"), filepath.Join(cargo, ".package-cache-mutate"))
}

// Program returns the path of a program on PATH, or "" if there is none. It ignores
// relative entries of PATH. It replaces exec.LookPath, because importing os/exec would
// make Go initialise this package later, and so slow the start of every supervisor.
func Program(getenv Getenv, name string) string {
	for _, dir := range filepath.SplitList(getenv("PATH")) {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(path) && !info.IsDir() && info.Mode()&0o111 != 0 {
			return path
		}
	}
	return ""
}

// orPath returns the value of an environment variable or, if it is empty, the path
// dir/fallback.
func (getenv Getenv) orPath(name, dir, fallback string) string {
	return cmp.Or(getenv(name), filepath.Join(dir, fallback))
}

// goSetting returns a Go setting from the environment, or from the file that "go env
// -w" writes.
func (getenv Getenv) goSetting(name string) string {
	if value := getenv(name); value != "" {
		return value
	}
	config := getenv.orPath("XDG_CONFIG_HOME", getenv("HOME"), ".config")
	text, _ := os.ReadFile(getenv.orPath("GOENV", config, "go/env"))
	for line := range strings.Lines(string(text)) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
