// Package mcpfile reads the .mcp.json format, in which Claude Code, Cursor,
// VS Code and other tools list MCP servers.
//
// The format has no specification, so the reader accepts each tool's spelling
// of a field and ignores the fields that it does not know. A file may hold
// secrets, so no error repeats a value from it.
package mcpfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/pretty"

	"github.com/belay/belay/internal/config/yamlfile"
	"github.com/belay/belay/internal/text/clip"
)

// Name is what a project calls its own file.
const Name = ".mcp.json"

// File is a parsed file.
type File struct {
	Path string
	Data []byte
	// Servers are in the file's order, and do not include the disabled ones.
	Servers []Server
}

// Digest returns the SHA-256 of the file's content, in hexadecimal.
func (f File) Digest() string { return fmt.Sprintf("%x", sha256.Sum256(f.Data)) }

// Read reads and parses the file at path.
func Read(path string) (File, error) {
	// Opening a named pipe would block, and a pipe cannot be read a second time.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return File{}, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, yamlfile.MaxBytes+1))
	if err != nil {
		return File{}, err
	}
	return Parse(path, data)
}

// Parse parses the content of a file. A mistake in one server's entry does not
// fail the file: it is reported in [Server.Err].
func Parse(path string, data []byte) (File, error) {
	root, err := parseJSON(path, data)
	if err != nil {
		return File{}, err
	}
	entries, err := findEntries(root)
	if err != nil {
		return File{}, err
	}
	file := File{Path: path, Data: data}
	for _, name := range entries.Keys() {
		entry := entries.At(name)
		if isDisabled(entry) {
			continue
		}
		server := parseServer(name, entry)
		if slices.ContainsFunc(file.Servers, func(earlier Server) bool { return earlier.ID == server.ID }) {
			server.Err = entry.Errorf("another server also has the ID %q: rename one of them", server.ID)
		}
		file.Servers = append(file.Servers, server)
	}
	return file, nil
}

// parseJSON accepts the comments and trailing commas that editors allow.
func parseJSON(path string, data []byte) (yamlfile.Node, error) {
	switch {
	case len(data) > yamlfile.MaxBytes:
		return yamlfile.Node{}, &yamlfile.Error{File: path, Err: errors.New("the file is over the limit of 1 MB")}
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return yamlfile.Node{}, &yamlfile.Error{File: path, Err: errors.New("the file is not UTF-8: save it as UTF-8")}
	}
	plain := pretty.Spec(bytes.TrimPrefix(data, []byte("\uFEFF")))
	if len(bytes.TrimSpace(plain)) == 0 {
		plain = []byte("{}")
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(plain, new(json.RawMessage))); ok {
		line := 1 + bytes.Count(plain[:max(syntax.Offset-1, 0)], []byte("\n"))
		return yamlfile.Node{}, &yamlfile.Error{File: path, Line: line, Err: fmt.Errorf("not valid JSON: %w", syntax)}
	}
	return yamlfile.Parse(path, plain)
}

// findEntries returns the object that maps the servers' names to their entries.
func findEntries(root yamlfile.Node) (yamlfile.Node, error) {
	if entries := field(root, "mcpServers", "servers"); entries.IsMap() {
		return entries, nil
	}
	// A plugin's file has its entries at the top level.
	isNoEntry := func(name string) bool { return !field(root.At(name), "command", "url").Exists() }
	if root.IsMap() && !slices.ContainsFunc(root.Keys(), isNoEntry) {
		return root, nil
	}
	return root, root.Errorf(`no servers were found: write {"mcpServers": {"NAME": {"command": "PROGRAM"}}}`)
}

// field returns the value of the first of the keys that an object has. Letter
// case, spaces, dashes and underscores make no difference.
func field(object yamlfile.Node, keys ...string) yamlfile.Node {
	for _, wanted := range keys {
		for _, key := range object.Keys() {
			if fold(key) == fold(wanted) && object.At(key).Exists() {
				return object.At(key)
			}
		}
	}
	return yamlfile.Node{}
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

func fold(word string) string { return strings.ToLower(separators.Replace(word)) }

// maxIDBytes leaves room for a tool's own name after the ID.
const maxIDBytes = 30

var (
	unfitForID   = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	startsWithAZ = regexp.MustCompile(`^[A-Za-z]`)
)

// idOf turns a server's name, which may be any text, into an ID that can start
// a tool's name for every model provider. If letters of the name are lost, a
// hash of the name keeps the ID distinct.
func idOf(name string) string {
	id := strings.Trim(unfitForID.ReplaceAllString(name, "-"), "-")
	if !startsWithAZ.MatchString(id) {
		id = strings.TrimSuffix("mcp-"+id, "-")
	}
	isASCII := utf8.RuneCountInString(name) == len(name)
	if isASCII && len(id) <= maxIDBytes {
		return id
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("-%x", sum[:3])
	return clip.Head(id, maxIDBytes-len(suffix)) + suffix
}
