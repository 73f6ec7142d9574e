package sources_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/sources"
	"github.com/belay/belay/harness"
)

func TestTextIsSuppliedWithItsOrigin(t *testing.T) {
	bound := abilitytest.Bind(t, sources.Text{ID: "policy", Text: "No refunds."}, abilitytest.Env())
	require.Equal(t, []harness.Entry{{Origin: "policy", Text: "No refunds."}}, bound.Entries())
}

func TestBadOptionsNameTheirField(t *testing.T) {
	for message, ability := range map[string]harness.Ability{
		"text: it is empty":           sources.Text{Text: " "},
		"text: it is 65537 bytes":     sources.Text{Text: strings.Repeat("a", 65537)},
		"paths: list 1 to 32":         sources.Files{},
		`paths: "../a" is not within`: sources.Files{Paths: []string{"../a"}},
		`paths: "a" is listed twice`:  sources.Files{Paths: []string{"a", "a"}},
		"max_bytes: -1":               sources.Files{Paths: []string{"a"}, MaxBytes: -1},
		`names: "a/b"`:                sources.ContextFiles{Names: []string{"a/b"}},
	} {
		_, err := ability.Describe()
		require.ErrorContains(t, err, message)
	}
}

func TestAnUnusableFileIsReportedAndTheRestAreSupplied(t *testing.T) {
	dir := abilitytest.Folder(t, map[string]string{
		"docs/good.md": "\uFEFFa\r\nb", "docs/big.md": strings.Repeat("a", 11), "docs/latin.md": "caf\xe9",
		"docs/sub/a": "", "outside.md": "private",
	})
	require.NoError(t, os.Symlink("../outside.md", filepath.Join(dir, "docs", "link.md")))
	files := sources.Files{Root: "docs", MaxBytes: 10, Paths: []string{"big.md", "latin.md", "link.md", "gone.md", "sub", "good.md"}}

	entries, err := abilitytest.Bind(t, files, &harness.Env{Root: dir}).Load("")
	require.Equal(t, []harness.Entry{{Origin: "good.md", Text: "a\nb"}}, entries)
	for _, message := range []string{"big.md is over the limit of 10", "latin.md is not UTF-8", "link.md: path escapes", "gone.md: no such file", "sub is not a regular file"} {
		require.ErrorContains(t, err, message)
	}
}

func TestFilesDefaultToTheWorkingDirectory(t *testing.T) {
	t.Chdir(abilitytest.Folder(t, map[string]string{"a.md": "here"}))
	require.Equal(t, "here", abilitytest.Bind(t, sources.Files{Paths: []string{"a.md"}}, &harness.Env{}).Entries()[0].Text)
}

func contextFiles(t *testing.T, workspace ...string) abilitytest.Bound {
	return abilitytest.Bind(t, sources.ContextFiles{}, &harness.Env{Workspace: filepath.Join(workspace...)})
}

func TestContextFilesStopAtTheRepositoryRoot(t *testing.T) {
	dir := abilitytest.Folder(t, map[string]string{
		"AGENTS.md": "outside", "repo/.git/HEAD": "", "repo/AGENTS.md": "top", "repo/a/b/agents.md": "near", "plain/AGENTS.md": "own",
	})
	require.Equal(t, []harness.Entry{{Origin: "../../AGENTS.md", Text: "top"}, {Origin: "agents.md", Text: "near"}},
		contextFiles(t, dir, "repo", "a", "b").Entries())
	require.Equal(t, []harness.Entry{{Origin: "AGENTS.md", Text: "own"}}, contextFiles(t, dir, "plain").Entries())
	require.Empty(t, contextFiles(t).Entries())
	require.Len(t, contextFiles(t, dir, "on-another-worker").Sources, 2)
}

func TestTheNearestContextFileIsCutLast(t *testing.T) {
	near := strings.Repeat("n", 32<<10-3)
	entries := contextFiles(t, abilitytest.Folder(t, map[string]string{".git/HEAD": "", "AGENTS.md": "abcdefgh", "a/AGENTS.md": near}), "a").Entries()
	require.Equal(t, "abc\n[the last 5 bytes of this file are left out]", entries[0].Text)
	require.Equal(t, near, entries[1].Text)
}

func TestAContextFileMayLinkOnlyToItsLikeInTheRepository(t *testing.T) {
	for target, message := range map[string]string{"NOTES.md": "", ".env": "another type of file", "../private.md": "escapes"} {
		dir := abilitytest.Folder(t, map[string]string{"repo/NOTES.md": "notes", "repo/.env": "KEY=1", "private.md": "private"})
		require.NoError(t, os.Symlink(target, filepath.Join(dir, "repo", "AGENTS.md")))
		entries, err := contextFiles(t, dir, "repo").Load("")
		if message == "" {
			require.Equal(t, []harness.Entry{{Origin: "AGENTS.md", Text: "notes"}}, entries)
		} else {
			require.ErrorContains(t, err, message)
		}
	}
}
