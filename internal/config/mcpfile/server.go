package mcpfile

import (
	"slices"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/config/yamlfile"
)

// Server is one entry of a file. It has either a Command or a URL. Its values
// still hold their variables until [Server.Expand] replaces them.
type Server struct {
	// ID is the entry's name, changed if necessary to be a valid ID.
	ID string
	// Err, if set, says why the entry cannot be used.
	Err error
	// Unsupported names the entry's fields that matter to other tools, and that
	// Belay does not act on.
	Unsupported []string

	Command []string
	Env     map[string]string
	Dir     string

	URL string
	// SSE selects the older HTTP transport, which uses server-sent events.
	SSE     bool
	Headers map[string]string

	ClientID, ClientSecret string
	Scopes                 []string
	CallbackPort           int

	// Include, unless it is empty, lists the tools to offer. Exclude lists tools
	// to leave out.
	Include, Exclude []string
}

func isDisabled(entry yamlfile.Node) bool {
	var disabled, enabled string
	_ = field(entry, "disabled").Decode(&disabled) // parseServer reports a value of the wrong type.
	_ = field(entry, "enabled").Decode(&enabled)
	return fold(disabled) == "true" || fold(enabled) == "false"
}

func parseServer(name string, entry yamlfile.Node) Server {
	var r reader
	oauth := field(entry, "oauth", "auth")
	s := Server{
		ID:           idOf(name),
		Command:      r.command(field(entry, "command"), field(entry, "args")),
		Env:          r.object(field(entry, "env", "environment")),
		Dir:          r.text(field(entry, "cwd", "workingDirectory")),
		URL:          strings.TrimSpace(r.text(field(entry, "url", "serverUrl", "httpUrl"))),
		Headers:      r.object(field(entry, "headers", "httpHeaders")),
		ClientID:     r.text(field(oauth, "clientId")),
		ClientSecret: r.text(field(oauth, "clientSecret")),
		Scopes:       r.words(field(oauth, "scopes", "scope")),
		CallbackPort: r.port(field(oauth, "callbackPort")),
		Include:      r.words(field(entry, "includeTools", "enabledTools", "tools")),
		Exclude:      r.words(field(entry, "excludeTools", "disabledTools")),
	}
	if slices.Contains(s.Include, "*") {
		s.Include = nil
	}
	for _, key := range []string{"envFile", "headersHelper"} {
		if field(entry, key).Exists() {
			s.Unsupported = append(s.Unsupported, key)
		}
	}
	// Entries for which these say "off" never get here.
	r.expect(field(entry, "disabled"), "false")
	r.expect(field(entry, "enabled"), "true")
	r.chooseTransport(&s, entry)
	s.Err = r.err
	return s
}

// reader reads the fields of one entry, and keeps the first mistake.
type reader struct{ err error }

func (r *reader) fail(node yamlfile.Node, problem string) {
	if r.err == nil {
		r.err = node.Errorf("%s", problem)
	}
}

func (r *reader) chooseTransport(s *Server, entry yamlfile.Node) {
	node := field(entry, "type", "transport", "transportType")
	if node.IsMap() {
		node = field(node, "type")
	}
	transport := fold(r.text(node))
	switch transport {
	case "stdio", "local":
		s.URL = ""
	case "http", "streamablehttp", "streamable", "sse", "remote":
		s.Command = nil
	case "":
	default:
		r.fail(node, "this transport is not supported: use stdio, http or sse")
	}
	if (len(s.Command) == 0) == (s.URL == "") {
		r.fail(entry, `give either a "command", for the type stdio, or a "url", for the types http and sse`)
	}
	// When the entry does not say, an address that ends in /sse is the convention.
	address, _, _ := strings.Cut(s.URL, "?")
	unstated := transport == "" || transport == "remote"
	s.SSE = transport == "sse" || unstated && strings.HasSuffix(strings.TrimRight(address, "/"), "/sse")
}

func (r *reader) command(program, args yamlfile.Node) []string {
	if program.IsList() {
		return append(r.list(program), r.list(args)...)
	}
	line := strings.TrimSpace(r.text(program))
	words := strings.Fields(line)
	if len(words) == 0 {
		return nil
	}
	// Cursor accepts a whole command line. A path may have spaces of its own.
	if len(args.Items()) == 0 && !strings.ContainsAny(words[0], `/\$`) {
		if strings.ContainsAny(line, `"'`) {
			r.fail(program, `quotes are not interpreted here: put each argument in "args"`)
		}
		return append(words, r.list(args)...)
	}
	return append([]string{line}, r.list(args)...)
}

// text also accepts a number or a boolean, as people write for a port or a switch.
func (r *reader) text(node yamlfile.Node) (text string) {
	if node.Decode(&text) != nil {
		r.fail(node, "expected a string")
	}
	return text
}

func (r *reader) expect(node yamlfile.Node, value string) {
	if node.Exists() && fold(r.text(node)) != value {
		r.fail(node, "expected true or false")
	}
}

func (r *reader) port(node yamlfile.Node) int {
	port, err := strconv.ParseUint(r.text(node), 10, 16)
	if node.Exists() && err != nil {
		r.fail(node, "expected a port number")
	}
	return int(port)
}

func (r *reader) list(node yamlfile.Node) (items []string) {
	if node.Exists() && !node.IsList() {
		r.fail(node, "expected an array of strings")
	}
	for _, item := range node.Items() {
		items = append(items, r.text(item))
	}
	return items
}

// words reads an array, or a string of words that are separated by spaces.
func (r *reader) words(node yamlfile.Node) []string {
	if node.IsList() || !node.Exists() {
		return r.list(node)
	}
	return strings.Fields(r.text(node))
}

func (r *reader) object(node yamlfile.Node) map[string]string {
	if node.Exists() && !node.IsMap() {
		r.fail(node, "expected an object of names and values")
	}
	var values map[string]string
	for _, name := range node.Keys() {
		if !node.At(name).Exists() {
			continue
		}
		if values == nil {
			values = map[string]string{}
		}
		values[name] = r.text(node.At(name))
	}
	return values
}
