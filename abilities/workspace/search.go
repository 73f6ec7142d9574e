package workspace

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxMatches      = 100
	maxExcerptBytes = 300
	maxPatternBytes = 2000
	maxNamedSkips   = 5
	maxContextLines = 20
)

type searchArgs struct {
	Pattern string `json:"pattern" jsonschema:"a regular expression"`
	Path    string `json:"path,omitempty" jsonschema:"the folder or file to search; default: the whole workspace"`
	Glob    string `json:"glob,omitempty" jsonschema:"search only files that match, such as *.go"`

	IgnoreCase bool `json:"ignore_case,omitempty"`
	Context    int  `json:"context,omitempty" jsonschema:"how many lines to show before and after each match"`
	FilesOnly  bool `json:"files_only,omitempty" jsonschema:"list only the names of the files that match"`
}

func (f folder) searchTool() harness.Tool {
	return harness.NewTool("search", description("search"), harness.ReadOnly, f.search, harness.Range("context", 0, maxContextLines),
		harness.Inspect(func(ctx context.Context, in searchArgs) (harness.Intent, error) {
			intent, err := f.inspectPath(ctx, in.Path)
			intent.Summary = clip.Line(in.Pattern, 120) + " in " + intent.Summary
			return intent, err
		}))
}

func (f folder) search(ctx context.Context, in searchArgs) (string, error) {
	if in.Pattern == "" || len(in.Pattern) > maxPatternBytes {
		return "", fail("invalid_pattern", "Search for a short piece of one line.", "a pattern is 1 to %d bytes long", maxPatternBytes)
	}
	pattern, err := regexp.Compile(in.Pattern)
	if err != nil {
		return "", fail("invalid_pattern", "To find this very text, use the pattern "+regexp.QuoteMeta(in.Pattern), "%v", err)
	}
	if in.IgnoreCase {
		pattern = regexp.MustCompile("(?i)" + in.Pattern) // A valid pattern stays valid.
	}
	v, start, err := f.open(in.Path)
	if err != nil {
		return "", err
	}
	defer v.close()

	skips := listing{limit: maxNamedSkips}
	s := searcher{searchArgs: in, pattern: pattern, matches: listing{limit: maxMatches}, secret: skips, large: skips, unreadable: skips}
	w := walk{view: v, start: start, glob: in.Glob, visit: func(file walkEntry) { s.scan(ctx, file) }}
	if err := w.run(ctx); err != nil {
		return "", err
	}
	return strings.Join(append(s.report(), w.notes(s.matches.total == 0)...), "\n"), ctx.Err()
}

// searcher collects the matches of one search, and the names of the files that it
// skipped.
type searcher struct {
	searchArgs
	pattern                   *regexp.Regexp
	matches                   listing
	secret, large, unreadable listing
	buffer                    bytes.Buffer
	lines                     [][]byte
}

func (s *searcher) scan(ctx context.Context, file walkEntry) {
	name := quoted(file.path)
	switch {
	case !file.info.Mode().IsRegular():
	case approvals.IsSecretPath(file.path):
		s.secret.add(name)
	case file.info.Size() > maxFileBytes:
		s.large.add(name)
	case s.load(file) != nil:
		s.unreadable.add(name)
	case isBinary(s.buffer.Bytes()):
		if s.pattern.Match(s.buffer.Bytes()) {
			s.matches.add(name + ": [a binary file that matches]")
		}
	default:
		s.scanLines(ctx, name)
	}
}

// scanLines adds the matches in the text file that is loaded. Each is listed together with those
// lines of its context that no earlier match has shown.
func (s *searcher) scanLines(ctx context.Context, name string) {
	s.lines = s.lines[:0]
	for line := range bytes.Lines(bytes.TrimPrefix(s.buffer.Bytes(), []byte(byteOrderMark))) {
		s.lines = append(s.lines, bytes.TrimRight(line, "\r\n"))
	}
	shown := 0 // This many lines of the file have been passed or shown.
	for i, line := range s.lines {
		if i%1024 == 0 && ctx.Err() != nil {
			return
		}
		at := s.pattern.FindIndex(line)
		if at == nil {
			continue
		}
		if s.FilesOnly {
			s.matches.add(name)
			return
		}
		var entry []string
		addContext := func(n int) { entry = append(entry, fmt.Sprintf("%s-%d- %s", name, n+1, excerpt(s.lines[n], 0))) }
		first := max(i-s.Context, shown)
		if s.Context > 0 && s.matches.total > 0 && (first > shown || shown == 0) {
			entry = append(entry, "--")
		}
		for n := first; n < i; n++ {
			addContext(n)
		}
		entry = append(entry, fmt.Sprintf("%s:%d: %s", name, i+1, excerpt(line, at[0])))
		for shown = i + 1; shown <= min(i+s.Context, len(s.lines)-1) && !s.pattern.Match(s.lines[shown]); shown++ {
			addContext(shown)
		}
		s.matches.add(strings.Join(entry, "\n"))
	}
}

func (s *searcher) load(file walkEntry) error {
	opened, _, err := openRegular(file.dir, path.Base(file.path))
	if err != nil {
		return err
	}
	defer opened.Close()
	s.buffer.Reset()
	_, err = s.buffer.ReadFrom(io.LimitReader(opened, maxFileBytes))
	return err
}

func (s *searcher) report() []string {
	lines := s.matches.lines
	if s.matches.total == 0 {
		lines = []string{"[no matches]"}
	} else if !s.matches.complete() {
		lines = append(lines, fmt.Sprintf("[the first %d of %d matches; narrow the pattern, the path or the glob]", len(lines), s.matches.total))
	}
	skipped := func(why string, files listing) {
		if files.total == 0 {
			return
		}
		names := strings.Join(files.lines, ", ")
		if !files.complete() {
			names += fmt.Sprintf(" and %d more", files.total-len(files.lines))
		}
		lines = append(lines, fmt.Sprintf("[not searched, %s: %s]", why, names))
	}
	skipped("may hold secrets", s.secret)
	skipped(fmt.Sprintf("over %d MiB", maxFileBytes>>20), s.large)
	skipped("unreadable", s.unreadable)
	return lines
}

// excerpt shortens a long line to the part around a match.
func excerpt(line []byte, match int) string {
	if len(line) <= maxExcerptBytes {
		return printable(string(line))
	}
	from := max(match-maxExcerptBytes/3, 0)
	for from < match && !utf8.RuneStart(line[from]) {
		from++
	}
	text := clip.Head(string(line[from:min(from+maxExcerptBytes+1, len(line))]), maxExcerptBytes)
	if from+len(text) < len(line) {
		text += "…"
	}
	if from > 0 {
		text = "…" + text
	}
	return printable(text)
}
