package workspace

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/belay/belay/harness"
)

type editArgs struct {
	Path    string `json:"path" jsonschema:"the file, relative to the workspace"`
	OldText string `json:"old_text" jsonschema:"the text to replace, exactly as it is in the file"`
	NewText string `json:"new_text" jsonschema:"the text to put in its place"`
}

type writeArgs struct {
	Path    string `json:"path" jsonschema:"the file, relative to the workspace"`
	Content string `json:"content" jsonschema:"all that the file is to hold"`
}

func (f folder) editTool() harness.Tool  { return mutationTool[editArgs](f, "edit_file") }
func (f folder) writeTool() harness.Tool { return mutationTool[writeArgs](f, "write_file") }

func (in editArgs) target() string  { return in.Path }
func (in writeArgs) target() string { return in.Path }

func (in writeArgs) apply(old snapshot) (content, receipt string, err error) {
	verb := "Replaced"
	if old.info == nil {
		verb = "Created"
	}
	return in.Content, fmt.Sprintf("%s %s (%s).", verb, old.path, count(len(in.Content), "byte")), nil
}

func (in editArgs) apply(old snapshot) (content, receipt string, err error) {
	switch {
	case in.OldText == "":
		return "", "", fail("invalid_arguments", "Quote the lines to change, or use write_file for a whole file.", "old_text is empty")
	case old.info == nil:
		return "", "", fileFailure(old.path, fs.ErrNotExist)
	case isBinary([]byte(old.content[:min(len(old.content), sniffBytes)])):
		return "", "", fail("binary_file", "Only text files can be edited.", "%s is a binary or UTF-16 file", old.path)
	}
	text, from, to := toLF(old.content), toLF(in.OldText), toLF(in.NewText)
	if from == to {
		return "", "", fail("no_change", "Put the changed text in new_text.", "old_text and new_text are the same")
	}
	at := strings.Index(text, from)
	if at < 0 {
		return "", "", fail("no_match", noMatchAdvice(text, from), "old_text is not in %s", old.path)
	}
	if next := strings.Index(text[at+1:], from); next >= 0 {
		return "", "", fail("ambiguous_match", "Add the lines around it to old_text, until it occurs only once.",
			"old_text occurs %d times in %s, first at lines %d and %d",
			max(strings.Count(text, from), 2), old.path, lineAt(text, at), lineAt(text, at+1+next))
	}

	// Replace only the part that differs, so that the common prefix and suffix keep
	// their original line endings.
	for from != "" && to != "" && from[0] == to[0] {
		from, to, at = from[1:], to[1:], at+1
	}
	for from != "" && to != "" && from[len(from)-1] == to[len(to)-1] {
		from, to = from[:len(from)-1], to[:len(to)-1]
	}
	start := advance(old.content, 0, at)
	end := advance(old.content, start, len(from))
	content = old.content[:start] + strings.ReplaceAll(to, "\n", lineEnding(old.content, start)) + old.content[end:]
	return content, fmt.Sprintf("Edited %s at line %d.", old.path, lineAt(text, at)), nil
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

// noMatchAdvice tells the model how to correct an old_text that is not in the file.
func noMatchAdvice(text, wanted string) string {
	squeeze := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	first, _, _ := strings.Cut(strings.TrimSpace(wanted), "\n")
	at := strings.Index(text, strings.TrimSpace(first))
	switch {
	case first != "" && strings.Contains(squeeze(text), squeeze(wanted)):
		return "The file has this text with other spaces, tabs or line breaks. Read it again and copy them exactly."
	case first != "" && at >= 0:
		return fmt.Sprintf("Its first line is at line %d, but what follows differs. Read the file there and copy the text exactly.", lineAt(text, at))
	}
	return "Read the file again and copy the text exactly, without the line numbers."
}
