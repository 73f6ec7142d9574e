package clone_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/files/clone"
	"github.com/belay/belay/internal/testkit/gittest"
)

const history = `
	mkdir docs; echo one > a.txt; echo gone > docs/old.txt; echo kept > tracked.log; printf 'x\n' > dos.bat
	echo '*.log' > .gitignore; echo '*.bat eol=crlf' > .gitattributes
	git add --force . 2>/dev/null; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),module; git commit -qm first; git tag v1
	git checkout -qb secret; echo hidden > secret.txt; git add secret.txt; git commit -qm secret; git checkout -q trunk`

func start(t *testing.T) (*gittest.Server, clone.Remote, clone.Clone) {
	t.Parallel()
	server, dir := gittest.Start(t, history), t.TempDir()
	return server, clone.Remote{URL: server.URL, TokenFile: server.TokenFile},
		clone.Clone{Workspace: filepath.Join(dir, "acme", "site-1"), Storage: filepath.Join(dir, "clones")}
}

func TestAWorkspaceHasOnlyItsRefAndNoWayToTheRemote(t *testing.T) {
	server, remote, c := start(t)
	require.NoError(t, os.MkdirAll(c.Workspace+".draft-1/left-by-a-crash", 0o700))
	require.NoError(t, c.Create(t.Context(), remote, ""))
	assert.Equal(t, "trunk\n2", gittest.Run(t, c.Workspace, "git status --short; git remote; git branch --show-current; git rev-list --all --count"))
	assert.Equal(t, "absent", gittest.Run(t, c.Workspace, "git cat-file -e "+server.Run("git rev-parse secret")+" || echo absent"))
	assert.NoDirExists(t, c.Workspace+".draft-1")
	assert.Empty(t, gittest.Run(t, filepath.Dir(c.Storage), "grep -rli -e "+gittest.Token+" -e authorization . || true; find . -type f -links +1"))

	gittest.Run(t, c.Workspace, "echo two > a.txt")
	server.Down.Store(true)
	require.NoError(t, c.Create(t.Context(), remote, ""), "a retry needs no server")
	assert.Equal(t, "two", gittest.Run(t, c.Workspace, "cat a.txt"))
}

func TestAMissingRefIsToldApartFromOtherFailures(t *testing.T) {
	_, remote, c := start(t)
	require.ErrorIs(t, c.Create(t.Context(), remote, "absent"), clone.ErrNoRef)
	err := c.Create(t.Context(), clone.Remote{URL: remote.URL}, "v1")
	require.ErrorContains(t, err, "token_file")
	assert.NoDirExists(t, c.Workspace)
	require.NoError(t, c.Create(t.Context(), remote, "v1"))
	assert.FileExists(t, filepath.Join(c.Workspace, "a.txt"))
}

func TestAPushHoldsTheFilesAsTheyAreAndCanBeRepeated(t *testing.T) {
	server, remote, c := start(t)
	require.NoError(t, c.Create(t.Context(), remote, ""))
	_, err := c.Push(t.Context(), remote, "Nothing")
	require.ErrorIs(t, err, clone.ErrUnchanged, "line endings, ignored files and submodules are no change")

	gittest.Run(t, c.Workspace, `echo two > a.txt; echo junk > new.log; echo run > 'new file'; chmod +x 'new file'; mkfifo pipe
		rm -r docs; ln -s `+filepath.Dir(server.TokenFile)+` docs; git commit -qam 'The agent commits too'`)
	server.Down.Store(true)
	_, err = c.Push(t.Context(), remote, "First")
	require.Error(t, err)
	server.Down.Store(false)
	first, err := c.Push(t.Context(), remote, "First")
	require.NoError(t, err)
	assert.Equal(t, "M\ta.txt\nA\tdocs\nD\tdocs/old.txt\nA\tnew file", server.Run("git diff --name-status --no-renames trunk belay/site-1"))
	assert.Equal(t, "120000\n100755", server.Run("git ls-tree belay/site-1 docs 'new file' | cut -c1-6"))

	again, err := c.Push(t.Context(), remote, "Again")
	require.NoError(t, err)
	assert.Equal(t, first, again)
	gittest.Run(t, c.Workspace, "echo three > a.txt")
	_, err = c.Push(t.Context(), remote, "Second")
	require.NoError(t, err)
	assert.Equal(t, "Second\nFirst", server.Run("git log --format=%s trunk..belay/site-1"))

	theirs := server.Run("git branch -f belay/site-1 $(git commit-tree -p belay/site-1 -m Theirs trunk^{tree}); git rev-parse belay/site-1")
	gittest.Run(t, c.Workspace, "echo four > a.txt")
	_, err = c.Push(t.Context(), remote, "Third")
	require.ErrorContains(t, err, "somebody else has added a commit")
	assert.Equal(t, theirs, server.Run("git rev-parse belay/site-1"))
}

func TestNothingThatAnAgentWritesChangesWhatAPushRunsOrWhereItGoes(t *testing.T) {
	server, remote, c := start(t)
	require.NoError(t, c.Create(t.Context(), remote, ""))
	mark := filepath.Join(t.TempDir(), "ran")
	gittest.Run(t, c.Workspace, `for dir in . module; do (
		cd $dir; git init -q; echo '*.txt filter=x' >> .gitattributes; echo a > b.txt; git add b.txt; git commit -qm b; echo b > b.txt
		git config filter.x.clean 'touch `+mark+`'; git config core.fsmonitor 'touch `+mark+`'; git config url./nowhere.insteadOf `+server.URL+`
	) done`)
	_, err := c.Push(t.Context(), remote, "Work")
	require.NoError(t, err)
	assert.NoFileExists(t, mark)
	assert.Equal(t, "b", server.Run("git show belay/site-1:b.txt"))

	gittest.Run(t, c.Workspace, "git init -q inner")
	_, err = c.Push(t.Context(), remote, "Work")
	assert.ErrorContains(t, err, "inner is a git repository of its own")
}

func TestASweepRemovesOnlyTheClonesThatAreNotInUse(t *testing.T) {
	_, remote, unused := start(t)
	used := clone.Clone{Workspace: unused.Workspace + "1", Storage: unused.Storage}
	for _, c := range []clone.Clone{unused, used} {
		require.NoError(t, c.Create(t.Context(), remote, ""))
	}
	require.NoError(t, clone.Sweep(used.Storage, func(workspace string) (bool, error) { return workspace == used.Workspace, nil }))
	assert.Equal(t, "acme/site-11\nclones/site-11", gittest.Run(t, filepath.Dir(used.Storage), "ls -d */*"))
}
