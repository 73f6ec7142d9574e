package skills

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
)

func described(description string) string {
	return "---\ndescription: " + description + "\n---\nDo it.\n"
}

func TestSkillsComeFromTheWorkspaceItsRepositoryAndTheUsersHome(t *testing.T) {
	top := abilitytest.Folder(t, map[string]string{
		".git/HEAD": "", ".claude/skills/both/SKILL.md": described("far"), ".claude/skills/top/SKILL.md": described("top"),
		"web/.agents/skills/both/SKILL.md": described("near"), "tools/linked/SKILL.md": described("linked"), "tools/linked/run.sh": "",
	})
	require.NoError(t, os.Symlink(top+"/tools/linked", top+"/web/.agents/skills/linked"))
	home := abilitytest.Folder(t, map[string]string{".claude/skills/own/SKILL.md": described("own")})
	t.Setenv("HOME", home)
	env := abilitytest.Env()
	env.Workspace = filepath.Join(top, "web")
	const project = "- both: near\n- linked: linked\n- top: top"
	assert.Equal(t, project, abilitytest.Bind(t, Skills{}, env).Entries()[0].Text, "the worker's home is not the user's")

	env.Environ = []string{"HOME=" + home}
	bound := abilitytest.Bind(t, Skills{}, env)
	assert.Equal(t, project+"\n- own: own", bound.Entries()[0].Text)
	assert.Contains(t, bound.Text("read_skill", `{"name": "linked"}`), "/web/.agents/skills/linked. Its files: run.sh")
}

func TestADescriptionMayHoldAColon(t *testing.T) {
	for written, want := range map[string]string{
		"Tidies. Use for: it's time": "Tidies. Use for: it's time",
		"Use for:\n  releases":       "Use for: releases",
		`"Quoted: text"`:             "Quoted: text",
		">\n  Folded: text":          "Folded: text",
	} {
		env := abilitytest.Env()
		env.Workspace = abilitytest.Folder(t, map[string]string{".claude/skills/s/SKILL.md": described(written)})
		assert.Equal(t, "- s: "+want, abilitytest.Bind(t, Skills{}, env).Entries()[0].Text)
	}
}
