// Package abilitytest lets a test call an ability's tools and sources directly, without
// a run. Start with [Bind].
package abilitytest

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

// Env returns an environment for a top-level run. It keeps documents in memory.
func Env() *harness.Env {
	return &harness.Env{
		Identity:  harness.Identity{Tenant: "acme", User: "ada", Session: "first"},
		RunID:     "run-1",
		Documents: &documents{spaces: map[string]map[string]string{}},
	}
}

// Folder creates a temporary folder with the given files, and returns its path. files
// maps slash-separated paths to contents.
func Folder(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	}
	return dir
}

// Bound is an ability's binding, which is closed when the test ends.
type Bound struct {
	harness.Binding
	t testing.TB
}

// Bind binds an ability. It fails the test if a tool is invalid, or if a tool that the
// ability's description lists is missing.
func Bind(t testing.TB, ability harness.Ability, env *harness.Env) Bound {
	t.Helper()
	description, err := ability.Describe()
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	binding, err := ability.Bind(ctx, env)
	require.NoError(t, err)
	if binding.Close != nil {
		t.Cleanup(func() { _ = binding.Close() })
	}
	bound := Bound{binding, t}
	for _, tool := range binding.Tools {
		_, err := tool.Describe()
		require.NoError(t, err)
	}
	require.Subset(t, bound.Names(), description.Tools)
	return bound
}

// Names returns the names of the tools.
func (b Bound) Names() []string {
	names := []string{}
	for _, tool := range b.Tools {
		names = append(names, tool.Name)
	}
	return names
}

// Tool returns the named tool, and fails the test if there is none.
func (b Bound) Tool(name string) harness.Tool {
	b.t.Helper()
	require.Contains(b.t, b.Names(), name)
	return b.Tools[slices.Index(b.Names(), name)]
}

// Call checks JSON arguments against a tool's schema, and runs the tool.
func (b Bound) Call(name, args string) (harness.Output, error) {
	b.t.Helper()
	tool := b.Tool(name)
	var schema jsonschema.Schema
	require.NoError(b.t, json.Unmarshal(tool.Schema, &schema))
	resolved, err := schema.Resolve(nil)
	require.NoError(b.t, err)
	var value any
	require.NoError(b.t, json.Unmarshal([]byte(args), &value))
	if err := resolved.Validate(value); err != nil {
		return harness.Output{}, &harness.Failure{Kind: "invalid_arguments", Message: err.Error()}
	}
	return tool.Run(b.t.Context(), json.RawMessage(args))
}

// Text calls a tool and returns its output. It fails the test if the call fails.
func (b Bound) Text(name, args string) string {
	b.t.Helper()
	out, err := b.Call(name, args)
	require.NoError(b.t, err)
	require.Nil(b.t, out.Failure)
	return out.Text
}

// Failure calls a tool and returns its failure. It fails the test if the call succeeds.
func (b Bound) Failure(name, args string) *harness.Failure {
	b.t.Helper()
	out, err := b.Call(name, args)
	if failure, ok := errors.AsType[*harness.Failure](err); ok {
		return failure
	}
	require.NoError(b.t, err)
	require.NotNil(b.t, out.Failure, "the call succeeded: %s", out.Text)
	return out.Failure
}

// Load loads every source, and returns their combined entries and errors.
func (b Bound) Load(query string) (entries []harness.Entry, err error) {
	for _, source := range b.Sources {
		loaded, failed := source.Load(b.t.Context(), query)
		if failed == nil {
			entries = append(entries, loaded...)
		}
		err = errors.Join(err, failed)
	}
	return entries, err
}

// Entries loads every source and returns the entries. It fails the test if a source
// fails.
func (b Bound) Entries() []harness.Entry {
	b.t.Helper()
	entries, err := b.Load("")
	require.NoError(b.t, err)
	return entries
}

type documents struct {
	mu     sync.Mutex
	spaces map[string]map[string]string
}

func (d *documents) Get(_ context.Context, space, name string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	text, ok := d.spaces[space][name]
	if !ok {
		return "", fs.ErrNotExist
	}
	return text, nil
}

func (d *documents) Put(_ context.Context, space, name, text string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.spaces[space] == nil {
		d.spaces[space] = map[string]string{}
	}
	d.spaces[space][name] = text
	return nil
}

func (d *documents) Delete(_ context.Context, space, name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.spaces[space], name)
	return nil
}

func (d *documents) List(_ context.Context, space string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Sorted(maps.Keys(d.spaces[space])), nil
}
