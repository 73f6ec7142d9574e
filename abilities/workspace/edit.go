package workspace

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

const (
	maxEdits = 100
	// maxShownChangeBytes bounds the changed lines in the result of an edit.
	maxShownChangeBytes = 3000
)

type editArgs struct {
	Path       string  `json:"path" jsonschema:"the file, relative to the workspace"`
	OldText    string  `json:"old_text,omitempty" jsonschema:"the text to replace, exactly as it is in the file"`
	NewText    *string `json:"new_text,omitempty" jsonschema:"the text to put in its place"`
	ReplaceAll bool    `json:"replace_all,omitempty" jsonschema:"replace every occurrence"`
	Edits      []edit  `json:"edits,omitempty" jsonschema:"several edits, in place of old_text and new_text"`
}

type edit struct {
	OldText    string `json:"old_text"`
	NewText    string `json:"new_text"`
	ReplaceAll bool   `json:"replace_all,omitempty"`
}

type writeArgs struct {
	Path    string `json:"path" jsonschema:"the file, relative to the workspace"`
	Content string `json:"content" jsonschema:"all that the file is to hold"`
}

func (f folder) editTool() harness.Tool  { return mutationTool[editArgs](f, "edit_file") }
func (f folder) writeTool() harness.Tool { return mutationTool[writeArgs](f, "write_file") }

func (in editArgs) target() string  { return in.Path }
func (in writeArgs) target() string { return in.Path }

func (editArgs) replacesAll() bool  { return false }
func (writeArgs) replacesAll() bool { return true }

func (in writeArgs) apply(old snapshot) (content, receipt string, err error) {
	verb := "Replaced"
	if old.info == nil {
		verb = "Created"
	}
	return in.Content, fmt.Sprintf("%s %s (%s).", verb, old.path, count(len(in.Content), "byte")), nil
}

// all returns the call's edits, in whichever form it gives them.
func (in editArgs) all() ([]edit, error) {
	const forms = "Give old_text and new_text for one edit, or a list of edits."
	switch {
	case len(in.Edits) > maxEdits:
		return nil, fail(harness.FailInvalidArguments, "Make them in several calls.", "a call can have at most %d edits", maxEdits)
	case len(in.Edits) > 0 && (in.OldText != "" || in.ReplaceAll):
		return nil, fail(harness.FailInvalidArguments, forms, "with edits, old_text and replace_all belong inside each edit")
	case len(in.Edits) > 0:
		return in.Edits, nil
	case in.NewText == nil:
		return nil, fail(harness.FailInvalidArguments, forms, "new_text is missing")
	}
	return []edit{{OldText: in.OldText, NewText: *in.NewText, ReplaceAll: in.ReplaceAll}}, nil
}

func (in editArgs) apply(old snapshot) (content, receipt string, err error) {
	edits, err := in.all()
	if err != nil {
		return "", "", err
	}
	if isBinary([]byte(old.content[:min(len(old.content), sniffBytes)])) {
		return "", "", fail("binary_file", "Only text files can be edited.", "%s is a binary or UTF-16 file", old.path)
	}
	content = old.content
	for i, e := range edits {
		content, err = e.apply(old.path, content)
		if failure, ok := errors.AsType[*harness.Failure](err); ok && len(edits) > 1 {
			failure.Message = fmt.Sprintf("no edit was made, because edit %d of %d failed: %s", i+1, len(edits), failure.Message)
		}
		if err != nil {
			return "", "", err
		}
	}
	return content, fmt.Sprintf("Edited %s:\n%s", old.path, changedLines(old.content, content)), nil
}

// apply returns the content of the named file after the edit.
func (e edit) apply(name, content string) (string, error) {
	text, from, to := toLF(content), toLF(e.OldText), toLF(e.NewText)
	starts := occurrences(text, from, e.ReplaceAll)
	switch {
	case from == "":
		return "", fail(harness.FailInvalidArguments, "Quote the lines to change, or use write_file for a whole file.", "old_text is empty")
	case from == to:
		return "", fail("no_change", "Put the changed text in new_text.", "old_text and new_text are the same")
	case !utf8.ValidString(content) && strings.ContainsFunc(to, func(r rune) bool { return r >= utf8.RuneSelf }):
		return "", fail("other_encoding", "Use only ASCII in the edit, or convert the file with a command such as iconv.",
			"%s is not in UTF-8, and new_text would put a second encoding into it", name)
	case len(starts) == 0:
		return "", fail("no_match", noMatchAdvice(text, from), "old_text is not in %s", name)
	case len(starts) > 1 && !e.ReplaceAll:
		return "", fail("ambiguous_match", "Add the lines around it to old_text until it occurs only once, or set replace_all.",
			"old_text occurs %d times in %s, first at lines %d and %d",
			max(strings.Count(text, from), 2), name, lineAt(text, starts[0]), lineAt(text, starts[1]))
	case len(content)+len(starts)*(len(to)-len(from)) > maxFileBytes:
		return "", tooLarge(name)
	}

	// Replace only the part that differs, so that the common prefix and suffix keep
	// their original line endings.
	common := 0
	for from != "" && to != "" && from[0] == to[0] {
		from, to, common = from[1:], to[1:], common+1
	}
	for from != "" && to != "" && from[len(from)-1] == to[len(to)-1] {
		from, to = from[:len(from)-1], to[:len(to)-1]
	}
	var (
		edited strings.Builder
		// copied and passed are the same position, in content and in text.
		copied, passed int
		// replacement has the line ending of the line that ends at lineEnd.
		replacement string
		lineEnd     = -1
	)
	for _, at := range starts {
		start := advance(content, copied, at+common-passed)
		if start > lineEnd {
			line, _, _ := strings.Cut(content[start:], "\n")
			replacement, lineEnd = strings.ReplaceAll(to, "\n", lineEnding(content, start)), start+len(line)
		}
		edited.WriteString(content[copied:start] + replacement)
		copied, passed = advance(content, start, len(from)), at+common+len(from)
	}
	return edited.String() + content[copied:], nil
}

// occurrences returns where wanted starts in text. With all, it returns every occurrence that
// does not overlap an earlier one. Otherwise it returns the first two, which may overlap.
func occurrences(text, wanted string, all bool) (starts []int) {
	for from := 0; wanted != "" && (all || len(starts) < 2); {
		at := strings.Index(text[from:], wanted)
		if at < 0 {
			break
		}
		starts = append(starts, from+at)
		if from += at + 1; all {
			from += len(wanted) - 1
		}
	}
	return starts
}

// changedLines returns the lines that differ, as the hunks of a unified diff.
func changedLines(before, after string) string {
	before, after = toLF(before), toLF(after)
	diff, _ := udiff.ToUnified("", "", before, udiff.Lines(before, after), 2) // The edits fit the text.
	lines := slices.Collect(strings.Lines(printable(diff)))
	return clip.Middle(strings.TrimSuffix(strings.Join(lines[min(2, len(lines)):], ""), "\n"), maxShownChangeBytes)
}

func toLF(s string) string { return strings.ReplaceAll(s, "\r\n", "\n") }

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// advance returns the offset that is n bytes after offset, counting each CRLF as one
// byte. It maps a position in the result of toLF back to the original content.
func advance(content string, offset, n int) int {
	for range n {
		if strings.HasPrefix(content[offset:], "\r\n") {
			offset++
		}
		offset++
	}
	return offset
}

// lineEnding returns the line ending, LF or CRLF, of the line at offset. If that line
// has none, it returns the ending of the previous line.
func lineEnding(content string, offset int) string {
	end := strings.LastIndexByte(content, '\n')
	if next := strings.IndexByte(content[offset:], '\n'); next >= 0 {
		end = offset + next
	}
	if end > 0 && content[end-1] == '\r' {
		return "\r\n"
	}
	return "\n"
}
