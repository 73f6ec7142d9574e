package skills_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/skills"
	"github.com/belay/belay/harness"
)

const release = "---\nname: release\ndescription: >\n  Cut a\n  release.\nlicense: MIT\n---\n\nTag it.\n"

func inWorkspace(t *testing.T, files map[string]string) (abilitytest.Bound, string) {
	dir := abilitytest.Folder(t, files)
	return abilitytest.Bind(t, skills.Skills{}, &harness.Env{Workspace: dir}), dir
}

func TestASkillReadsTheSameHoweverItWasSaved(t *testing.T) {
	for name, file := range map[string][2]string{
		"clean":        {"SKILL.md", release},
		"BOM and CRLF": {"SKILL.md", "\uFEFF" + strings.ReplaceAll(release, "\n", "\r\n")},
		"blank space":  {"SKILL.md", "\n" + strings.ReplaceAll(release, "---", "--- ")},
		"lower case":   {"skill.md", release},
		"no name":      {"SKILL.md", strings.Replace(release, "name: release\n", "", 1)},
	} {
		t.Run(name, func(t *testing.T) {
			bound, _ := inWorkspace(t, map[string]string{".agents/skills/release/" + file[0]: file[1], ".agents/skills/README.md": ""})
			require.Equal(t, "- release: Cut a release.", bound.Entries()[0].Text)
			require.Equal(t, "Tag it.\n[bytes 0 to 7 of 7; this is the end]", bound.Text("read_skill", `{"name":"release"}`))
		})
	}
}

func TestABrokenSkillIsReportedAndHidesNoOther(t *testing.T) {
	bound, _ := inWorkspace(t, map[string]string{
		".agents/skills/a/SKILL.md":       "No header.",
		".agents/skills/b/SKILL.md":       "---\nname: b\ndescription: [a, list]\n---\n",
		".agents/skills/c/SKILL.md":       "---\nname: c\n---\n",
		".agents/skills/d/notes.md":       "Not a skill.",
		".claude/skills/release/SKILL.md": release,
	})
	entries, err := bound.Load("")
	require.Equal(t, "- release: Cut a release.", entries[0].Text)
	require.Len(t, strings.Split(err.Error(), "\n"), 3)
	require.ErrorContains(t, err, "skills/a: SKILL.md must start with")
	require.ErrorContains(t, err, "skills/b: SKILL.md:3: description")
	require.ErrorContains(t, err, "say here when the skill is of use")
	require.Equal(t, "The skills are: release.", bound.Failure("read_skill", `{"name":"a"}`).Recovery)
}

func TestReferencesArePagedAndConfinedToTheSkill(t *testing.T) {
	const skill = ".agents/skills/release/"
	bound, dir := inWorkspace(t, map[string]string{
		skill + "SKILL.md": release, skill + "docs/long.md": strings.Repeat("a", 9000) + "end", skill + ".env": "KEY=1", "private": "private",
	})
	require.Contains(t, bound.Text("read_skill", `{"name":"release"}`), "skills/release. Its files: docs/long.md\n")
	require.Contains(t, bound.Text("read_skill", `{"name":"release","file":"./docs/long.md"}`), "continue with offset 8064")
	require.Equal(t, "end\n[bytes 9000 to 9003 of 9003; this is the end]", bound.Text("read_skill", `{"name":"release","file":"docs/long.md","offset":9000}`))

	require.NoError(t, os.Symlink("../../../private", filepath.Join(dir, skill, "link")))
	for _, file := range []string{"../../../private", filepath.Join(dir, "private"), "link", ".env", "docs", "absent"} {
		require.Equal(t, "unreadable", bound.Failure("read_skill", fmt.Sprintf(`{"name":"release","file":%q}`, file)).Kind, file)
	}
}

func TestASkillsFolderCannotLeaveTheWorkspace(t *testing.T) {
	bound, dir := inWorkspace(t, map[string]string{".agents/skills/README.md": ""})
	outside := abilitytest.Folder(t, map[string]string{"SKILL.md": release})
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, ".agents", "skills", "release")))
	entries, err := bound.Load("")
	require.Empty(t, entries)
	require.ErrorContains(t, err, "escapes")
}

func TestTheHostsSkillsWinAndItsFoldersMustExist(t *testing.T) {
	env := &harness.Env{
		Root:      abilitytest.Folder(t, map[string]string{"skills/release/SKILL.md": release}),
		Workspace: abilitytest.Folder(t, map[string]string{"own/release/SKILL.md": "---\ndescription: Another.\n---"}),
	}
	entries, err := abilitytest.Bind(t, skills.Skills{Dirs: []string{"skills", "typo"}, WorkspaceDirs: []string{"own"}}, env).Load("")
	require.Equal(t, "- release: Cut a release.", entries[0].Text)
	require.ErrorContains(t, err, "typo: no such file")
}

func TestTheListIsBounded(t *testing.T) {
	files := map[string]string{}
	for i := range 101 {
		files[fmt.Sprintf(".agents/skills/s%03d/SKILL.md", i)] = "---\ndescription: " + strings.Repeat("a", 1000) + "\n---"
	}
	bound, _ := inWorkspace(t, files)
	entries, err := bound.Load("")
	require.Len(t, strings.Split(entries[0].Text, "\n"), 100)
	require.Less(t, len(entries[0].Text), 20<<10)
	require.ErrorContains(t, err, "s100 on are left out")
}
