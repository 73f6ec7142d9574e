package workspace

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

func TestNoPathLeavesTheWorkspace(t *testing.T) {
	b, sibling := newBench(t), t.TempDir()
	put(t, filepath.Join(sibling, "file"), "needle")
	up := "../" + filepath.Base(sibling)
	b.link("absolute", sibling)
	b.link("relative", up)
	for _, dir := range []string{sibling, up, "absolute", "relative", "x/../" + up, b.path("relative"), b.env.Workspace + "-twin", "~"} {
		b.refused("outside_workspace", readArgs{Path: dir + "/file"})
		b.refused("outside_workspace", listArgs{Path: dir})
		b.refused("outside_workspace", writeArgs{dir + "/new", "x"})
	}
	b.link("dangling", up+"/new")
	b.refused("outside_workspace", writeArgs{"dangling", "x"})
	require.NoFileExists(t, filepath.Join(sibling, "new"))
	require.Equal(t, "[no matches]", b.ok(searchArgs{Pattern: "needle"}))

	b.link("loop", "loop")
	b.refused("file_error", readArgs{Path: "loop"})
	b.refused("invalid_path", readArgs{Path: "a\x00b"})
}

func TestEverySpellingOfAPathHasOneCanonicalForm(t *testing.T) {
	target, alias := t.TempDir(), filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(target, alias))
	b := newBench(t, func(_ *Workspace, env *harness.Env) { env.Workspace = alias })
	b.put("src/deep/f", "0")
	b.link("file", "src/deep/f")
	b.link("docs/deep", "../src/deep")
	b.link("docs/absolute", b.path("src"))
	for _, name := range []string{"./src//deep/f", "file", "docs/deep/f", "docs/deep/../deep/f", "docs/absolute/deep/f", alias + "/file", target + "/file"} {
		require.Equal(t, []string{"src/deep/f"}, b.prepare(writeArgs{name, name}).Paths)
		b.ok(writeArgs{name, name})
		require.Equal(t, name, b.get("src/deep/f"))
	}
	link, err := os.Readlink(b.path("file"))
	require.NoError(t, err)
	require.Equal(t, "src/deep/f", link)
}

func TestAChangeGoesOnlyToTheFileThatWasInspected(t *testing.T) {
	b := newBench(t)
	b.put("other", "kept")
	call := b.prepare(writeArgs{"new", "x"})
	b.link("new", "other")
	_, err := call.run(t.Context())
	require.ErrorContains(t, err, "now leads to other")
	require.Equal(t, "kept", b.get("other"))
}

func TestGitHooksAndSettingsAreReadOnly(t *testing.T) {
	b := newBench(t)
	b.put(".git/config", "[core]\n")
	b.link("settings", ".git/config")
	b.link("meta", ".git")
	b.link("sub/.git/hooks", "../scripts")
	for _, name := range []string{
		".git/config", ".git/hooks/pre-commit", ".GIT/Hooks/x", "a/b/.git/config", ".git/modules/m/config", ".git/commondir",
		"worktree/.git", "settings", "meta/hooks/x", "sub/.git/hooks/x", "sub/scripts/x", b.path(".git/config"),
	} {
		b.refused("protected_path", writeArgs{name, "x"})
	}
	b.refused("protected_path", replacing("settings", "core", "alias"))
	require.Equal(t, "1\t[core]\n", b.ok(readArgs{Path: ".git/config"}))
	for _, name := range []string{".git/info/exclude", ".github/hooks/x", "config", "sub/scripts.txt", ".gitignore"} {
		b.ok(writeArgs{name, "x"})
	}
}

func TestNoSpellingGetsPastAProtectedName(t *testing.T) {
	madeUpHome(t)
	b := newBench(t, func(w *Workspace, _ *harness.Env) { w.Hidden = []string{"secrets"} })
	asUser(t, b.env.Workspace, "git init -q; git config core.hooksPath caf\u00e9/pass")
	for _, name := range []string{
		".git/con\ufb01g", ".git/hook\u017f/x", ".git/modules/m/con\ufb01g.worktree", ".g\u200cit/config", "cafe\u0301/pass/x", "CAF\u00c9/pa\u00df/x",
	} {
		b.refused("protected_path", writeArgs{name, "x"})
	}
	b.refused("hidden", writeArgs{"\u017fECRETS/x", "x"})
	b.ok(writeArgs{"cafe/pass/x", "x"})
}

// A hard link stands for any second name that a file system gives to a file.
func TestAProtectedFileIsKnownByItsIdentity(t *testing.T) {
	madeUpHome(t)
	b := newBench(t)
	asUser(t, b.env.Workspace, "git init -q; touch included; git config include.path ../included; ln included first; ln .git/config second; cp second copy")
	b.refused("protected_path", writeArgs{"first", "x"})
	b.refused("protected_path", writeArgs{"second", "x"})
	b.ok(writeArgs{"copy", "x"})
}

func TestAMissingFolderOfHooksIsProtectedUnderAnotherNameOfTheWorkspace(t *testing.T) {
	madeUpHome(t)
	b, alias := newBench(t), filepath.Join(t.TempDir(), "alias")
	require.NoError(t, os.Symlink(b.env.Workspace, alias))
	asUser(t, b.env.Workspace, "git init -q; git config core.hooksPath "+alias+"/tools/hooks")
	b.refused("protected_path", writeArgs{"tools/hooks/pre-commit", "x"})
	b.ok(writeArgs{"tools/other", "x"})
}

func TestTheStateFolderIsInvisibleInsideTheWorkspace(t *testing.T) {
	b := newBench(t, func(w *Workspace, env *harness.Env) {
		env.StateDir, w.Hidden = filepath.Join(env.Workspace, "var/state"), []string{"private"}
	})
	b.put("var/state/host.json", "needle")
	b.link("alias", "var/state")
	for _, dir := range []string{"var/state", "alias", b.env.StateDir, "private"} {
		b.refused("hidden", readArgs{Path: dir + "/host.json"})
		b.refused("hidden", listArgs{Path: dir})
		b.refused("hidden", writeArgs{dir + "/new", "x"})
	}
	require.Equal(t, "alias (link)", b.ok(listArgs{}))
	require.Equal(t, "[no matches]", b.ok(searchArgs{Pattern: "needle"}))
}
