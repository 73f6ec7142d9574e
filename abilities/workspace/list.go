package workspace

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/harness"
)

const maxListed = 300

type listArgs struct {
	Path string `json:"path,omitempty" jsonschema:"the folder to list; default: the whole workspace"`
	Glob string `json:"glob,omitempty" jsonschema:"list only files that match, such as *.go or src/**/*.rs"`
}

func (f folder) listTool() harness.Tool {
	return harness.NewTool("list_files", description("list_files"), harness.ReadOnly, f.list,
		harness.Inspect(func(ctx context.Context, in listArgs) (harness.Intent, error) { return f.inspectPath(ctx, in.Path) }))
}

func (f folder) list(ctx context.Context, in listArgs) (string, error) {
	v, start, err := f.open(in.Path)
	if err != nil {
		return "", err
	}
	defer v.close()

	files, top := listing{limit: maxListed}, overview{start: start, listing: listing{limit: maxListed}}
	w := walk{view: v, start: start, glob: in.Glob, visit: func(file walkEntry) {
		files.add(label(file))
		top.add(file)
	}}
	if err := w.run(ctx); err != nil {
		return "", err
	}
	top.flush()

	lines := files.lines
	switch {
	case files.total == 0:
		lines = []string{"[no files found]"}
	case files.complete():
	case in.Glob == "" && top.complete():
		lines = append(top.lines, fmt.Sprintf("[%d files are too many to list; give a folder as path, or a glob]", files.total))
	default:
		lines = append(lines, fmt.Sprintf("[the first %d of %d files; narrow the path or the glob]", len(lines), files.total))
	}
	return strings.Join(append(lines, w.notes(files.total == 0)...), "\n"), nil
}

// listing collects the lines of a result. It keeps lines until it reaches limit or
// maxPageBytes, and after that only counts them.
type listing struct {
	limit       int
	lines       []string
	size, total int
}

func (l *listing) add(line string) {
	if l.complete() && l.total < l.limit && l.size+len(line) < maxPageBytes {
		l.lines, l.size = append(l.lines, line), l.size+len(line)+1
	}
	l.total++
}

func (l *listing) complete() bool { return len(l.lines) == l.total }

// overview is the short listing that is shown when there are too many files. It names
// the files directly in start, and each subfolder with the number of files under it.
type overview struct {
	listing
	start  string
	folder string // the subfolder whose files are being counted
	files  int
}

func (o *overview) add(file walkEntry) {
	name, _, nested := strings.Cut(strings.TrimPrefix(file.path, o.start+"/"), "/")
	if name != o.folder {
		o.flush()
	}
	if nested {
		o.folder, o.files = name, o.files+1
	} else {
		o.listing.add(label(file))
	}
}

func (o *overview) flush() {
	if o.files > 0 {
		o.listing.add(fmt.Sprintf("%s/ (%s)", quoted(path.Join(o.start, o.folder)), count(o.files, "file")))
	}
	o.files = 0
}

func label(file walkEntry) string {
	switch mode := file.info.Mode(); {
	case mode&fs.ModeSymlink != 0:
		return quoted(file.path) + " (link)"
	case !mode.IsRegular():
		return quoted(file.path) + " (special file)"
	}
	return quoted(file.path)
}

// quoted quotes a file name that contains control characters or invalid UTF-8, so that
// a name with a newline cannot look like several lines of a result.
func quoted(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}
