package memory_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/memory"
	"github.com/belay/belay/harness"
)

func twoSessions() (first, second *harness.Env) {
	first = abilitytest.Env()
	second = new(*first)
	second.Identity.Session = "second"
	return first, second
}

func TestVirtualFilesKeepToTheirScope(t *testing.T) {
	for scope, seenElsewhere := range map[string]string{"": "There are none.", "user": "a/draft.md"} {
		first, second := twoSessions()
		files := abilitytest.Bind(t, memory.Files{Scope: scope}, first)
		files.Text("write_virtual_file", `{"name":"a/draft.md","text":"hello"}`)
		require.Equal(t, "llo\n[bytes 2 to 5 of 5; this is the end]", files.Text("read_virtual_file", `{"name":"a/draft.md","offset":2}`))
		require.Equal(t, seenElsewhere, abilitytest.Bind(t, memory.Files{Scope: scope}, second).Text("list_virtual_files", `{}`))

		files.Text("delete_virtual_file", `{"name":"a/draft.md"}`)
		files.Text("delete_virtual_file", `{"name":"a/draft.md"}`)
		require.Equal(t, "not_found", files.Failure("read_virtual_file", `{"name":"a/draft.md"}`).Kind)
	}
	_, err := memory.Files{Scope: "tenant"}.Describe()
	require.ErrorContains(t, err, `scope: "tenant"`)
}

func TestNotesAreShownInLaterSessions(t *testing.T) {
	first, second := twoSessions()
	notes, later := abilitytest.Bind(t, memory.Notes{}, first), abilitytest.Bind(t, memory.Notes{}, second)
	require.Empty(t, later.Entries())
	notes.Text("save_note", `{"name":"units","text":"imperial"}`)
	notes.Text("save_note", `{"name":"units","text":"metric,\nalways"}`)
	notes.Text("save_note", `{"name":"editor","text":"vi"}`)
	require.Equal(t, "- editor: vi\n- units: metric, always", later.Entries()[0].Text)
	require.True(t, later.Sources[0].TaskState)
	notes.Text("delete_note", `{"name":"units"}`)
	require.Equal(t, "- editor: vi", later.Entries()[0].Text)
}

func TestWhatIsKeptIsBounded(t *testing.T) {
	for tool, limits := range map[string]struct {
		ability     harness.Ability
		count, size int
	}{"save_note": {memory.Notes{}, 32, 512}, "write_virtual_file": {memory.Files{}, 100, 256 << 10}} {
		bound := abilitytest.Bind(t, limits.ability, abilitytest.Env())
		args := func(name, size int) string {
			return fmt.Sprintf(`{"name":"%d","text":%q}`, name, strings.Repeat("a", size))
		}
		for name := range limits.count {
			bound.Text(tool, args(name, 1))
		}
		require.Equal(t, "full", bound.Failure(tool, args(limits.count, 1)).Kind)
		bound.Text(tool, args(0, limits.size))
		require.Equal(t, "too_large", bound.Failure(tool, args(0, limits.size+1)).Kind)
		require.Equal(t, "invalid_arguments", bound.Failure(tool, `{"name":"a\nb","text":"c"}`).Kind)
	}
}

type history func(query string, limit int) []harness.Passage

func (h history) Search(_ context.Context, query string, limit int) ([]harness.Passage, error) {
	return h(query, limit), nil
}

func TestSearchShowsTheTextAroundTheMatch(t *testing.T) {
	past := history(func(query string, limit int) []harness.Passage {
		require.Equal(t, 5, limit)
		if query != "c++" {
			return nil
		}
		text := strings.Repeat("é", 500) + "C++\n" + strings.Repeat("z", 1000)
		return []harness.Passage{{Session: "old", Time: time.Unix(0, 0), Role: "user", Text: text}}
	})
	bound := abilitytest.Bind(t, memory.Search{}, &harness.Env{History: past})
	require.Equal(t, `1970-01-01T00:00:00Z, session "old", user: …`+strings.Repeat("é", 75)+"C++ "+strings.Repeat("z", 446)+"…",
		bound.Text("search_sessions", `{"query":"c++"}`))
	require.Equal(t, "No message holds all of those words.", bound.Text("search_sessions", `{"query":"rust"}`))
	require.Equal(t, "invalid_arguments", bound.Failure("search_sessions", `{"query":" "}`).Kind)
	require.Equal(t, "invalid_arguments", bound.Failure("search_sessions", `{"query":"a","limit":21}`).Kind)
}

func TestASearchOfVirtualFilesGivesOffsetsToReadFrom(t *testing.T) {
	files := abilitytest.Bind(t, memory.Files{}, abilitytest.Env())
	files.Text("write_virtual_file", `{"name":"a","text":"one\nThe CAFÉ (old)\nthree"}`)
	files.Text("write_virtual_file", `{"name":"b","text":"`+strings.Repeat(`many\n`, 60)+`"}`)
	require.Equal(t, "a, offset 4: The CAFÉ (old)", files.Text("search_virtual_files", `{"text":"café (o"}`))
	require.Equal(t, "No line contains that text.", files.Text("search_virtual_files", `{"text":"t.r"}`))
	require.Equal(t, 50, strings.Count(files.Text("search_virtual_files", `{"text":"many"}`), "b, offset"))
}
