package workspace

import (
	"context"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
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

	ignored, unreadable int
}

func (w *walk) run(ctx context.Context) error {
	w.glob = strings.TrimPrefix(w.glob, "./")
	if len(w.glob) > maxGlobBytes || strings.Count(w.glob, "{") > maxGlobBraces || !doublestar.ValidatePattern(w.glob) {
		return fail("invalid_glob", "Use a short glob such as *.go or src/**/*.{c,h}.", "the glob is malformed or too complex")
	}
	parent, err := w.view.openDir(path.Dir(w.start), false)
	if err != nil {
		return fileFailure(w.start, err)
	}
	defer parent.Close()
	info, err := parent.Lstat(path.Base(w.start))
	if err != nil {
		return fileFailure(w.start, err)
	}
	if !info.IsDir() {
		w.visit(walkEntry{parent, w.start, info})
		return nil
	}
	if err := w.descend(ctx, parent, w.start, w.view.rulesAbove(w.start)); err != nil {
		return fileFailure(w.start, err)
	}
	return nil
}

func (w *walk) descend(ctx context.Context, parent *os.Root, name string, rules ignoreRules) error {
	dir, err := openSubdir(parent, path.Base(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return err
	}
	rules = slices.Concat(rules, w.view.rulesOf(name))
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
		case rules.ignore(child, info.IsDir()):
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
	if !strings.Contains(w.glob, "/") {
		return w.glob == "" || doublestar.MatchUnvalidated(w.glob, path.Base(name))
	}
	return doublestar.MatchUnvalidated(w.glob, name) || doublestar.MatchUnvalidated(w.glob, strings.TrimPrefix(name, w.start+"/"))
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
