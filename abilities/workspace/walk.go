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
	maxGlobBraces = 4 // each multiplies the work of a match
)

// found is a file, a link or a special file that a walk came upon.
type found struct {
	dir  *os.Root // open while it is visited
	path string   // canonical
	info fs.FileInfo
}

// walk visits, in order of name, what is under a path and matches a glob. It
// follows no link, and leaves out .git and whatever is hidden or ignored.
type walk struct {
	view        *view
	start, glob string
	visit       func(found)

	ignored, unreadable int
}

func (w *walk) run(ctx context.Context) error {
	w.glob = strings.TrimPrefix(w.glob, "./")
	if len(w.glob) > maxGlobBytes || strings.Count(w.glob, "{") > maxGlobBraces || !doublestar.ValidatePattern(w.glob) {
		return fail("invalid_glob", "Use a short glob such as *.go or src/**/*.{c,h}.", "the glob is malformed or too complex")
	}
	parent, err := w.view.openDir(path.Dir(w.start), false)
	if err != nil {
		return explain(w.start, err)
	}
	defer parent.Close()
	info, err := parent.Lstat(path.Base(w.start))
	if err != nil {
		return explain(w.start, err)
	}
	if !info.IsDir() {
		w.visit(found{parent, w.start, info})
		return nil
	}
	if err := w.descend(ctx, parent, w.start, w.view.rulesAbove(w.start)); err != nil {
		return explain(w.start, err)
	}
	return nil
}

func (w *walk) descend(ctx context.Context, parent *os.Root, name string, rules ignoreRules) error {
	dir, err := enter(parent, path.Base(name))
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
			w.visit(found{dir, child, info})
		}
	}
	return ctx.Err()
}

// matches tries a glob without a slash on the file's name, and any other on its
// path, both from the start and from the top of the workspace.
func (w *walk) matches(name string) bool {
	if !strings.Contains(w.glob, "/") {
		return w.glob == "" || doublestar.MatchUnvalidated(w.glob, path.Base(name))
	}
	return doublestar.MatchUnvalidated(w.glob, name) || doublestar.MatchUnvalidated(w.glob, strings.TrimPrefix(name, w.start+"/"))
}

// notes says what the walk passed over. What is ignored is worth a mention only
// when nothing was found.
func (w *walk) notes(empty bool) (notes []string) {
	if empty && w.ignored > 0 {
		notes = append(notes, "[.gitignore left out "+count(w.ignored, "path")+"; give one as path to look into it]")
	}
	if w.unreadable > 0 {
		notes = append(notes, "["+count(w.unreadable, "path")+" could not be read]")
	}
	return notes
}
