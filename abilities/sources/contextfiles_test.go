package sources

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/harness"
)

func TestInstructionsComeFromEachFolderAndTheUsersHome(t *testing.T) {
	env := abilitytest.Env()
	env.Workspace = abilitytest.Folder(t, map[string]string{
		"CLAUDE.md": "top", ".gitignore": "vendor/", "vendor/x/AGENTS.md": "somebody else's",
		"a/AGENTS.md": "outer", "a/CLAUDE.md": "second choice", "a/b/claude.md": "inner", "a/b/code.py": "",
	})
	env.Environ = []string{"HOME=" + abilitytest.Folder(t, map[string]string{".claude/CLAUDE.md": "the user's"})}
	bound := abilitytest.Bind(t, ContextFiles{}, env)
	entries := bound.Entries()
	require.Len(t, entries, 2)
	assert.Equal(t, []string{"top", "the user's"}, []string{entries[0].Text, entries[1].Text})

	both := []harness.Entry{{Origin: "a/AGENTS.md", Text: "outer"}, {Origin: "a/b/claude.md", Text: "inner"}}
	for path, want := range map[string][]harness.Entry{"a/b/code.py": both, "a/b": both, "a/new/file": both[:1], "file": nil, ".": nil, "vendor/x/y": nil} {
		entries, err := bound.Sources[0].LoadFor(t.Context(), path)
		require.NoError(t, err)
		assert.Equal(t, want, entries, path)
	}
}
