package workspace

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

func TestReadingGivesTheSameLinesHoweverTheFileWasSaved(t *testing.T) {
	b := newBench(t)
	for _, content := range []string{"a\n\nb\n", "a\r\n\r\nb\r\n", "\uFEFFa\n\nb"} {
		b.put("f", content)
		require.Equal(t, "1\ta\n2\t\n3\tb\n", b.ok(readArgs{Path: "f"}), "%q", content)
		require.Equal(t, "f:1: a\nf:3: b", b.ok(searchArgs{Pattern: "^[ab]$"}), "%q", content)
	}
}

func TestReadingInPagesSaysWhereToGoOn(t *testing.T) {
	b := newBench(t)
	b.put("f", "a\nb\nc\nd\n")
	require.Equal(t, "2\tb\n3\tc\n[lines 2-3 of 4; go on with start_line 4]", b.ok(readArgs{Path: "f", StartLine: 2, MaxLines: 2}))
	require.Equal(t, "4\td\n", b.ok(readArgs{Path: "f", StartLine: 4, MaxLines: 1}))
	require.Contains(t, b.refused("out_of_range", readArgs{Path: "f", StartLine: 5}).Message, "only 4 lines")

	b.put("wide", strings.Repeat(strings.Repeat("x", 997)+"\n", 100))
	require.Contains(t, b.ok(readArgs{Path: "wide"}), "[lines 1-14 of 100; go on with start_line 15]")
}

func TestALongLineIsCutAndCounted(t *testing.T) {
	b := newBench(t)
	b.put("f", strings.Repeat("é", 100_000)+"needle\r\nend")
	require.Equal(t, "1\t"+strings.Repeat("é", 1000)+"[… 198006 more bytes in this line]\n2\tend\n", b.ok(readArgs{Path: "f"}))
	require.Equal(t, "f:1: …"+strings.Repeat("é", 50)+"needle", b.ok(searchArgs{Pattern: "needle"}))
}

func TestWhatIsNotTextIsNamedAndNeverBlocks(t *testing.T) {
	b := newBench(t)
	b.put("app", "\x7fELF\x00needle")
	b.put("dir/empty", "")
	require.NoError(t, syscall.Mkfifo(b.path("pipe"), 0o644))
	require.NoError(t, syscall.Mkfifo(b.path(".gitignore"), 0o644))

	require.Equal(t, "[app is a binary or UTF-16 file of 11 bytes, and is not shown]", b.ok(readArgs{Path: "app"}))
	require.Equal(t, "[dir/empty is empty]", b.ok(readArgs{Path: "dir/empty"}))
	require.Equal(t, "app: [a binary file that matches]", b.ok(searchArgs{Pattern: "needle"}))
	require.Equal(t, ".gitignore (special file)\napp\ndir/empty\npipe (special file)", b.ok(listArgs{}))
	b.refused("binary_file", replacing("app", "needle", "x"))
	for _, name := range []string{"pipe", "dir"} {
		b.refused("not_a_file", readArgs{Path: name})
		b.refused("not_a_file", writeArgs{name, "x"})
	}
	b.refused("not_a_folder", readArgs{Path: "pipe/x"})
	b.refused("not_found", readArgs{Path: "absent"})
	b.refused("not_found", listArgs{Path: "absent"})
}

func TestIgnoredFilesAreLeftOutUnlessNamed(t *testing.T) {
	b := newBench(t)
	b.put(".gitignore", "\uFEFF*.log\r\n\r\n# build output\r\n/build/\r\n!keep.log\r\n")
	b.put("src/.gitignore", "gen\n")
	b.put(".git/info/exclude", "notes\n")
	for _, name := range []string{"a.log", "keep.log", "build/out", "src/build/in", "src/gen/x", "src/b.log", "gen/y", "notes"} {
		b.put(name, "needle\n")
	}
	require.Equal(t, ".gitignore\ngen/y\nkeep.log\nsrc/.gitignore\nsrc/build/in", b.ok(listArgs{}))
	require.Equal(t, "src/build/in:1: needle", b.ok(searchArgs{Pattern: "needle", Path: "src"}))
	require.Equal(t, "build/out", b.ok(listArgs{Path: "build"}))
	require.Equal(t, "a.log:1: needle", b.ok(searchArgs{Pattern: "needle", Path: "a.log"}))
	require.Contains(t, b.ok(listArgs{Glob: "out"}), ".gitignore left out 5 paths")
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	git, b := testenv.Program(t, "git"), newBench(t)
	require.NoError(t, exec.Command(git, "init", "-q", b.env.Workspace).Run())
	for _, name := range []string{"a.go", "a.txt", "d/a.go", "d/a.txt", "d/e/b.go", "d/e/b.txt", "x/d/c.txt", "x/d/e/k", "#h", "!n", "{a,b}", "end "} {
		b.put(name, "")
	}
	for _, rules := range []string{
		"*\n!*/\n!*.go", "d/**\n!d/a.go", "d/*\n!d/e", "*.txt\n!d", "d/\n!d/a.go", "/*\n!/d", "**/e", "**/d/e", "d/**/b.go", "d/**/",
		"a.go/", "d/e/", "[!a].*", "a.go  ", `end\ `, "#h", `\#h`, `\!n`, "{a,b}", "a.{go,txt}", "[a", "!\n/",
	} {
		for _, file := range []string{".gitignore", "x/.gitignore"} {
			b.put(file, rules)
			want, err := exec.Command(git, "-C", b.env.Workspace, "-c", "core.excludesFile=", "ls-files", "--others", "--exclude-standard").Output()
			require.NoError(t, err)
			require.ElementsMatch(t, strings.Split(string(want), "\n"), strings.Split(b.ok(listArgs{})+"\n", "\n"), "%s: %q", file, rules)
			b.put(file, "")
		}
	}
}

func TestGlobsMatchNamesOrPaths(t *testing.T) {
	b := newBench(t)
	for _, name := range []string{"a.go", "src/b.go", "src/deep/c.go", "src/d.rs"} {
		b.put(name, "")
	}
	require.Equal(t, "a.go\nsrc/b.go\nsrc/deep/c.go", b.ok(listArgs{Glob: "*.go"}))
	require.Equal(t, "src/b.go\nsrc/d.rs", b.ok(listArgs{Glob: "./src/*.{go,rs}"}))
	require.Equal(t, "src/deep/c.go", b.ok(listArgs{Path: "src", Glob: "deep/**"}))
	b.refused("invalid_glob", listArgs{Glob: "[a"})
	require.Contains(t, b.refused("invalid_pattern", searchArgs{Pattern: "f(x"}).Recovery, `f\(x`)
}

func TestLongResultsAreCounted(t *testing.T) {
	b := newBench(t)
	for i := range 310 {
		b.put(fmt.Sprintf("many/%03d.txt", i), "needle\n")
	}
	b.put("top", "")
	require.Equal(t, "many/ (310 files)\ntop\n[311 files are too many to list; give a folder as path, or a glob]", b.ok(listArgs{}))
	require.Contains(t, b.ok(listArgs{Path: "many"}), "many/299.txt\n[the first 300 of 310 files;")
	require.Contains(t, b.ok(searchArgs{Pattern: "needle"}), "many/099.txt:1: needle\n[the first 100 of 310 matches;")
}

func TestSearchNamesSecretFilesAndDoesNotShowThem(t *testing.T) {
	b := newBench(t)
	b.put(".env", "KEY=made-up\n")
	b.link("plain", ".env")
	for _, path := range []string{"", ".env", "plain"} {
		require.Equal(t, "[no matches]\n[not searched, may hold secrets: .env]", b.ok(searchArgs{Pattern: "KEY", Path: path}))
	}
	require.Equal(t, []string{".env"}, b.prepare(readArgs{Path: "plain"}).Paths)
}
