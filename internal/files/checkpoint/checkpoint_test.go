package checkpoint

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/exec/git"
)

// fixture is a folder in which a run and a user take turns to run shell commands.
type fixture struct {
	Folder
	t     testing.TB
	spans []Span
}

func newFixture(t testing.TB, setup string) *fixture {
	f := &fixture{Folder: Folder{Path: t.TempDir(), Storage: t.TempDir(), Owner: "run"}, t: t}
	t.Cleanup(func() { f.user("chmod -R u+w .") })
	f.user(setup)
	return f
}

func (f *fixture) user(command string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", "umask 022\n"+command)
	cmd.Dir, cmd.Env = f.Path, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
	output, err := cmd.CombinedOutput()
	require.NoError(f.t, err, "%s", output)
	return string(output)
}

func (f *fixture) checkpoint() Checkpoint {
	f.t.Helper()
	taken, err := f.Take(f.t.Context())
	require.NoError(f.t, err)
	return taken
}

func (f *fixture) during(change func()) {
	before := f.checkpoint()
	change()
	f.spans = append(f.spans, Span{before, f.checkpoint()})
}

func (f *fixture) run(command string) { f.during(func() { f.user(command) }) }

func (f *fixture) plan(spans ...Span) Plan {
	f.t.Helper()
	plan, err := f.PlanRevert(f.t.Context(), spans)
	require.NoError(f.t, err)
	return plan
}

func (f *fixture) revert(spans ...Span) Plan {
	f.t.Helper()
	plan := f.plan(spans...)
	skipped, err := f.Apply(f.t.Context(), plan.Span)
	require.NoError(f.t, err)
	require.Empty(f.t, skipped)
	return plan
}

// contents describes everything in the folder, without using the package.
func (f *fixture) contents() map[string]string {
	found := map[string]string{}
	require.NoError(f.t, filepath.Walk(f.Path, func(path string, info fs.FileInfo, err error) error {
		content, _ := os.Readlink(path)
		if err == nil && info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		if err == nil && path != f.Path {
			found[strings.TrimPrefix(path, f.Path+"/")] = fmt.Sprint(info.Mode(), " ", content)
		}
		return err
	}))
	return found
}

func TestARevertKeepsWhatTheUserChangedMeanwhile(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "seq 20 > long; echo old > gone; echo mine > other")
	f.run("sed -i s/^2$/two/ long; rm gone; mkdir -p new/deep; echo x > new/deep/f")
	f.user("sed -i s/^10$/ten/ long; echo more >> other")
	f.run("sed -i s/^19$/nineteen/ long")
	f.user("echo keep > new/keep; chmod 600 long")
	afterRun := f.contents()

	plan := f.revert(f.spans...)
	assert.Empty(t, plan.Conflicts)
	assert.Equal(t, []string{"gone", "long", "new/deep/f"}, plan.Paths)
	assert.Equal(t, map[string]string{
		"long": "-rw------- " + f.user("seq 20 | sed s/^10$/ten/"), "gone": "-rw-r--r-- old\n", "other": "-rw-r--r-- mine\nmore\n",
		"new": "drwxr-xr-x ", "new/keep": "-rw-r--r-- keep\n",
	}, f.contents())

	f.revert(plan.Span)
	assert.Equal(t, afterRun, f.contents())
}

func TestAConflictIsNamedAndForcingItCanBeUndone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ run, user string }{
		"the same line":            {"echo run > f", "echo user > f"},
		"binary":                   {`printf 'a\0b' > f`, `printf 'a\0c' > f`},
		"deleted by the user":      {"echo run > f", "rm f"},
		"made again by the user":   {"rm f", "echo user > f"},
		"replaced by a link":       {"echo run > f", "ln -sf other f"},
		"a folder with a new file": {"rm f; mkdir f", "echo user > f/new"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t, "echo old > f")
			original := f.contents()
			f.run(c.run)
			f.user(c.user)
			withUsers := f.contents()

			plan := f.revert(f.spans...)
			assert.Equal(t, []string{"f"}, plan.Conflicts)
			assert.Equal(t, original, f.contents())
			f.revert(plan.Span)
			assert.Equal(t, withUsers, f.contents())
		})
	}
}

func TestARevertDoesNotWriteThroughALinkThatReplacedAFolder(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "mkdir d elsewhere; echo old > d/f")
	f.run("rm d/f")
	f.user("rmdir d; ln -s elsewhere d")
	assert.Equal(t, []string{"d"}, f.revert(f.spans...).Conflicts)
	assert.NoFileExists(t, f.Path+"/elsewhere/f")
	assert.FileExists(t, f.Path+"/d/f")
}

func TestWhatIsLeftOutIsReportedAndNeverTouched(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `printf '.env\nvendor/\n*.log\n' > .gitignore; echo secret > .env; mkdir vendor src; echo x > vendor/x; echo x > src/x`)
	f.run(fmt.Sprintf(`printf 'src/\n*.log\n' > .gitignore; echo x > run.log; truncate -s %d big; git init -q nested; echo x > nested/f`, MaxFileBytes+1))

	plan := f.revert(f.spans...)
	assert.Equal(t, []string{".gitignore", "nested/f"}, plan.Paths)
	assert.Subset(t, plan.LeftOut, []string{".env", "big", "nested/.git", "run.log", "vendor"})
	for _, name := range []string{".env", "vendor/x", "src/x", "run.log", "big", "nested/.git/HEAD"} {
		assert.FileExists(t, filepath.Join(f.Path, name))
	}
	for name, covered := range map[string]bool{"src/new": true, "a/b.log": false, "vendor/new": false, "big": false, "nested/.git/x": false} {
		assert.Equal(t, covered, f.Covers(name), name)
	}
}

func TestARevertRestoresReadOnlyFolders(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "mkdir -p d/gone; echo 1 | tee d/f d/gone/f; chmod 555 d d/gone")
	original := f.contents()
	f.run("echo 2 > d/f; chmod -R u+w d; rm -r d/gone; mkdir -p e/x; echo 3 > e/x/g; chmod a-w d; chmod -R a-w e")
	f.revert(f.spans...)
	assert.Equal(t, original, f.contents())
}

func TestAnIgnoredPathThatTheRunMovedIsNotDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `printf 'data/\n.env\n' > .gitignore; mkdir data; echo x > data/x; echo y > .env; touch -d yesterday data .env`)
	f.run("mv data archive; mv .env .env.bak; echo z > new")
	plan := f.revert(f.spans...)
	assert.Equal(t, []string{"new"}, plan.Paths)
	assert.Equal(t, []string{".env", ".env.bak", "archive", "data"}, plan.LeftOut)
	assert.Equal(t, "x\ny\n", f.user("cat archive/x .env.bak"))
}

func TestATrackedFileIsRecordedEvenIfAPatternMatchesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `git init -q; echo build/ > .gitignore; mkdir build; echo old > build/make.sh; git add -f build`)
	f.run("echo new > build/make.sh; touch build/out")
	plan := f.revert(f.spans...)
	assert.Equal(t, []string{"build/make.sh"}, plan.Paths)
	assert.Equal(t, []string{"build/out"}, plan.LeftOut)
	assert.True(t, f.Covers("build/make.sh"))
	assert.False(t, f.Covers("build"))
}

func TestTheUsersRepositoryIsNeitherChangedNorObeyed(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `git init -q; printf 'a\r\n' > f; git add f; echo '* text eol=lf filter=x' > .gitattributes; git config filter.x.clean 'touch ran'`)
	original := f.contents()
	f.run("echo b > f")
	f.revert(f.spans...)
	assert.Equal(t, original, f.contents())
}

func TestAPathThatChangesAfterThePlanIsLeftAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "echo old > a; echo old > b")
	f.run("echo run > a; echo run > b")
	plan := f.plan(f.spans...)
	f.user("echo user > a")
	skipped, err := f.Apply(t.Context(), plan.Span)
	require.NoError(t, err)
	assert.Equal(t, []string{"a"}, skipped)
	assert.Equal(t, "user\nold\n", f.user("cat a b"))
}

func TestCallsThatOverlapCountEachChangeOnce(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "echo 0 > f")
	first := f.checkpoint()
	f.user("echo 1 > f")
	second := f.checkpoint()
	f.user("echo 2 > f")
	firstEnd := f.checkpoint()
	f.user("echo 3 > f")
	assert.Empty(t, f.revert(Span{second, f.checkpoint()}, Span{first, firstEnd}).Conflicts)
	assert.Equal(t, "0\n", f.user("cat f"))
}

func TestADiffHoldsOnlyTheRunsChangesAndGitAppliesIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `seq 20 > long; echo x > gone; echo x > tool; printf 'a\0' > binary; echo x > temporary; printf 'a\r\n' > crlf`)
	f.run(`sed -i s/^2$/two/ long; rm gone; chmod +x tool; printf 'b\0' > binary; ln -s long link; echo y > temporary; printf 'b\r\n' > crlf`)
	f.user("sed -i s/^10$/ten/ long; echo x > users")
	f.run(`sed -i s/^19$/nineteen/ long; echo x > temporary; printf x > 'odd "näme"	'`)
	final := f.contents()

	diff, err := f.Diff(t.Context(), f.spans, git.DiffOptions{Patch: true})
	require.NoError(t, err)
	assert.Equal(t, []git.FileDiff{
		{Path: "binary", Binary: true}, {Path: "crlf", Added: 1, Removed: 1}, {Path: "gone", Deleted: true, Removed: 1},
		{Path: "link", Created: true, Added: 1}, {Path: "long", Added: 2, Removed: 2}, {Path: "odd \"näme\"\t", Created: true, Added: 1}, {Path: "tool"},
	}, diff.Files)

	f.revert(f.spans...)
	apply := exec.Command("sh", "-c", "umask 022; git apply")
	apply.Dir, apply.Stdin = f.Path, bytes.NewReader(diff.Patch)
	output, err := apply.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, final, f.contents())
}

func TestSweepRemovesOnlyWhatNoOwnerNeeds(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "echo first > f")
	f.run("echo second > f")
	f.Owner = "later"
	f.run("echo third > f")
	sweep := func(alive string) {
		require.NoError(t, Sweep(t.Context(), f.Storage, func(owner string) (bool, error) { return owner == alive, nil }))
	}

	sweep("later")
	_, err := f.repository().git().Output(t.Context(), "cat-file", "-e", blobID([]byte("first\n")))
	require.Error(t, err)
	f.revert(f.spans[1])
	assert.Equal(t, "second\n", f.user("cat f"))

	sweep("")
	assert.NoDirExists(t, string(f.repository()))
	f.run("echo fourth > f")
	f.revert(f.spans[2])
	assert.Equal(t, "second\n", f.user("cat f"))
}

// BenchmarkCheckpoint measures a checkpoint after one of 50,000 files has changed.
func BenchmarkCheckpoint(b *testing.B) {
	f := newFixture(b, `for i in $(seq 100); do echo "*.ext$i"; echo "/build$i/"; done > .gitignore`)
	name := func(i int) string { return fmt.Sprintf("%s/module%d/package%d/file%d.go", f.Path, i/1000, i/20, i) }
	for i := range 50_000 {
		require.NoError(b, os.MkdirAll(filepath.Dir(name(i)), 0o755))
		require.NoError(b, os.WriteFile(name(i), []byte(strings.Repeat(fmt.Sprintln("line of file", i), 100)), 0o644))
	}
	start := time.Now()
	f.checkpoint()
	b.Logf("the first checkpoint took %v", time.Since(start))
	syscall.Sync() // Otherwise the kernel writes the new files to disk during the measurement.
	for i := 0; b.Loop(); i++ {
		require.NoError(b, os.WriteFile(name(i), []byte("changed"), 0o644))
		f.checkpoint()
	}
}
