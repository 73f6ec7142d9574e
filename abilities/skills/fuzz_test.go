package skills

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzASkillKeepsItsDescriptionAndInstructions(f *testing.F) {
	f.Add("Use when: a PDF's form is empty", "# Steps\n---\nname: other\n---\n")
	f.Add("Use for these:", "")
	f.Add("Reads https://example.com, and more", "a: b: c")
	// A sentence starts with two words, and has no character that starts a comment.
	sentence := regexp.MustCompile(`^[A-Za-z]+ [ -"$-~]*[!-"$-~]$`)
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, description, instructions string) {
		text := "---\nname: pdf\ndescription: " + description + "\n---\n" + instructions
		require.NoError(t, os.WriteFile(filepath.Join(dir, "SKILL.md"), []byte(text), 0o600))
		loaded, err := load(folder{root: dir, path: "."})
		if !sentence.MatchString(description) || strings.ContainsAny(instructions, "\x00\r\uFFFD") {
			assert.True(t, err != nil || skillName().MatchString(loaded.name) && strings.TrimSpace(loaded.description) != "")
			return
		}
		require.NoError(t, err)
		assert.Equal(t, []string{"pdf", description, strings.TrimSpace(instructions)}, []string{loaded.name, loaded.description, loaded.instructions})
	})
}
