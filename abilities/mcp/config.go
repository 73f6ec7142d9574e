package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/anchor"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/config/mcpfile"
	"github.com/belay/belay/internal/text/suggest"
)

// Config offers the tools of the servers that are listed in .mcp.json files, the
// format of Claude Code, Cursor and other tools. It needs the requirement "mcp:"
// followed by its ID.
//
// The worker reads the files and expands their variables, so only the paths and
// digests are saved with a run. Each tool is named SERVER__TOOL, and counts as an
// effect that cannot be repeated. A server that cannot be reached when the run
// starts is left out with a warning.
//
// Editing a file never changes what a run starts. The worker keeps a private copy
// of each file in its state folder, and uses that copy whenever it binds the run again.
type Config struct {
	// ID defaults to "mcp_config".
	ID string `json:"id,omitempty"`
	// Files are paths on the worker, relative to the definition's root. If two
	// files have a server of the same name, the later file wins.
	Files []string `json:"files"`
	// Digests maps entries of Files to the SHA-256, in hexadecimal, of the content
	// to use. A file with no digest is used as it is when a session first needs it.
	Digests map[string]string `json:"digests,omitempty"`
}

var sha256Hex = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Describe implements [harness.Ability].
func (c Config) Describe() (harness.Description, error) {
	if len(c.Files) == 0 || slices.Contains(c.Files, "") {
		return harness.Description{}, fmt.Errorf("files: list the files to read, such as %s", mcpfile.Name)
	}
	for _, file := range slices.Sorted(maps.Keys(c.Digests)) {
		if !slices.Contains(c.Files, file) {
			return harness.Description{}, fmt.Errorf("digests: %q is not one of the files", file)
		}
		if !sha256Hex.MatchString(c.Digests[file]) {
			return harness.Description{}, fmt.Errorf("digests: the digest of %q is not a SHA-256 in lowercase hexadecimal", file)
		}
	}
	return harness.Description{ID: c.id(), Requirements: []string{"mcp:" + c.id()}}, nil
}

func (c Config) id() string { return cmp.Or(c.ID, "mcp_config") }

// Bind implements [harness.Ability]. It connects to all the servers at once.
func (c Config) Bind(ctx context.Context, env *harness.Env) (harness.Binding, error) {
	entries, err := c.entries(ctx, env)
	if err != nil {
		return harness.Binding{}, err
	}
	bindings, failures := make([]harness.Binding, len(entries)), make([]error, len(entries))
	var connecting sync.WaitGroup
	for i, entry := range entries {
		connecting.Go(func() { bindings[i], failures[i] = entry.bind(ctx, env) })
	}
	connecting.Wait()

	merged := merge(bindings)
	if err := c.requireEarlierServers(ctx, env, entries, failures); err != nil {
		return harness.Binding{}, errors.Join(err, merged.Close())
	}
	for _, failure := range failures {
		if failure != nil {
			merged.Warnings = append(merged.Warnings, fmt.Sprintf("%v; its tools are left out", failure))
		}
	}
	return merged, nil
}

// Server returns the server that has an ID, with its variables expanded, for
// [Account.Login]. Of env it needs only Root and Workspace. The result may hold
// secrets, so do not put it in a definition.
func (c Config) Server(ctx context.Context, env *harness.Env, id string) (Server, error) {
	entries, err := c.entries(ctx, env)
	if err != nil {
		return Server{}, err
	}
	var ids []string
	for _, entry := range entries {
		if entry.ID == id {
			tools, _, err := entry.expand(env)
			return tools.Server, err
		}
		ids = append(ids, entry.ID)
	}
	return Server{}, fmt.Errorf("there is no MCP server %q in %s: %s", id, strings.Join(c.Files, " or "), suggest.For(id, ids))
}

// requireEarlierServers fails if a server that this run has had cannot be reached
// now. The worker then tries again, which is better than going on without tools
// that the model may be in the middle of calling.
func (c Config) requireEarlierServers(ctx context.Context, env *harness.Env, entries []configEntry, failures []error) error {
	name := "servers/" + env.RunID
	recorded, err := env.Documents.Get(ctx, c.documentSpace(env), name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var reached []string
	for i, entry := range entries {
		if failures[i] == nil {
			reached = append(reached, entry.ID)
		} else if slices.Contains(strings.Fields(recorded), entry.ID) {
			return failures[i]
		}
	}
	return env.Documents.Put(ctx, c.documentSpace(env), name, strings.Join(reached, " "))
}

func (c Config) documentSpace(env *harness.Env) string {
	return "mcp_config/" + c.id() + "/" + env.Identity.Session
}

// configEntry is a server of a file, before its variables are expanded.
type configEntry struct {
	mcpfile.Server
	// project is the folder in which the server's program runs by default.
	project string
}

func (c Config) entries(ctx context.Context, env *harness.Env) (entries []configEntry, err error) {
	for _, name := range c.Files {
		file, err := c.load(ctx, env, name)
		if err != nil {
			return nil, err
		}
		if err := file.Keep(env.StateDir); err != nil {
			return nil, fmt.Errorf("keep a copy of %s: %w", file.Path, err)
		}
		// Other tools start servers in the folder that the user works in.
		project := env.Workspace
		if _, err := os.Stat(project); err != nil {
			project = filepath.Dir(file.Path)
		}
		entries = slices.DeleteFunc(entries, func(earlier configEntry) bool {
			return slices.ContainsFunc(file.Servers, func(s mcpfile.Server) bool { return s.ID == earlier.ID })
		})
		for _, server := range file.Servers {
			entries = append(entries, configEntry{Server: server, project: project})
		}
	}
	return entries, nil
}

// load returns one of the files, with the content that the run is bound to.
func (c Config) load(ctx context.Context, env *harness.Env, name string) (mcpfile.File, error) {
	path := anchor.Path(env.Root, name)
	if digest := c.Digests[name]; digest != "" || env.Documents == nil {
		return mcpfile.ReadVersion(env.StateDir, path, digest)
	}
	space, document := c.documentSpace(env), "digest/"+hashName(path)
	digest, err := env.Documents.Get(ctx, space, document)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return mcpfile.File{}, err
	}
	file, err := mcpfile.ReadVersion(env.StateDir, path, digest)
	if err != nil || digest != "" {
		return file, err
	}
	return file, env.Documents.Put(ctx, space, document, file.Digest())
}

// expand returns the ability for the entry, and the folder that its program runs in.
func (e configEntry) expand(env *harness.Env) (tools Tools, dir string, err error) {
	server, secrets, err := e.Expand(e.project, environ.Of(env.Environ).Lookup)
	if err := cmp.Or(e.Err, err); err != nil {
		return tools, "", fmt.Errorf("MCP server %q: %w", e.ID, err)
	}
	tools = Tools{ID: e.ID, Prefix: e.ID + "__", Only: server.Include}
	tools.Command, tools.URL = server.Command, server.URL
	tools.expanded = expandedValues{
		env: server.Env, headers: server.Headers, clientSecret: server.ClientSecret, secrets: secrets, exclude: server.Exclude,
	}
	if server.SSE {
		tools.Transport = transportSSE
	}
	if server.URL != "" && !tools.hasFixedToken() {
		tools.OAuth = OAuth{ClientID: server.ClientID, Scopes: strings.Join(server.Scopes, " "), CallbackPort: server.CallbackPort}
	}
	if _, err := tools.Describe(); err != nil {
		return Tools{}, "", fmt.Errorf("MCP server %q: %w", e.ID, err)
	}
	return tools, server.Dir, nil
}

func (e configEntry) bind(ctx context.Context, env *harness.Env) (harness.Binding, error) {
	tools, dir, err := e.expand(env)
	if err != nil {
		return harness.Binding{}, err
	}
	inDir := *env
	inDir.Root = dir
	binding, err := tools.Bind(ctx, &inDir)
	for _, field := range e.Unsupported {
		binding.Warnings = append(binding.Warnings, fmt.Sprintf("MCP server %q: %s is not supported, and is ignored", e.ID, field))
	}
	return binding, err
}

// merge returns one binding that has the tools of all the given ones.
func merge(bindings []harness.Binding) harness.Binding {
	combine := func() (all harness.Binding) {
		for _, binding := range bindings {
			all.Tools = append(all.Tools, binding.Tools...)
			all.Warnings = append(all.Warnings, binding.Warnings...)
		}
		return all
	}
	merged := combine()
	merged.Refresh = func(ctx context.Context) (*harness.Binding, error) {
		var failures error
		changed := false
		for i, binding := range bindings {
			if binding.Refresh == nil {
				continue
			}
			latest, err := binding.Refresh(ctx)
			failures = errors.Join(failures, err)
			if latest != nil {
				bindings[i].Tools, bindings[i].Warnings, changed = latest.Tools, latest.Warnings, true
			}
		}
		if !changed {
			return nil, failures
		}
		// An error would discard the changes of the servers that did answer.
		all := combine()
		if failures != nil {
			all.Warnings = append(all.Warnings, failures.Error())
		}
		return &all, nil
	}
	merged.Close = func() (err error) {
		for _, binding := range bindings {
			if binding.Close != nil {
				err = errors.Join(err, binding.Close())
			}
		}
		return err
	}
	return merged
}
