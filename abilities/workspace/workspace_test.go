package workspace

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

var everything = Workspace{Access: Write, Shell: true}

// bench is a bound ability on folders of its own.
type bench struct {
	t       testing.TB
	env     harness.Env
	binding harness.Binding
}

func newBench(t testing.TB, changes ...func(*Workspace, *harness.Env)) *bench {
	t.Helper()
	b, ability := &bench{t: t, env: harness.Env{Workspace: t.TempDir(), StateDir: t.TempDir()}}, everything
	for _, change := range changes {
		change(&ability, &b.env)
	}
	var err error
	b.binding, err = ability.Bind(t.Context(), &b.env)
	require.NoError(t, err)
	return b
}

func (b *bench) path(name string) string { return filepath.Join(b.env.Workspace, name) }

func (b *bench) put(name, content string) { b.t.Helper(); put(b.t, b.path(name), content) }

func (b *bench) get(name string) string { b.t.Helper(); return get(b.t, b.path(name)) }

func (b *bench) link(name, target string) {
	b.t.Helper()
	require.NoError(b.t, os.MkdirAll(filepath.Dir(b.path(name)), 0o755))
	require.NoError(b.t, os.Symlink(target, b.path(name)))
}

func put(t testing.TB, path, content string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
}

func get(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// pending is a call that has been inspected.
type pending struct {
	harness.Tool
	harness.Intent
	key      string
	args     json.RawMessage
	progress io.Writer
}

func (b *bench) inspect(args any) (*pending, error) {
	b.t.Helper()
	name := map[string]string{
		"workspace.readArgs": "read_file", "workspace.listArgs": "list_files", "workspace.searchArgs": "search",
		"workspace.editArgs": "edit_file", "workspace.writeArgs": "write_file", "workspace.shellArgs": "shell",
		"workspace.readProcessArgs": "read_process", "workspace.stopProcessArgs": "stop_process",
	}[fmt.Sprintf("%T", args)]
	p := &pending{key: hash(rand.Text())[:32]}
	for _, tool := range b.binding.Tools {
		if tool.Name == name {
			p.Tool = tool
		}
	}
	var err error
	p.args, err = json.Marshal(args)
	require.NoError(b.t, err)
	p.Intent, err = p.Inspect(b.t.Context(), p.args)
	return p, err
}

func (b *bench) prepare(args any) *pending {
	b.t.Helper()
	p, err := b.inspect(args)
	require.NoError(b.t, err)
	return p
}

func (p *pending) context(ctx context.Context) context.Context {
	return harness.WithCall(ctx, harness.Call{Key: p.key, Note: p.Note, Progress: p.progress})
}

func (p *pending) run(ctx context.Context) (harness.Output, error) {
	return p.Run(p.context(ctx), p.args)
}

func (p *pending) reconcile(ctx context.Context) (harness.Output, error) {
	return p.Reconcile(p.context(ctx), p.args)
}

func (b *bench) call(args any) harness.Output {
	b.t.Helper()
	out, err := b.prepare(args).run(b.t.Context())
	require.NoError(b.t, err)
	return out
}

// ok returns the text of a call that must succeed.
func (b *bench) ok(args any) string {
	b.t.Helper()
	out := b.call(args)
	require.Nil(b.t, out.Failure, out.Text)
	return out.Text
}

// refused returns the failure of a call that must be refused with kind.
func (b *bench) refused(kind string, args any) harness.Failure {
	b.t.Helper()
	p, err := b.inspect(args)
	if err == nil {
		_, err = p.run(b.t.Context())
	}
	var failure *harness.Failure
	require.ErrorAs(b.t, err, &failure, "%+v", args)
	require.Equal(b.t, kind, failure.Kind, failure.Message)
	require.NotEmpty(b.t, failure.Recovery)
	return *failure
}

func replacing(path, from, to string) editArgs {
	return editArgs{Path: path, OldText: from, NewText: &to}
}

func sh(command string) shellArgs { return shellArgs{Command: command} }

func TestBindGivesTheDescribedToolsWithoutTouchingTheWorkspace(t *testing.T) {
	for options, requirements := range map[string][]string{
		`{}`:                                 {"workspace:read"},
		`{"access": "write"}`:                {"workspace:read", "workspace:write"},
		`{"access": "write", "shell": true}`: {"workspace:read", "workspace:write", "process"},
	} {
		var ability Workspace
		require.NoError(t, json.Unmarshal([]byte(options), &ability))
		described, err := ability.Describe()
		require.NoError(t, err)
		require.Equal(t, "workspace", described.ID)
		require.Equal(t, requirements, described.Requirements)

		absent := filepath.Join(t.TempDir(), "elsewhere")
		binding, err := ability.Bind(t.Context(), &harness.Env{Workspace: absent, StateDir: t.TempDir()})
		require.NoError(t, err)
		require.NoDirExists(t, absent)
		var names []string
		for _, tool := range binding.Tools {
			_, err := tool.Describe()
			require.NoError(t, err)
			names = append(names, tool.Name)
		}
		require.Equal(t, described.Tools, names)
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	dir := t.TempDir()
	good := harness.Env{Workspace: dir, StateDir: t.TempDir()}
	for message, c := range map[string]struct {
		ability Workspace
		env     harness.Env
	}{
		"use read or write":        {Workspace{Access: "rw"}, good},
		"never get OPENAI_API_KEY": {Workspace{Env: []string{"OPENAI_API_KEY"}}, good},
		"empty path":               {Workspace{Hidden: []string{""}}, good},
		"--workspace":              {everything, harness.Env{StateDir: dir}},
		"set BELAY_HOME":           {everything, harness.Env{Workspace: dir}},
		"is BELAY_HOME":            {everything, harness.Env{Workspace: dir, StateDir: dir}},
		"unknown sandbox level":    {everything, harness.Env{Workspace: dir, StateDir: good.StateDir, Sandbox: "on"}},
	} {
		_, err := c.ability.Bind(t.Context(), &c.env)
		require.ErrorContains(t, err, message)
	}
}

func TestCommandsSeeWhatTheFileToolsWrite(t *testing.T) {
	b := newBench(t)
	b.ok(writeArgs{"src/a.txt", "one\n"})
	b.ok(replacing("src/a.txt", "one", "two"))
	require.Equal(t, "two\n", b.ok(sh("cp src/a.txt b.txt && cat b.txt")))
	require.Equal(t, "1\ttwo\n", b.ok(readArgs{Path: "b.txt"}))
}
