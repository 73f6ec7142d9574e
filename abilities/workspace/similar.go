package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

// This file helps a model that has nearly named a file, or nearly quoted its text.

const (
	maxClosestLines = 30
	maxClosestBytes = 1500
	// maxComparedLines bounds the lines of old_text that are compared with each place in the file.
	maxComparedLines = 8
	minSimilarity    = 0.5
)

var plainPunctuation = strings.NewReplacer("‘", "'", "’", "'", "“", `"`, "”", `"`, "‐", "-", "–", "-", "—", "-")

// fold removes the differences that a reader easily misses: letter case, white space, invisible
// characters, typographic punctuation, and the way that accents are encoded.
func fold(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) {
			return -1
		}
		return unicode.ToLower(r)
	}, plainPunctuation.Replace(norm.NFKC.String(text)))
}

// failure is [fileFailure], but names a file that looks like the one that does not exist.
func (v *view) failure(name string, err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return fileFailure(name, err)
	}
	found := "."
	for part := range strings.SplitSeq(name, "/") {
		if found = v.lookalike(found, part); found == "" {
			return fileFailure(name, err)
		}
	}
	recovery := fmt.Sprintf("A name that looks alike exists: %s. As JSON, that is %s.", quoted(found), asciiJSON(found))
	return &harness.Failure{Kind: "not_found", Message: name + " does not exist", Recovery: recovery}
}

// lookalike returns the path of the entry in dir that has a name, or one that looks like it.
func (v *view) lookalike(dir, name string) (found string) {
	entries, _ := fs.ReadDir(v.root.FS(), dir)
	wanted := fold(name)
	for _, entry := range entries {
		candidate := path.Join(dir, entry.Name())
		if entry.Name() != name && (found != "" || fold(entry.Name()) != wanted) {
			continue
		}
		if info, err := entry.Info(); err == nil && !v.hides(candidate, info) {
			found = candidate
		}
	}
	return found
}

// asciiJSON quotes text as a JSON string in which every invisible difference shows.
func asciiJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '"' || r == '\\' || r < ' ' || r > '~' && r <= 0xffff {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

// noMatchAdvice tells the model how to correct an old_text that is not in the file. It quotes the
// lines that are most like it.
func noMatchAdvice(text, wanted string) string {
	lines, wantedLines := strings.Split(text, "\n"), strings.Split(strings.Trim(wanted, "\n"), "\n")
	start, similarity := closestLines(lines, wantedLines[:min(len(wantedLines), maxComparedLines)])
	if similarity < minSimilarity {
		return "No lines are like it. Read the file again and copy the text exactly, without the line numbers."
	}
	closest := lines[start:min(start+len(wantedLines), len(lines))]
	advice := "The closest lines are these. Copy them exactly, without the number and the tab after it:"
	if fold(strings.Join(closest, "")) == fold(wanted) {
		advice = "The file differs only in white space, letter case or characters that look alike. " + advice
	}
	for i, line := range closest[:min(len(closest), maxClosestLines)] {
		advice += fmt.Sprintf("\n%d\t%s", start+i+1, printable(clip.Head(line, maxClosestBytes)))
	}
	return clip.Middle(advice, maxClosestBytes)
}

// closestLines returns the index at which lines are most like wanted, and how alike they are,
// from 0 to 1.
func closestLines(lines, wanted []string) (start int, similarity float64) {
	folded, size := make([]string, len(wanted)), 0
	for i, line := range wanted {
		folded[i] = fold(line)
		size += len(folded[i])
	}
	// shared[i] counts the bytes that wanted has in common with the lines from index i on.
	shared := make([]int, len(lines))
	for n, line := range lines {
		line = fold(line)
		for i := range folded[:min(len(folded), n+1)] {
			shared[n-i] += sharedBytes(line, folded[i])
		}
	}
	for i := range shared {
		if shared[i] > shared[start] {
			start = i
		}
	}
	return start, float64(shared[start]) / float64(max(size, 1))
}

// sharedBytes returns how much of wanted is in line: all of it, or else its common start and end.
func sharedBytes(line, wanted string) int {
	if strings.Contains(line, wanted) {
		return len(wanted)
	}
	limit, prefix, suffix := min(len(line), len(wanted)), 0, 0
	for prefix < limit && line[prefix] == wanted[prefix] {
		prefix++
	}
	for prefix+suffix < limit && line[len(line)-1-suffix] == wanted[len(wanted)-1-suffix] {
		suffix++
	}
	return prefix + suffix
}
