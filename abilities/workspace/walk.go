package workspace

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay/internal/files/ignore"
)

const (
	maxGlobBytes  = 512
	maxGlobBraces = 4 // Each pair of braces multiplies the work of matching.
)

// walkEntry is anything other than a folder that a walk finds: a file, a link or a
// special file.
type walkEntry struct {
	dir  *os.Root // the containing folder, which is open only during the visit
	path string   // the canonical path
	info fs.FileInfo
}

// walk visits the files under start that match glob, in order of name. It does not
// follow links, and it skips .git, hidden paths and paths that git ignores.
type walk struct {
	view        *view
	start, glob string
	visit       func(walkEntry)

	// globs holds the two readings of glob: with brackets as sets of characters, and as
	// part of a name, as in the folder "[id]".
	globs               []string
	ignored, unreadable int
}

var literalBrackets = strings.NewReplacer(`\\`, `\\`, `\[`, `\[`, `\]`, `\]`, "[", `\[`, "]", `\]`)

func (w *walk) run(ctx context.Context) error {
	w.glob = strings.TrimPrefix(w.glob, "./")
	w.globs = slices.DeleteFunc(slices.Compact([]string{w.glob, literalBrackets.Replace(w.glob)}),
		func(glob string) bool { return !doublestar.ValidatePattern(glob) })
	if len(w.glob) > maxGlobBytes || strings.Count(w.glob, "{") > maxGlobBraces || !doublestar.ValidatePattern(w.glob) {
		return fail("invalid_glob", "Use a short glob such as *.go or src/**/*.{c,h}.", "the glob is malformed or too complex")
	}
	parent, err := w.view.openDir(path.Dir(w.start), false)
	if err != nil {
		return w.view.failure(w.start, err)
	}
	defer parent.Close()
	info, err := parent.Lstat(path.Base(w.start))
	if err != nil {
		return w.view.failure(w.start, err)
	}
	if !info.IsDir() {
		w.visit(walkEntry{parent, w.start, info})
		return nil
	}
	if err := w.descend(ctx, parent, w.start, w.rulesAbove()); err != nil {
		return fileFailure(w.start, err)
	}
	return nil
}

// rulesAbove returns the rules that the start inherits. If they ignore the start itself, it
// returns none, because a caller who names an ignored folder wants to see its contents.
func (w *walk) rulesAbove() ignore.Rules {
	rules, _ := ignore.Above(w.view.root, w.start)
	if w.start != "." && rules.Ignores(w.start, true) {
		return nil
	}
	return rules
}

func (w *walk) descend(ctx context.Context, parent *os.Root, name string, rules ignore.Rules) error {
	dir, err := openSubdir(parent, path.Base(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return err
	}
	rules = rules.With(w.view.root, name)
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		child := path.Join(name, entry.Name())
		info, err := entry.Info()
		switch {
		case err != nil:
			w.unreadable++
		case strings.EqualFold(entry.Name(), ".git") || w.view.hides(child, info):
		case rules.Ignores(child, info.IsDir()):
			w.ignored++
		case info.IsDir():
			if w.descend(ctx, dir, child, rules) != nil {
				w.unreadable++
			}
		case w.matches(child):
			w.visit(walkEntry{dir, child, info})
		}
	}
	return ctx.Err()
}

// matches reports whether a file matches the glob. A glob without a slash is matched
// against the file's name. Any other glob may match the file's path relative to either
// the workspace or the folder where the walk started.
func (w *walk) matches(name string) bool {
	return slices.ContainsFunc(w.globs, func(glob string) bool {
		if !strings.Contains(glob, "/") {
			return glob == "" || doublestar.MatchUnvalidated(glob, path.Base(name))
		}
		return doublestar.MatchUnvalidated(glob, name) || doublestar.MatchUnvalidated(glob, strings.TrimPrefix(name, w.start+"/"))
	})
}

// notes returns lines that tell the model what the walk skipped. Ignored paths are
// mentioned only if the result is empty.
func (w *walk) notes(empty bool) (notes []string) {
	if empty && w.ignored > 0 {
		notes = append(notes, "[.gitignore left out "+count(w.ignored, "path")+"; give one as path to look into it]")
	}
	if w.unreadable > 0 {
		notes = append(notes, "["+count(w.unreadable, "path")+" could not be read]")
	}
	return notes
}
