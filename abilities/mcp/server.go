// Package mcp connects an agent to Model Context Protocol servers, over stdio or
// streamable HTTP. [Tools] offers a server's tools, and [Resources] puts its
// resources into the context.
package mcp

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
)

// Server says how to reach a server: by Command or by URL.
//
// It holds no secret. The fields that end in From name variables of the worker's
// environment, in capitals, and their values are removed from the server's
// output and from errors.
type Server struct {
	// Command is a program and its arguments. It runs in the definition's root,
	// outside the sandbox, and inherits only basic variables such as PATH and HOME.
	Command []string `json:"command,omitempty"`
	// EnvFrom maps further variables of the command to the worker's.
	EnvFrom map[string]string `json:"env_from,omitempty"`

	// URL is a streamable HTTP endpoint.
	URL string `json:"url,omitempty"`
	// TokenFrom names the variable that holds a bearer token.
	TokenFrom string `json:"token_from,omitempty"`
	// HeadersFrom maps headers to the variables that hold their values.
	HeadersFrom map[string]string `json:"headers_from,omitempty"`

	// Scope is "run", the default, or "session" to let the runs of a session
	// share one connection on each worker.
	Scope string `json:"scope,omitempty"`
}

var (
	variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
	settingName  = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

// validate repeats no value that might be a pasted secret.
func (s Server) validate() error {
	switch {
	case (len(s.Command) == 0) == (s.URL == ""):
		return errors.New("set either command or url")
	case s.Scope != "" && s.Scope != "run" && s.Scope != "session":
		return fmt.Errorf("scope: %q is neither run nor session", s.Scope)
	case s.URL == "" && s.Command[0] == "":
		return errors.New("command: the program's name is empty")
	case s.URL == "" && (s.TokenFrom != "" || len(s.HeadersFrom) > 0):
		return errors.New("token_from and headers_from need a url: for a command, use env_from")
	case s.URL != "" && len(s.EnvFrom) > 0:
		return errors.New("env_from needs a command: for a url, use token_from or headers_from")
	}
	if s.URL != "" {
		endpoint, err := url.Parse(s.URL)
		if err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
			return errors.New("url: write it like https://example.com/mcp")
		}
		if endpoint.User != nil {
			return errors.New("url: it holds credentials: use token_from or headers_from")
		}
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(s.EnvFrom)), slices.Sorted(maps.Keys(s.HeadersFrom))) {
		if !settingName.MatchString(name) {
			return errors.New("a key of env_from or headers_from is not just letters, digits, underscores and dashes")
		}
	}
	variables := s.variables()
	for _, field := range slices.Sorted(maps.Keys(variables)) {
		if !variableName.MatchString(variables[field]) {
			return fmt.Errorf("%s: give the name of an environment variable, such as ORDERS_TOKEN, not its value", field)
		}
	}
	return nil
}

// variables returns the names of the worker's variables, by the field that uses them.
func (s Server) variables() map[string]string {
	fields := map[string]string{}
	for name, variable := range s.EnvFrom {
		fields["env_from."+name] = variable
	}
	for name, variable := range s.HeadersFrom {
		fields["headers_from."+name] = variable
	}
	if s.TokenFrom != "" {
		fields["token_from"] = s.TokenFrom
	}
	return fields
}

func (s Server) checkEnvironment() error {
	variables := s.variables()
	for _, field := range slices.Sorted(maps.Keys(variables)) {
		if os.Getenv(variables[field]) == "" {
			return fmt.Errorf("%s: set %s in the worker's environment", field, variables[field])
		}
	}
	return nil
}

// minSecretBytes spares settings such as "1" or "debug", whose removal would
// garble ordinary output.
const minSecretBytes = 8

const maxErrorBytes = 2 << 10

func (s Server) redactor() *strings.Replacer {
	var secrets, pairs []string
	for _, variable := range s.variables() {
		secrets = append(secrets, strings.TrimSpace(os.Getenv(variable)))
	}
	if _, query, ok := strings.Cut(s.URL, "?"); ok {
		secrets = append(secrets, query)
	}
	// Longest first, since one may start with another.
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, secret := range secrets {
		if len(secret) >= minSecretBytes {
			quoted, _ := json.Marshal(secret)
			pairs = append(pairs, secret, "[redacted]", string(quoted[1:len(quoted)-1]), "[redacted]")
		}
	}
	return strings.NewReplacer(pairs...)
}

// redactError keeps only the words of an error, since what it wraps may hold a secret.
func (s Server) redactError(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(clip.Middle(s.redactor().Replace(err.Error()), maxErrorBytes))
}

// lease gives a binding its client.
type lease struct {
	client func() (*client, error)
	// close is nil if the client belongs to the session.
	close func() error
}

func (s Server) lease(env *harness.Env) lease {
	if s.Scope != "session" {
		own := newClient(s, env.Root)
		return lease{client: func() (*client, error) { return own, nil }, close: own.Close}
	}
	identity, _ := json.Marshal([]any{s, env.Root})
	key := fmt.Sprintf("mcp/%x", sha256.Sum256(identity))
	// The worker may close an idle session's client, so it is asked for each use.
	return lease{client: func() (*client, error) {
		shared, err := env.Resources.Session(key, func() (io.Closer, error) { return newClient(s, env.Root), nil })
		if err != nil {
			return nil, err
		}
		return shared.(*client), nil
	}}
}
