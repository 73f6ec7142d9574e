package agent_test

import (
	"context"
	"fmt"
	"io/fs"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/agent"
	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/harness"
)

type artifacts map[string]string

func (a artifacts) Read(_ context.Context, id string) ([]byte, error) {
	text, ok := a[id]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(text), nil
}

func reader(t *testing.T, text string) abilitytest.Bound {
	return abilitytest.Bind(t, agent.ReadOutput{}, &harness.Env{Artifacts: artifacts{"a": text}})
}

func TestPagesAddUpToTheWholeOutput(t *testing.T) {
	whole := "x" + strings.Repeat("é世🧗\n", 5000)
	bound := reader(t, whole)
	var read string
	for len(read) < len(whole) {
		page := bound.Text("read_output", fmt.Sprintf(`{"id":"a","offset":%d}`, len(read)))
		require.LessOrEqual(t, len(page), 8192)
		require.True(t, utf8.ValidString(page))
		body, footer, _ := strings.Cut(page, "\n[bytes ")
		require.NotEmpty(t, body)
		next := fmt.Sprintf("continue with offset %d", len(read)+len(body))
		if read+body == whole {
			next = "this is the end"
		}
		require.Equal(t, fmt.Sprintf("%d to %d of %d; %s]", len(read), len(read)+len(body), len(whole), next), footer)
		read += body
	}
	require.Equal(t, whole, read)
}

func TestReadOutputPositions(t *testing.T) {
	bound := reader(t, "a世b FAIL c")
	require.Equal(t, "世b FAIL c\n[bytes 1 to 12 of 12; this is the end]", bound.Text("read_output", `{"id":"a","offset":3}`))
	require.Equal(t, "FAIL c\n[bytes 6 to 12 of 12; this is the end]", bound.Text("read_output", `{"id":"a","find":"FAIL"}`))
	require.Equal(t, "no_match", bound.Failure("read_output", `{"id":"a","offset":7,"find":"FAIL"}`).Kind)
	require.Equal(t, "invalid_arguments", bound.Failure("read_output", `{"id":"a","offset":13,"find":"c"}`).Kind)
	require.Equal(t, "invalid_arguments", bound.Failure("read_output", `{"id":"a","offset":-1}`).Kind)
	require.Equal(t, "not_found", bound.Failure("read_output", `{"id":"b"}`).Kind)
}

func TestPagesAdvanceThroughBytesThatAreNotText(t *testing.T) {
	page := reader(t, strings.Repeat("\x80", 9000)).Text("read_output", `{"id":"a"}`)
	require.Equal(t, "?\n[bytes 0 to 8064 of 9000; continue with offset 8064]", page)
}

const twoSteps = `{"steps":[{"step":"Read\nit","status":"completed"},{"step":"Fix it","status":"in_progress"}]}`

func TestPlanLastsForTheSessionAndASubagentHasItsOwn(t *testing.T) {
	env := abilitytest.Env()
	abilitytest.Bind(t, agent.Plan{}, env).Text("update_plan", twoSteps)

	later, child, other := *env, *env, *env
	later.RunID = "run-2"
	child.RunID, child.Depth = "run-1/child", 1
	other.Identity.Session = "second"
	require.Empty(t, abilitytest.Bind(t, agent.Plan{}, &other).Entries())
	subagent := abilitytest.Bind(t, agent.Plan{}, &child)
	require.Empty(t, subagent.Entries())
	subagent.Text("update_plan", `{"steps":[{"step":"Search","status":"pending"}]}`)

	bound := abilitytest.Bind(t, agent.Plan{}, &later)
	require.True(t, bound.Sources[0].TaskState)
	require.Equal(t, "[x] Read it\n[>] Fix it", bound.Entries()[0].Text)
	bound.Text("update_plan", `{"steps":[]}`)
	require.Empty(t, bound.Entries())
}

func TestARefusedPlanLeavesTheOldOne(t *testing.T) {
	bound := abilitytest.Bind(t, agent.Plan{}, abilitytest.Env())
	before := bound.Text("update_plan", twoSteps)
	const step = `{"step":"a","status":"pending"}`
	for message, steps := range map[string]string{
		`status "later"`: `{"step":"a","status":"later"}`,
		"is empty":       `{"step":" ","status":"pending"}`,
		"51 steps":       strings.Repeat(step+",", 50) + step,
		"limit is 8192":  `{"step":"` + strings.Repeat("a", 9000) + `","status":"pending"}`,
	} {
		require.ErrorContains(t, bound.Failure("update_plan", `{"steps":[`+steps+`]}`), message)
	}
	require.Equal(t, before, bound.Entries()[0].Text)
}

func TestRequestInputAsksAValidQuestion(t *testing.T) {
	bound := abilitytest.Bind(t, agent.RequestInput{}, abilitytest.Env())
	out, err := bound.Call("request_input", `{"question":"Which?","choices":["a","b"]}`)
	require.NoError(t, err)
	require.Equal(t, &harness.Question{Text: "Which?", Choices: []string{"a", "b"}}, out.Question)
	require.ErrorContains(t, bound.Failure("request_input", `{"question":" "}`), "empty")
}

func TestTaskTakesItsGrantsFromTheHostsKind(t *testing.T) {
	grants := harness.Grants{Tools: []string{"grep"}}
	bound := abilitytest.Bind(t, agent.Subagents{Kinds: map[string]agent.Kind{
		"explore": {Description: "Finds code.", Harness: "coder", Instructions: "Be brief.", Grants: grants},
	}}, abilitytest.Env())
	require.Contains(t, bound.Tool("task").Description, "- explore: Finds code.")
	out, err := bound.Call("task", `{"kind":"explore","prompt":"Find main."}`)
	require.NoError(t, err)
	require.Equal(t, &harness.Task{Prompt: "Find main.", Harness: "coder", Instructions: "Be brief.", Grants: grants}, out.Task)
	for _, args := range []string{`{"prompt":"a"}`, `{"kind":"other","prompt":"a"}`, `{"kind":"explore","prompt":""}`} {
		require.Equal(t, "invalid_arguments", bound.Failure("task", args).Kind)
	}

	out, err = abilitytest.Bind(t, agent.Subagents{}, abilitytest.Env()).Call("task", `{"prompt":"Go."}`)
	require.NoError(t, err)
	require.Equal(t, &harness.Task{Prompt: "Go."}, out.Task)

	_, err = agent.Subagents{Kinds: map[string]agent.Kind{"bare": {}}}.Describe()
	require.ErrorContains(t, err, `"bare" needs`)
}
