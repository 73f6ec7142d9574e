package binding_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/model"
)

type ability struct {
	harness.Binding
	requires []string
}

func (a ability) Describe() (harness.Description, error) {
	return harness.Description{ID: "ability", Requirements: a.requires}, nil
}

func (a ability) Bind(context.Context, *harness.Env) (harness.Binding, error) { return a.Binding, nil }

func bind(bindings ...harness.Binding) (*binding.Set, error) {
	def := harness.Definition{Instructions: "Be careful."}
	for _, binding := range bindings {
		def.Abilities = append(def.Abilities, ability{Binding: binding})
	}
	return binding.Bind(context.Background(), def, &harness.Env{}, harness.Grants{})
}

func bound(t *testing.T, binding harness.Binding) *binding.Set {
	t.Helper()
	a, err := bind(binding)
	require.NoError(t, err)
	return a
}

var read = harness.NewTool("read", "Read.", harness.ReadOnly, func(context.Context, struct{}) (string, error) { return "", nil })

func TestARuleForAMisspeltToolGivesAWarning(t *testing.T) {
	def := harness.Definition{Abilities: []harness.Ability{read}, Policies: []approvals.Policy{approvals.Rules{
		{Tool: "raed", Action: approvals.Deny}, {Tool: "Read", Action: approvals.Ask},
		{Tool: "read", Action: approvals.Deny}, {Tool: "rea*", Action: approvals.Deny}, {Action: approvals.Ask},
		{Tool: "reed", Action: approvals.Allow}, {Tool: "a_subagents_tool", Action: approvals.Deny},
	}}}
	set, err := binding.Bind(t.Context(), def, &harness.Env{}, harness.Grants{})
	require.NoError(t, err)
	assert.Equal(t, []string{
		`the policy has a rule to deny "raed", which is not a tool of this harness: did you mean "read"?`,
		`the policy has a rule to ask "Read", which is not a tool of this harness: did you mean "read"?`,
	}, set.Warnings)
}

func TestADuplicateNameFailsAndClosesAllThatWasBound(t *testing.T) {
	for kind, binding := range map[string]harness.Binding{
		"tool": {Tools: []harness.Tool{read}}, "source": {Sources: []harness.Source{{ID: "read"}}},
		"fragment": {Fragments: []harness.Fragment{{ID: "read"}}}, "middleware": {Middleware: []harness.Middleware{{ID: "read"}}},
	} {
		var closed []int
		first, second := binding, binding
		first.Close = func() error { closed = append(closed, 1); return nil }
		second.Close = func() error { closed = append(closed, 2); panic("oops") }
		_, err := bind(first, second)
		assert.ErrorContains(t, err, "already a "+kind+` named "read"`)
		assert.Equal(t, []int{2, 1}, closed)
	}
}

func TestNothingIsBoundUntilEveryRequirementIsGranted(t *testing.T) {
	first := ability{Binding: harness.Binding{Close: func() error { t.Error("it was bound"); return nil }}}
	def := harness.Definition{Abilities: []harness.Ability{first, ability{requires: []string{"network"}}}}
	_, err := binding.Bind(t.Context(), def, &harness.Env{}, harness.Grants{Requirements: []string{"workspace:*"}})
	assert.ErrorContains(t, err, `requires "network"`)
}

func TestMiddlewareIsOrderedStablyByItsConstraints(t *testing.T) {
	for want, all := range map[string][]harness.Middleware{
		"abc":            {{ID: "a"}, {ID: "b"}, {ID: "c"}},
		"bca":            {{ID: "a", After: []string{"c"}}, {ID: "b"}, {ID: "c"}},
		"acb":            {{ID: "a"}, {ID: "b"}, {ID: "c", Before: []string{"b"}}},
		"form a cycle":   {{ID: "a", After: []string{"b"}, Before: []string{"b"}}, {ID: "b"}},
		"does not exist": {{ID: "a", Before: []string{"z"}}},
	} {
		for i, m := range all {
			all[i].Output = func(_ context.Context, _, text string) (string, error) { return text + m.ID, nil }
		}
		a, err := bind(harness.Binding{Middleware: all})
		if len(want) > len(all) {
			assert.ErrorContains(t, err, want)
			continue
		}
		require.NoError(t, err)
		got, err := a.Filter(t.Context(), "read", "")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
}

func request() model.Request {
	return model.Request{Instructions: "Be careful.", MaxOutputTokens: 10, Tools: []model.ToolSpec{{Name: "read"}}, Messages: []model.Message{
		model.NewMessage(model.User, "Go."),
		{Role: model.Assistant, Calls: []model.ToolCall{{ID: "c1", Name: "read", Arguments: []byte(`{}`)}}},
		{Role: model.Tool, CallID: "c1"},
	}}
}

func TestMiddlewareChangesOnlyWhatItMay(t *testing.T) {
	for fault, change := range map[string]func(*model.Request){
		"dropped the host's instructions": func(r *model.Request) { r.Instructions = "Be bold." },
		"added the tool":                  func(r *model.Request) { r.Tools[0].Name = "write" },
		"has no result":                   func(r *model.Request) { r.Messages = r.Messages[:2] },
		"comes between":                   func(r *model.Request) { r.Messages[2].Role = model.User },
		"left no message":                 func(r *model.Request) { r.Messages = nil },
		"": func(r *model.Request) {
			r.Instructions, r.MaxOutputTokens = r.Instructions+" And kind.", 1000
			r.Messages[0].Parts[0].Text, r.Messages[1].Calls[0].Arguments[0] = "Stop.", ' '
		},
	} {
		a := bound(t, harness.Binding{Middleware: []harness.Middleware{{
			ID: "hook", Request: func(_ context.Context, req *model.Request) error { change(req); return nil },
		}}})
		original := request()
		got, err := a.Rewrite(t.Context(), original)
		assert.Equal(t, request(), original)
		if fault != "" {
			assert.ErrorContains(t, err, fault)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, "Be careful. And kind.", got.Instructions)
		assert.Equal(t, 10, got.MaxOutputTokens)
	}
}

func source(id string, entries, size int) harness.Source {
	return harness.Source{ID: id, Load: func(context.Context, string) (all []harness.Entry, err error) {
		for i := range entries {
			all = append(all, harness.Entry{Origin: fmt.Sprint(id, i), Text: strings.Repeat("x", size)})
		}
		return all, nil
	}}
}

func TestSourcesShareTheirLimitsAndTaskStateComesFirst(t *testing.T) {
	free := func(model.Request) int { return 0 }
	for limit, c := range map[string]struct {
		size, admitted int
		estimate       func(model.Request) int
	}{"entries": {1, 31, free}, "bytes": {20_000, 2, free}, "tokens": {20_000, 1, model.EstimateTokens}} {
		plan := source("plan", 1, c.size)
		plan.TaskState = true
		loaded := bound(t, harness.Binding{Sources: []harness.Source{source("a", 20, c.size), source("b", 20, c.size), plan}}).Load(t.Context(), "", c.estimate)
		assert.Len(t, loaded.TaskState, 1, limit)
		assert.Len(t, loaded.Sources, c.admitted, limit)
		assert.Contains(t, loaded.Warnings[0], fmt.Sprint(40-c.admitted, " entries"), limit)
	}
}

func TestASourceThatFailsOrHangsIsLeftOutWithAWarning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failing := func(id string, f func() error) harness.Source {
			return harness.Source{ID: id, Load: func(context.Context, string) ([]harness.Entry, error) { return nil, f() }}
		}
		a := bound(t, harness.Binding{Sources: []harness.Source{
			failing("hangs", func() error { <-t.Context().Done(); return nil }),
			failing("fails", func() error { return errors.New("offline") }),
			failing("panics", func() error { panic("oops") }),
			source("good", 1, 1),
		}})
		start := time.Now()
		loaded := a.Load(t.Context(), "", model.EstimateTokens)
		assert.Equal(t, 5*time.Second, time.Since(start))
		assert.Len(t, loaded.Sources, 1)
		assert.Regexp(t, `"hangs".*within 5s.*offline.*oops`, strings.Join(loaded.Warnings, " "))
	})
}

func TestReloadKeepsTheOtherSourcesAsTheyWere(t *testing.T) {
	plan := source("plan", 1, 1)
	plan.TaskState = true
	kept := []harness.Entry{{Origin: "old", Text: "old"}}
	loaded := bound(t, harness.Binding{Sources: []harness.Source{source("wiki", 1, 1), plan}}).Reload(t.Context(), "", model.EstimateTokens, kept)
	assert.Equal(t, kept, loaded.Sources)
	assert.Len(t, loaded.TaskState, 1)
}

func TestASourceIsToldItsShareAndAlwaysGetsIt(t *testing.T) {
	var told harness.Loading
	modest := harness.Source{ID: "modest", Load: func(ctx context.Context, query string) ([]harness.Entry, error) {
		told = harness.LoadingFrom(ctx)
		return source("modest", told.Entries, 10).Load(ctx, query)
	}}
	who := harness.Identity{Tenant: "acme", User: "ada", Session: "s"}
	def := harness.Definition{Abilities: []harness.Ability{sourcesAbility{source("greedy", 32, 10), modest}}}
	set, err := binding.Bind(t.Context(), def, &harness.Env{Identity: who}, harness.Grants{})
	require.NoError(t, err)

	loaded := set.Load(t.Context(), "", model.EstimateTokens)
	require.Equal(t, harness.Loading{Identity: who, Entries: 16, Bytes: 32_768, Tokens: 8000}, told)
	require.Len(t, loaded.Sources, 32)
	require.Contains(t, loaded.Sources[16].Origin, "modest")
}

type sourcesAbility []harness.Source

func (sourcesAbility) Describe() (harness.Description, error) {
	return harness.Description{ID: "sources"}, nil
}

func (s sourcesAbility) Bind(context.Context, *harness.Env) (harness.Binding, error) {
	return harness.Binding{Sources: s}, nil
}
