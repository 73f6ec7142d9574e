package workspace

import (
	"bytes"
	"context"
	"image"
	"image/png"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
)

func TestSeveralEditsAreMadeTogetherOrNotAtAll(t *testing.T) {
	b := newBench(t)
	const original = "a := 1\r\nuse(a)\nuse(a)\r\n"
	b.put("f", original)
	failure := b.refused("no_match", editArgs{Path: "f", Edits: []edit{{OldText: "1", NewText: "2"}, {OldText: "absent", NewText: "x"}}})
	assert.Contains(t, failure.Message, "edit 2 of 2")
	b.refused("invalid_arguments", editArgs{Path: "f", OldText: "1"})
	b.refused("invalid_arguments", editArgs{Path: "f", OldText: "1", Edits: []edit{{OldText: "1", NewText: "2"}}})
	assert.Equal(t, original, b.get("f"))

	shown := b.ok(editArgs{Path: "f", Edits: []edit{{OldText: "1", NewText: "2"}, {OldText: "(a)", NewText: "(\na)", ReplaceAll: true}, {OldText: "2", NewText: "3"}}})
	assert.Equal(t, "a := 3\r\nuse(\na)\nuse(\r\na)\r\n", b.get("f"))
	assert.Contains(t, shown, "Edited f:\n@@ -1,3 +1,5 @@\n-a := 1\n")
	assert.Contains(t, shown, "\n+a := 3\n")
}

func TestAnEditThatDoesNotMatchShowsTheClosestLines(t *testing.T) {
	b := newBench(t)
	b.put("f", "package m\n\nfunc F(n int) {\n\tif n > 0 {\n\t\tsay(“hi”)\u00a0\n\t}\n}\n")
	for _, wanted := range []string{"    if n > 0 {\n        say(“hi”)", "\tif n > 0 {\n\t\tsay(\"hi\")", "\tif n >= 0 {\n\t\tsay(“hi”)"} {
		assert.Contains(t, b.refused("no_match", replacing("f", wanted, "x")).Recovery, "\n4\t\tif n > 0 {\n5\t\t\tsay(“hi”)\u00a0", wanted)
	}
	assert.Contains(t, b.refused("no_match", replacing("f", "nothing like it", "x")).Recovery, "No lines")
}

func TestAnEditDoesNotMixTwoEncodings(t *testing.T) {
	b := newBench(t)
	b.put("f", "# Gr\xf6\xdfe\nname=x\n")
	b.refused("other_encoding", replacing("f", "=x", "=Köln"))
	b.ok(replacing("f", "=x", "=y"))
	assert.Equal(t, "# Gr\xf6\xdfe\nname=y\n", b.get("f"))
}

type memos map[string]string

func (m memos) Get(_ context.Context, key string) (string, error) { return m[key], nil }

func TestAFileThatChangedSinceItWasReadIsNotOverwritten(t *testing.T) {
	known := memos{}
	b := newBench(t, func(_ *Workspace, env *harness.Env) { env.Memos = known })
	call := func(args any) string {
		out := b.call(args)
		if out.Memo != nil {
			known[out.Memo.Key] = out.Memo.Value
		}
		return out.Text
	}
	b.put("f", byteOrderMark+strings.Repeat("old\n", 50_000))
	b.link("alias", "f")
	call(readArgs{Path: "f", MaxLines: 1})
	call(writeArgs{"f", "one\n"})
	call(replacing("f", "one", "two"))
	waiting := b.prepare(writeArgs{"f", "three\n"})

	b.put("f", "two\nthe user's line\n")
	_, err := waiting.run(t.Context())
	require.ErrorContains(t, err, "has changed since you read it")
	assert.Contains(t, call(replacing("f", "two", "three")), "has also changed")
	b.refused("changed_since_read", writeArgs{"alias", "four\n"})
	call(readArgs{Path: "alias"})
	call(writeArgs{"f", "four\n"})
	assert.Equal(t, "four\n", b.get("f"))

	call(sh("echo x | tee made other"))
	call(writeArgs{"made", "y"})
	require.NoError(t, os.Chtimes(b.path("other"), time.Time{}, time.Now()))
	b.refused("changed_since_read", writeArgs{"other", "y"})
}

func TestReadFileShowsAnImage(t *testing.T) {
	b := newBench(t)
	var encoded bytes.Buffer
	require.NoError(t, png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 2, 2))))
	b.put("shot", encoded.String())
	b.put("notes", "GIF89a is a format.\n")
	assert.Equal(t, [][]byte{encoded.Bytes()}, b.call(readArgs{Path: "shot"}).Media.Images)
	assert.Equal(t, "1\tGIF89a is a format.\n", b.ok(readArgs{Path: "notes"}))
}

func TestAMissingFileThatLooksLikeAnotherNamesIt(t *testing.T) {
	b := newBench(t, func(w *Workspace, _ *harness.Env) { w.Hidden = []string{"Private"} })
	for name, typed := range map[string]string{"9.05\u202fAM.txt": "9.05 AM.txt", "re\u0301sume\u0301/it’s": "résumé/it's", "README.md": "readme.md"} {
		b.put(name, "x")
		for _, args := range []any{readArgs{Path: typed}, replacing(typed, "x", "y"), searchArgs{Pattern: "x", Path: typed}} {
			assert.Contains(t, b.refused("not_found", args).Recovery, name)
		}
	}
	b.put("Private", "x")
	assert.NotContains(t, b.refused("not_found", readArgs{Path: "private"}).Recovery, "Private")
}

func TestSearchOptions(t *testing.T) {
	b := newBench(t)
	b.put("app/[id]/a.txt", "1\nHit\n3\nhit\nhit\n6\n7\n8\nhit\n")
	b.put("app/d/a.txt", "hit\n")
	assert.Equal(t, "app/[id]/a.txt\napp/d/a.txt", b.ok(searchArgs{Pattern: "hit", FilesOnly: true, Glob: "app/[id]/*.txt"}))
	assert.Equal(t, "app/[id]/a.txt", b.ok(listArgs{Glob: `app/\[id\]/*`}))
	assert.Equal(t, "-1- 1\n:2: Hit\n-3- 3\n:4: hit\n:5: hit\n-6- 6\n--\n-8- 8\n:9: hit",
		strings.ReplaceAll(b.ok(searchArgs{Pattern: "hit", Path: "app/[id]", IgnoreCase: true, Context: 1}), "app/[id]/a.txt", ""))
}

func TestOutputIsShownAsOnATerminalWithoutRevealingASecret(t *testing.T) {
	b := newBench(t, func(_ *Workspace, env *harness.Env) {
		env.Environ, env.PassedVariables = []string{"PATH=/usr/bin:/bin", "API_TOKEN=made-up-value"}, []string{"API_TOKEN"}
	})
	assert.Equal(t, "100%\n[redacted]\n", b.ok(sh(`printf '1%%\r50%%\r100%%\nmade\033[31m-up-\033[0mvalue\n'`)))
}
