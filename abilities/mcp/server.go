// Package mcp connects an agent to Model Context Protocol (MCP) servers.
//
// [Tools] offers the tools of one server, and [Resources] puts a server's
// resources into the model's context. [Config] offers the tools of all the
// servers in a .mcp.json file. [Account] logs a user in to a server with OAuth.
package mcp

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/config/secret"
	"github.com/belay/belay/internal/text/clip"
)

// Server says how to reach a server. Set either Command or URL.
//
// A Server is saved with each run, so it must not hold a secret. The fields
// whose names end in From hold the names of variables in the run's
// environment. The values of those variables are removed from the server's
// output and from errors.
//
// A server with a URL gets its bearer token from TokenFrom or from Credential.
// If neither is set, it gets the token of the run's user from [Account.Login].
type Server struct {
	// Command is a program and its arguments. The program runs in the definition's
	// root, outside the sandbox. It gets the run's toolchain variables, such as PATH,
	// and those in [harness.Env.PassedVariables]. If the run has its worker's environment,
	// the program gets only the most basic of the worker's variables.
	Command []string `json:"command,omitempty"`
	// EnvFrom gives the program more variables. Each key is the name that the
	// program sees, and each value is the name of a variable of the run.
	EnvFrom map[string]string `json:"env_from,omitempty"`

	// URL is the address of a remote server.
	URL string `json:"url,omitempty"`
	// Transport is "http" for streamable HTTP, or "sse" for the older transport with
	// server-sent events. By default Belay tries "sse" if the server refuses "http".
	Transport string `json:"transport,omitempty"`
	// TokenFrom names the variable that holds a bearer token for all users.
	TokenFrom string `json:"token_from,omitempty"`
	// HeadersFrom maps the names of headers to the variables that hold their values.
	HeadersFrom map[string]string `json:"headers_from,omitempty"`
	// Credential returns the bearer token of one user. It is called before every
	// request, possibly from several goroutines, so it should cache its tokens.
	Credential func(ctx context.Context, who harness.Identity) (string, error) `json:"-"`
	// OAuth configures [Account.Login]. Most servers work with the zero value.
	OAuth OAuth `json:"oauth,omitzero"`

	// Scope is "run", the default, to give each run its own connection. It is
	// "session" to let the runs of a session share one connection on each worker.
	Scope string `json:"scope,omitempty"`

	// expanded is set for a server that comes from a .mcp.json file.
	expanded expandedValues
	// caller is set by lease, once the server is bound to a run.
	caller caller
	// environ and passed are the fields of the run's [harness.Env] that hold its variables.
	environ, passed []string
}

// expandedValues are the settings that only a .mcp.json file can give. They may
// hold secrets, so they exist only in the memory of the worker.
type expandedValues struct {
	env          map[string]string
	headers      map[string]string
	clientSecret string
	secrets      []string
	exclude      []string // tools to leave out
}

var (
	variableName = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*$`)
	settingName  = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

// validate checks the options. Its errors never repeat a value that might be a
// secret that someone pasted by mistake.
func (s Server) validate() error {
	var err error
	switch {
	case (len(s.Command) == 0) == (s.URL == ""):
		err = errors.New("set either command or url")
	case s.Scope != "" && s.Scope != "run" && s.Scope != "session":
		err = fmt.Errorf("scope: %q is neither run nor session", s.Scope)
	case s.URL == "":
		err = s.validateCommand()
	default:
		err = s.validateURL()
	}
	if err != nil {
		return err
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

func (s Server) validateCommand() error {
	switch {
	case s.Command[0] == "":
		return errors.New("command: the program's name is empty")
	case s.TokenFrom != "" || len(s.HeadersFrom) > 0:
		return errors.New("token_from and headers_from need a url: for a command, use env_from")
	case s.Transport != "" || s.Credential != nil || s.OAuth != OAuth{}:
		return errors.New("transport, oauth and Credential need a url")
	}
	return nil
}

func (s Server) validateURL() error {
	endpoint, err := url.Parse(s.URL)
	switch {
	case len(s.EnvFrom) > 0:
		return errors.New("env_from needs a command: for a url, use token_from or headers_from")
	case err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https":
		return errors.New("url: write it like https://example.com/mcp")
	case endpoint.User != nil:
		return errors.New("url: it holds credentials: use token_from or headers_from")
	case s.Transport != "" && s.Transport != "http" && s.Transport != transportSSE:
		return fmt.Errorf("transport: %q is neither http nor sse", s.Transport)
	case s.hasFixedToken() && (s.Credential != nil || s.OAuth != OAuth{}):
		return errors.New("token_from or an Authorization header leaves no use for oauth or Credential: remove one of them")
	}
	return s.OAuth.validate()
}

// variables maps each field that names a variable to that name.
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

// inRun returns the server with the environment of a run.
func (s Server) inRun(env *harness.Env) Server {
	s.environ, s.passed = env.Environ, env.PassedVariables
	return s
}

// vars returns the variables of the server's run or, outside a run, of this process.
func (s Server) vars() environ.Vars { return environ.Of(s.environ) }

// checkEnvironment reports a variable that the server needs and the run lacks.
func (s Server) checkEnvironment() error {
	where := "the worker's environment"
	if s.environ != nil {
		where = "the environment that the run starts from"
	}
	variables := s.variables()
	for _, field := range slices.Sorted(maps.Keys(variables)) {
		if s.vars().Get(variables[field]) == "" {
			return fmt.Errorf("%s: set %s in %s", field, variables[field], where)
		}
	}
	return nil
}

const maxErrorBytes = 2 << 10

// redactor removes the server's configured secrets from a text.
func (s Server) redactor() *secret.Redactor {
	secrets := slices.Concat(s.expanded.secrets, s.vars().Only(s.passed...).Secrets())
	for _, variable := range s.variables() {
		secrets = append(secrets, s.vars().Get(variable))
	}
	if _, query, ok := strings.Cut(s.URL, "?"); ok {
		secrets = append(secrets, query)
	}
	return secret.NewRedactor(secrets)
}

// redactError returns an error with the same text, less any secrets. It wraps
// nothing, because a wrapped error might still hold one.
func (s Server) redactError(err error) error {
	if err == nil {
		return nil
	}
	// The SDK's account of the request that failed would bury the advice.
	if needed, ok := errors.AsType[*loginNeededError](err); ok {
		return needed
	}
	return errors.New(clip.Middle(s.redactor().Replace(err.Error()), maxErrorBytes))
}

// lease gives a binding access to its client.
type lease struct {
	client func() (*client, error)
	// close is nil if the client belongs to the session, which closes it.
	close func() error
}

func (t Tools) lease(env *harness.Env) lease { return t.leaseFor(t.id(), env) }

func (r Resources) lease(env *harness.Env) lease { return r.leaseFor(r.id(), env) }

// leaseFor prepares a client that acts for the user of a run. id is the ID of
// the ability. A session belongs to one user, so users never share a client.
func (s Server) leaseFor(id string, env *harness.Env) lease {
	s.caller = caller{serverID: id, identity: env.Identity, runID: env.RunID, stateDir: env.StateDir}
	if s.Scope != "session" {
		own := newClient(s, env.Root)
		return lease{client: func() (*client, error) { return own, nil }, close: own.Close}
	}
	// Abilities with the same settings and variables share a client, unless each has its own login.
	owner := ""
	if s.URL != "" && !s.hasFixedToken() {
		owner = id
	}
	settings, _ := json.Marshal([]any{s, env.Root, owner, s.programEnvironment(), s.headers()}) // These always have an encoding.
	key := fmt.Sprintf("mcp/%x", sha256.Sum256(settings))
	// The worker may close the client of an idle session, so each use asks for it again.
	return lease{client: func() (*client, error) {
		shared, err := env.Resources.Session(key, func() (io.Closer, error) { return newClient(s, env.Root), nil })
		if err != nil {
			return nil, err
		}
		return shared.(*client), nil
	}}
}
