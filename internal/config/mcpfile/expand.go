package mcpfile

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/config/secret"
)

// reference matches ${NAME}, ${NAME:-default} and the editors' ${env:NAME} and
// ${input:NAME}. A default may hold references that have no default inside them.
var reference = regexp.MustCompile(`\$\{(env:|input:)?([A-Za-z_][A-Za-z0-9_]*|/|[A-Za-z0-9_.]+(?:-[A-Za-z0-9_.]+)+)(:-(?:\$\{[^{}]*\}|[^}])*)?\}`)

// Expand returns the server with its references replaced, and the values in it
// that may be secrets. project is the folder that the server works for, and
// lookup reads the environment. It is an error if a variable that has no
// default is not set.
func (s Server) Expand(project string, lookup func(string) (string, bool)) (_ Server, secrets []string, _ error) {
	e := expander{project: project, lookup: lookup}
	s.Command = e.list(s.Command)
	s.Env, s.Headers = e.object(s.Env), e.object(s.Headers)
	if len(s.Command) > 0 {
		s.Command[0] = e.home(s.Command[0])
	}
	s.Dir, s.URL = e.home(e.text(s.Dir)), e.text(s.URL)
	s.ClientID, s.ClientSecret = e.text(s.ClientID), e.text(s.ClientSecret)
	if !filepath.IsAbs(s.Dir) {
		s.Dir = filepath.Join(project, s.Dir)
	}
	return s, append(e.secrets, s.Secrets()...), e.err
}

// Variables returns the names of the environment variables that the server refers to.
func (s Server) Variables() (names []string) {
	_, _, _ = s.Expand("", func(name string) (string, bool) {
		names = append(names, name)
		return "", false
	})
	slices.Sort(names)
	return slices.Compact(names)
}

type expander struct {
	project string
	lookup  func(string) (string, bool)

	secrets []string
	err     error
}

func (e *expander) list(texts []string) (expanded []string) {
	for _, text := range texts {
		expanded = append(expanded, e.text(text))
	}
	return expanded
}

func (e *expander) object(texts map[string]string) map[string]string {
	expanded := maps.Clone(texts)
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		expanded[name] = e.text(texts[name])
	}
	return expanded
}

func (e *expander) text(text string) string {
	return reference.ReplaceAllStringFunc(text, func(written string) string {
		parts := reference.FindStringSubmatch(written)
		kind, name := parts[1], parts[2]
		fallback, hasFallback := strings.CutPrefix(parts[3], ":-")
		if kind == "input:" {
			e.fail(errors.New("${input:…} is not supported: refer to an environment variable, as in ${API_KEY}"))
			return ""
		}
		if value, ok := e.predefined(name); ok {
			return value
		}
		value, isSet := e.lookup(name)
		switch {
		case value == "" && hasFallback:
			return e.text(fallback)
		case !isSet:
			e.fail(fmt.Errorf("the environment variable %s is not set", name))
		case !isSetting(name, value):
			e.secrets = append(e.secrets, value)
		}
		return value
	})
}

// home expands the ~ at the start of a path, because no shell is there to do it.
func (e *expander) home(path string) string {
	home, err := os.UserHomeDir()
	if err != nil || path != "~" && !strings.HasPrefix(path, "~/") {
		return path
	}
	return home + path[1:]
}

// predefined returns the variables that editors define themselves.
func (e *expander) predefined(name string) (string, bool) {
	switch name {
	case "workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR", "PWD":
		return e.project, true
	case "workspaceFolderBasename":
		return filepath.Base(e.project), true
	case "pathSeparator", "/":
		return string(filepath.Separator), true
	case "userHome":
		home, err := os.UserHomeDir()
		return home, err == nil
	}
	return "", false
}

func (e *expander) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

var (
	settingName = regexp.MustCompile(`(?i)(^|_)(user|username|name|email|owner|org|repo|project|region|profile|host|db|database|env|level)$`)
	plainWord   = regexp.MustCompile(`^[\pL\pN _.@/-]*$`)
	siteAddress = regexp.MustCompile(`^https?://[A-Za-z0-9.-]+(:[0-9]+)?/?$`)
)

// isSetting reports whether a variable is clearly not a secret, such as GITHUB_OWNER
// or the address of a site. Servers repeat such values in their results, which a
// model cannot use if the values are removed. Any other variable counts as a secret.
func isSetting(name, value string) bool {
	if secret.IsLocalPath(value) {
		return true
	}
	return !secret.Named(name) &&
		(siteAddress.MatchString(value) || settingName.MatchString(name) && plainWord.MatchString(value))
}

// minURLKeyBytes is the length from which a part of a URL's path is
// taken for a key.
const minURLKeyBytes = 20

// Secrets returns the values of the server that look like secrets: those whose
// variable, header or flag has a name such as API_KEY, and the credentials in URLs.
func (s Server) Secrets() []string {
	secrets := []string{s.ClientSecret}
	add := func(name, value string) { secrets = append(secrets, secret.In(name, value)...) }
	for _, values := range []map[string]string{s.Env, s.Headers} {
		for name, value := range values {
			add(name, value)
		}
	}
	flag := ""
	for _, word := range s.Command {
		add(flag, word)
		flag = ""
		if at := strings.IndexAny(word, "=:"); at > 0 && !strings.HasPrefix(word[at:], "://") {
			add(word[:at], strings.TrimSpace(word[at+1:]))
		} else if strings.HasPrefix(word, "-") {
			flag = word
		}
	}
	if address, err := url.Parse(s.URL); err == nil {
		add("", s.URL)
		for part := range strings.SplitSeq(address.EscapedPath(), "/") {
			if len(part) >= minURLKeyBytes {
				secrets = append(secrets, part)
			}
		}
	}
	return slices.DeleteFunc(secrets, func(value string) bool { return value == "" })
}
