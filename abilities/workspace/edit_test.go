package workspace

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

func TestAnEditChangesOnlyItsSpan(t *testing.T) {
	b := newBench(t)
	for name, c := range map[string]struct{ before, from, to, after string }{
		"LF text, CRLF file":   {"a\r\nb\r\nc\n", "a\nb", "x\ny", "x\r\ny\r\nc\n"},
		"CRLF text, LF file":   {"a\nb\nc\r\n", "a\r\nb", "x\r\ny", "x\ny\nc\r\n"},
		"mixed context":        {"a\nb\r\nc\nd\r\n", "a\nb\nc\nd\n", "a\nB\nc\nd\n", "a\nB\r\nc\nd\r\n"},
		"a line added":         {"a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
		"a line removed":       {"a\r\nb\r\nc\r\n", "b\n", "", "a\r\nc\r\n"},
		"a BOM and Latin-1":    {"\uFEFFa\ncaf\xe9", "a\n", "b\n", "\uFEFFb\ncaf\xe9"},
		"characters in common": {"é\r\n", "é", "è", "è\r\n"},
	} {
		b.put("f", c.before)
		b.ok(replacing("f", c.from, c.to))
		assert.Equal(t, c.after, b.get("f"), name)
	}
}

func TestARefusedEditSaysWhatToDo(t *testing.T) {
	b := newBench(t)
	const content = "if x {\n\treturn\n}\nif y {\n\treturn\n}\naaa"
	b.put("f", content)
	require.Contains(t, b.refused("ambiguous_match", replacing("f", "return", "x")).Message, "2 times in f, first at lines 2 and 5")
	b.refused("ambiguous_match", replacing("f", "aa", "b"))
	require.Contains(t, b.refused("no_match", replacing("f", "if x {\n    return", "x")).Recovery, "differs only in white space")
	require.Contains(t, b.refused("no_match", replacing("f", "if y {\n\treturn 1", "x")).Recovery, "\n4\tif y {\n5\t\treturn")
	require.Contains(t, b.refused("no_match", replacing("f", "1\tif x {", "x")).Recovery, "without the number")
	b.refused("no_change", replacing("f", "if x", "if x"))
	b.refused("invalid_arguments", replacing("f", "", "x"))
	b.refused("not_found", replacing("g", "a", "b"))
	b.refused("too_large", writeArgs{"f", strings.Repeat("x", maxFileBytes+1)})
	require.Equal(t, content, b.get("f"))
}

func TestInspectingShowsTheDiffAndChangesNothing(t *testing.T) {
	b := newBench(t)
	b.put("f", "a\nb\n")
	require.Equal(t, "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n", b.prepare(replacing("f", "b", "c")).Detail)
	require.Equal(t, "--- /dev/null\n+++ b/new/g\n@@ -0,0 +1 @@\n+x\n", b.prepare(writeArgs{"new/g", "x\n"}).Detail)
	require.Equal(t, "a\nb\n", b.get("f"))
	require.NoDirExists(t, b.path("new"))
}

func TestChangesKeepTheModeAndLeaveNoDraft(t *testing.T) {
	b := newBench(t)
	for _, mode := range []fs.FileMode{0o755, 0o600, 0o666, 0o444} {
		b.ok(writeArgs{"f", "a"})
		require.NoError(t, os.Chmod(b.path("f"), mode))
		b.ok(replacing("f", "a", "b"))
		b.ok(writeArgs{"f", "c"})
		info, err := os.Stat(b.path("f"))
		require.NoError(t, err)
		require.Equal(t, mode, info.Mode())
	}
	require.Equal(t, "f", b.ok(listArgs{}))
}

func TestEditsOfOneFileByManyRunsAllSurvive(t *testing.T) {
	b := newBench(t)
	var before string
	for i := range 16 {
		before += fmt.Sprintf("old %d;\n", i)
	}
	b.put("f", before)
	var calls []*pending
	for i := range 16 {
		other := newBench(t, func(_ *Workspace, env *harness.Env) { env.Workspace = b.env.Workspace })
		calls = append(calls, other.prepare(replacing("f", fmt.Sprintf("old %d;", i), fmt.Sprintf("new %d;", i))))
	}
	var group sync.WaitGroup
	for _, call := range calls {
		group.Go(func() {
			_, err := call.run(t.Context())
			assert.NoError(t, err)
		})
	}
	group.Wait()
	require.Equal(t, strings.ReplaceAll(before, "old", "new"), b.get("f"))
}

func TestAnInterruptedChangeIsReconciledByHash(t *testing.T) {
	// Done twice, this edit would still match.
	for _, args := range []any{replacing("old", "a", "ab"), writeArgs{"old", "b"}, writeArgs{"dir/new", ""}} {
		b := newBench(t)
		b.put("old", "a")
		call := b.prepare(args)
		_, err := call.reconcile(t.Context())
		require.ErrorIs(t, err, harness.ErrNotApplied)

		ran, err := call.run(t.Context())
		require.NoError(t, err)
		reconciled, err := call.reconcile(t.Context())
		require.NoError(t, err)
		require.Equal(t, ran, reconciled)

		b.put(call.Paths[0], "someone else's")
		_, err = call.reconcile(t.Context())
		require.ErrorContains(t, err, "neither")
	}
}

func TestTheDraftOfACrashedChangeIsRemoved(t *testing.T) {
	b := newBench(t)
	call := b.prepare(writeArgs{"f", "whole"})
	draft := tempFileName(harness.Call{Key: call.key})
	b.put(draft, "who")
	require.NoError(t, call.Abort(call.context(t.Context())))
	require.Equal(t, "[no files found]", b.ok(listArgs{}))
}
