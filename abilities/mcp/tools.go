package mcp

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxInstructionBytes = 4 << 10
	maxDescriptionBytes = 4 << 10
	maxNameBytes        = 64
	maxPrefixBytes      = 32
	maxSeconds          = 24 * 60 * 60
)

// Tools is an ability that offers a server's tools to the model. It needs the
// requirement "mcp:ID", where ID is its ID. The tools form a [harness.Toolkit] with
// the server's instructions as its guide, and they are updated when the server
// changes them.
//
// Belay does not trust what a server says about its tools. It treats every call as
// an effect that must not be repeated, unless ReadOnly or Repeatable lists the tool.
// These lists, and Only, use the server's own names, without Prefix.
type Tools struct {
	// ID defaults to "mcp".
	ID string `json:"id,omitempty"`
	Server

	// Only lists the tools to offer. If it is empty, all of them are offered.
	Only []string `json:"only,omitempty"`
	// ReadOnly lists the tools that change nothing.
	ReadOnly []string `json:"read_only,omitempty"`
	// Repeatable lists the tools for which running a call twice has the same effect as
	// running it once. Every call sends its idempotency key in _meta, as
	// "belay/idempotencyKey".
	Repeatable []string `json:"repeatable,omitempty"`
	// Prefix is put before every tool's name, so that two servers can have tools with
	// the same name.
	Prefix string `json:"prefix,omitempty"`

	// ConnectSeconds bounds connecting and listing the tools. The default is 30.
	ConnectSeconds int `json:"connect_seconds,omitempty"`
	// CallSeconds bounds a call. The default is 300.
	CallSeconds int `json:"call_seconds,omitempty"`
}

// Describe implements [harness.Ability].
func (t Tools) Describe() (harness.Description, error) {
	switch {
	case len(t.Prefix) > maxPrefixBytes || unfitForName.MatchString(t.Prefix):
		return harness.Description{}, fmt.Errorf("prefix: %q is not up to %d letters, digits, underscores and dashes", t.Prefix, maxPrefixBytes)
	case t.ConnectSeconds < 0 || t.ConnectSeconds > maxSeconds:
		return harness.Description{}, fmt.Errorf("connect_seconds: %d is not between 1 and %d", t.ConnectSeconds, maxSeconds)
	case t.CallSeconds < 0 || t.CallSeconds > maxSeconds:
		return harness.Description{}, fmt.Errorf("call_seconds: %d is not between 1 and %d", t.CallSeconds, maxSeconds)
	}
	if err := t.validate(); err != nil {
		return harness.Description{}, err
	}
	description := harness.Description{ID: t.id(), Requirements: []string{"mcp:" + t.id()}}
	for _, name := range distinct(t.Only) {
		description.Tools = append(description.Tools, t.alias(name))
	}
	return description, nil
}

// Bind implements [harness.Ability]. It connects and lists the server's tools.
func (t Tools) Bind(ctx context.Context, env *harness.Env) (harness.Binding, error) {
	t.Server = t.inRun(env)
	lease := t.lease(env)
	var listed listing
	client, err := lease.client()
	if err == nil {
		listed, err = t.list(ctx, client)
	}
	if err != nil {
		if lease.close != nil {
			_ = lease.close()
		}
		return harness.Binding{}, fmt.Errorf("MCP server %q: %w", t.id(), t.redactError(err))
	}
	binding := t.binding(lease, listed)
	binding.Close, binding.Refresh = lease.close, t.refresher(lease, listed.version)
	return binding, nil
}

// refresher returns a [harness.Binding.Refresh] that lists the tools again when
// they may have changed.
func (t Tools) refresher(lease lease, seen listVersion) func(context.Context) (*harness.Binding, error) {
	return func(ctx context.Context) (*harness.Binding, error) {
		client, err := lease.client()
		if err != nil || client.listVersion() == seen {
			return nil, err
		}
		listed, err := t.list(ctx, client)
		// A server that fails is not asked again until its next change, so that
		// it cannot delay every step of the run.
		if err == nil || ctx.Err() == nil {
			seen = listed.version
		}
		if err != nil {
			return nil, t.redactError(err)
		}
		return new(t.binding(lease, listed)), nil
	}
}

// binding converts a listing into tools, with a warning for each that is unusable.
func (t Tools) binding(lease lease, listed listing) (binding harness.Binding) {
	redactor := t.redactor()
	toolkit := &harness.Toolkit{Name: "MCP server " + t.id(), Guide: t.guide(listed.instructions)}
	if listed.endless {
		binding.Warnings = append(binding.Warnings, fmt.Sprintf(
			"MCP server %q: the cursor of its list of tools never reaches a last page, so some tools may be missing", t.id()))
	}
	warn := func(name, problem string) {
		warning := redactor.Replace(fmt.Sprintf("MCP server %q: tool %q %s", t.id(), name, problem))
		binding.Warnings = append(binding.Warnings, clip.Line(warning, maxErrorBytes))
	}
	offered := map[string]bool{}
	for _, remote := range listed.tools {
		if len(t.Only) > 0 && !slices.Contains(t.Only, remote.Name) || slices.Contains(t.expanded.exclude, remote.Name) {
			continue
		}
		if offered[t.alias(remote.Name)] {
			warn(remote.Name, "is left out: another tool has its name")
			continue
		}
		schema, adapted, err := usableSchema(remote.InputSchema)
		if err != nil {
			warn(remote.Name, "is left out: its schema is unusable: "+err.Error())
			continue
		}
		if adapted {
			warn(remote.Name, "has a schema that was loosened to be usable; only the server checks the rest")
		}
		offered[t.alias(remote.Name)] = true
		description := clip.Middle(redactor.Replace(cmp.Or(remote.Description, remote.Title, remote.Name)), maxDescriptionBytes)
		tool := t.tool(lease, remote.Name, description, schema)
		tool.Toolkit = toolkit
		binding.Tools = append(binding.Tools, tool)
	}
	for _, name := range distinct(t.Only, t.ReadOnly, t.Repeatable) {
		if !lists(listed.tools, name) {
			warn(name, "is named in the definition, but the server has no such tool")
		}
	}
	return binding
}

// guide returns a server's instructions as the model should read them.
func (t Tools) guide(instructions string) string {
	guide := clip.Middle(t.redactor().Replace(strings.TrimSpace(instructions)), maxInstructionBytes)
	if guide != "" && t.Prefix != "" {
		guide += fmt.Sprintf("\n\nTo call a tool that is named above, put %q before its name.", t.Prefix)
	}
	return guide
}

func (t Tools) tool(lease lease, name, description string, schema json.RawMessage) harness.Tool {
	tool := harness.Tool{
		Name:        t.alias(name),
		Description: description,
		Schema:      schema,
		Repeatable:  slices.Contains(t.Repeatable, name),
		Timeout:     -1, // The call enforces CallSeconds itself.
		Run: func(ctx context.Context, args json.RawMessage) (harness.Output, error) {
			return t.call(ctx, lease, name, args)
		},
	}
	if slices.Contains(t.ReadOnly, name) {
		tool.Class, tool.Repeatable = harness.ReadOnly, true
	}
	return tool
}

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// alias returns the name under which the model sees a tool, in a form that every
// provider accepts. It does not depend on the server's other tools, so grants and
// stored calls keep their meaning when the list changes.
func (t Tools) alias(name string) string {
	plain := t.Prefix + unfitForName.ReplaceAllString(name, "_")
	if name != "" && plain == t.Prefix+name && len(plain) <= maxNameBytes {
		return plain
	}
	sum := sha256.Sum256([]byte(name))
	suffix := fmt.Sprintf("_%x", sum[:4])
	return clip.Head(plain, maxNameBytes-len(suffix)) + suffix
}

func (t Tools) id() string { return cmp.Or(t.ID, "mcp") }

func (t Tools) connectTimeout() time.Duration {
	return time.Duration(cmp.Or(t.ConnectSeconds, 30)) * time.Second
}

func (t Tools) callTimeout() time.Duration {
	return time.Duration(cmp.Or(t.CallSeconds, 300)) * time.Second
}

func distinct(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}
