package belay_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay"
	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/belaytest"
	"github.com/belay/belay/budgets"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/model"
	"github.com/belay/belay/model/script"
)

// notSettings lists the fields of a request that belong to one run alone. Every
// other field must be stored, and kept by a run that goes on from that run.
var notSettings = []string{"Attempts", "Input", "Attachments", "ID", "Session", "Graph", "Environ"}

// everySetting returns a request in which every setting is set, except that only
// one of Harness and Definition can be, and only one of Workspace and Repository.
func everySetting(t *testing.T) belay.Request {
	req := belay.Request{
		Harness: "base", Model: "scripted/model", ContextWindow: 50_000, Effort: "high", Temperature: new(0.0), MaxOutputTokens: 900,
		Prices:    map[string]budgets.Price{"scripted/model": {Input: budgets.Dollar}},
		Workspace: t.TempDir(), Sandbox: harness.SandboxOff, AllowNetwork: true, Worktree: true, Writable: []string{t.TempDir()}, Env: []string{"MODE=test"},
		Approve: approvals.AllowNone, Reviewers: []string{"rita"}, Grants: harness.Grants{Tools: []string{"read_*"}},
		Budgets: budgets.Limits{ModelCalls: new(7)}, Ceiling: budgets.Limits{ToolCalls: new(8)}, AdmissionLimit: 3,
		Verify: "true", OutputSchema: []byte(`{"type":"object"}`), TaskQueue: "other",
		Timeout: time.Hour, ActiveTimeout: 2 * time.Hour, InputTimeout: 3 * time.Hour, ApprovalTimeout: 4 * time.Hour, MaxPause: time.Hour,
	}
	testenv.Repository(t, req.Workspace)
	for field, value := range reflect.ValueOf(req).Fields() {
		if !slices.Contains([]string{"Definition", "Repository", "Ref"}, field.Name) && !slices.Contains(notSettings, field.Name) {
			require.False(t, value.IsZero(), "set Request.%s here, or add it to notSettings", field.Name)
		}
	}
	return req
}

func TestEverySettingIsStoredAndKeptByLaterRuns(t *testing.T) {
	t.Parallel()
	named, sent := everySetting(t), everySetting(t)
	sent.Harness, sent.Definition = "", &harness.Definition{ID: "sent", Instructions: "Be brief.", Root: t.TempDir()}
	for _, want := range []belay.Request{named, sent} {
		env := belaytest.New(t, belay.WorkerOptions{AllowManifests: true}, belaytest.Script())
		req := want
		req.Input = "Work."
		first := env.Start(req)
		first.Result()
		continued, err := first.Continue(t.Context(), belay.Request{})
		require.NoError(t, err)
		fork, err := first.Fork(t.Context(), 1, belay.Request{})
		require.NoError(t, err)

		for name, run := range map[string]*belay.Run{"start": first.Run, "continue": continued, "fork": fork} {
			got, err := run.Settings(t.Context())
			require.NoError(t, err)
			assert.Equal(t, want, got, name)
		}
		assert.Equal(t, want, belay.Request{}.Or(req), "--continue lays its flags over the settings in this way")
	}
}

func TestEveryStoredSettingHasItsFieldInTheRequest(t *testing.T) {
	for stored := range reflect.TypeFor[store.Settings]().Fields() {
		field, _ := reflect.TypeFor[belay.Request]().FieldByName(stored.Name)
		assert.Equal(t, stored.Type, field.Type, stored.Name)
	}
}

func TestARequestOverridesItsDefaultsButCannotWidenTheirGrants(t *testing.T) {
	defaults := everySetting(t)
	got := belay.Request{
		Model: "other/model", Temperature: new(1.5),
		Grants: harness.Grants{Tools: []string{"shell", "read_file"}}, Budgets: budgets.Limits{Tokens: new(5000)},
	}.Or(defaults)

	want := defaults
	want.Model, want.ContextWindow, want.Temperature = "other/model", 0, new(1.5)
	want.Grants.Tools, want.Budgets.Tokens = []string{"read_file"}, new(5000)
	assert.Equal(t, want, got)
}

func TestABadSettingIsRefusedByName(t *testing.T) {
	for want, req := range map[string]belay.Request{
		`"extreme" is not an effort`:         {Effort: "extreme"},
		`the repository "../x" is not valid`: {Repository: "../x"},
		`the ref "--upload-pack=x" is not`:   {Repository: "site", Ref: "--upload-pack=x"},
		"cannot have a worktree":             {Repository: "site", Worktree: true},
		"temperature: 2.5 is out of":         {Temperature: new(2.5)},
		"temperature: -1 is out of":          {Temperature: new(-1.0)},
		"max_output_tokens: it cannot be":    {MaxOutputTokens: -1},
		"leaves no room for input":           {MaxOutputTokens: 4096, ContextWindow: 4096},
		"output schema: not a JSON":          {OutputSchema: []byte(`{"type": 3}`)},
		`"Object" is not a type`:             {OutputSchema: []byte(`{"type": "Object"}`)},
		`"int" is not a type`:                {OutputSchema: []byte(`{"properties": {"a": {"items": {"type": ["int", "null"]}}}}`)},
		"leads back to itself":               {OutputSchema: []byte(`{"$ref": "#"}`)},
	} {
		err := req.Validate()
		assert.ErrorIs(t, err, belay.ErrInvalid)
		assert.ErrorContains(t, err, want)
	}
}

// sampling is the part of a model request that effort, temperature and the output
// limit decide.
type sampling struct {
	model, effort string
	temperature   *float64
	maxOutput     int
}

func TestSamplingSettingsReachTheRightModels(t *testing.T) {
	t.Parallel()
	main := func(m harness.Model) map[string]harness.Model { return map[string]harness.Model{harness.MainRole: m} }
	kinds := map[string]agent.Kind{
		"same":  {Description: "Uses the parent's harness."},
		"quick": {Description: "Names no model.", Harness: "quick"},
		"own":   {Description: "Names its own model.", Harness: "own"},
	}
	options := belay.WorkerOptions{Harnesses: []harness.Definition{
		{ID: "lead", Abilities: []harness.Ability{agent.Subagents{Kinds: kinds}}, Models: main(harness.Model{Name: "scripted/a", Effort: "low", MaxOutputTokens: 700})},
		{ID: "quick", Models: main(harness.Model{Effort: "none"})},
		{ID: "own", Models: main(harness.Model{Name: "scripted/own", MaxOutputTokens: 300})},
		{ID: "failing", Models: main(harness.Model{Name: "down/a", Fallback: []harness.Model{{Name: "scripted/spare", Effort: "low"}}})},
	}, Providers: map[string]model.Provider{"down": script.New(script.Options{Script: &script.Script{
		Replies: []script.Reply{{Error: &script.Failure{Kind: model.Transient, Message: "overloaded"}}},
	}})}}
	tuned := belay.Request{Effort: " XHigh", Temperature: new(0.0), MaxOutputTokens: 900}

	for name, c := range map[string]struct {
		req      belay.Request
		subagent string
		want     sampling
	}{
		"the harness's survive another model": {req: belay.Request{Model: "scripted/b"}, want: sampling{"b", "low", nil, 700}},
		"the request's override them":         {req: tuned, want: sampling{"a", "xhigh", new(0.0), 900}},
		"a limit must fit the window":         {req: belay.Request{MaxOutputTokens: 500_000}, want: sampling{"a", "low", nil, 16_384}},
		"a fallback gets the request's":       {req: belay.Request{Harness: "failing"}.Or(tuned), want: sampling{"spare", "xhigh", new(0.0), 900}},
		"so does a subagent":                  {tuned, "same", sampling{"a", "xhigh", new(0.0), 900}},
		"unless its harness sets its own":     {tuned, "quick", sampling{"a", "none", new(0.0), 900}},
		"or names its own model":              {tuned, "own", sampling{"own", "", nil, 300}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			replies := belaytest.Script(belaytest.Say("Done."))
			if c.subagent != "" {
				replies = belaytest.Script(belaytest.Call("task", `{"kind": "`+c.subagent+`", "prompt": "Small job."}`), belaytest.Say("Done."))
				replies.Conversations = []script.Conversation{{When: "Small job.", Replies: []script.Reply{belaytest.Say("Done.")}}}
			}
			env := belaytest.New(t, options, replies)
			c.req.Input = "Work."
			require.Equal(t, harness.Completed, env.Start(c.req).Result().Status)

			requests := env.Requests()
			got := requests[len(requests)-1]
			if c.subagent != "" {
				got = requests[1]
			}
			assert.Equal(t, c.want, sampling{got.Model, got.Effort, got.Temperature, got.MaxOutputTokens})
		})
	}
}

func TestARequestThatChoosesWhereToWorkTakesNoRepositoryFromItsDefaults(t *testing.T) {
	defaults := belay.Request{Workspace: "/clone", Repository: "site", Ref: "next"}
	for want, req := range map[string]belay.Request{
		"site next": {}, "site old": {Ref: "old"}, "site older": {Repository: "site", Ref: "older"}, "app ": {Repository: "app"}, " ": {Workspace: "/own"},
	} {
		got := req.Or(defaults)
		assert.Equal(t, want, got.Repository+" "+got.Ref)
	}
}
