package workspace

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
)

const (
	defaultLines = 400
	maxLines     = 2000
	maxLineBytes = 2000
	// maxPageBytes keeps a page small enough that the engine does not shorten it before
	// the model sees it.
	maxPageBytes = 15_000
	// maxCountedBytes is the largest file that is read to its end only to count its
	// lines.
	maxCountedBytes = 64 << 20
	// sniffBytes is how much of a file is searched for a NUL byte, which marks the file
	// as binary. Git uses the same amount.
	sniffBytes = 8000

	byteOrderMark = "\uFEFF"
)

type readArgs struct {
	Path      string `json:"path" jsonschema:"the file, relative to the workspace"`
	StartLine int    `json:"start_line,omitempty" jsonschema:"the first line to show; default 1"`
	MaxLines  int    `json:"max_lines,omitempty" jsonschema:"how many lines to show; default 400"`
}

func (f folder) readTool() harness.Tool {
	return harness.NewTool("read_file", description("read_file"), harness.ReadOnly, f.read,
		harness.Range("start_line", 0, math.MaxInt32), harness.Range("max_lines", 0, maxLines),
		harness.Inspect(func(ctx context.Context, in readArgs) (harness.Intent, error) { return f.inspectPath(ctx, in.Path) }))
}

func (f folder) read(ctx context.Context, in readArgs) (harness.Output, error) {
	v, name, err := f.open(in.Path)
	if err != nil {
		return harness.Output{}, err
	}
	defer v.close()
	file, info, err := v.openFile(name)
	if err != nil {
		return harness.Output{}, v.failure(name, err)
	}
	defer file.Close()

	sum := sha256.New()
	content := bufio.NewReaderSize(io.TeeReader(cancellable{ctx, file}, sum), 64<<10)
	head, _ := content.Peek(sniffBytes)
	switch kind := http.DetectContentType(head); {
	case slices.Contains(imageTypes, kind) && (isBinary(head) || !utf8.Valid(head)) && info.Size() <= maxFileBytes:
		image, err := io.ReadAll(io.LimitReader(content, maxFileBytes))
		text := fmt.Sprintf("[%s is an image (%s) of %d bytes]", name, kind, len(image))
		return harness.Output{Text: text, Media: &harness.Media{Images: [][]byte{image}}}, err
	case isBinary(head):
		return harness.Output{Text: fmt.Sprintf("[%s is a binary or UTF-16 file of %d bytes, and is not shown]", name, info.Size())}, nil
	case bytes.HasPrefix(head, []byte(byteOrderMark)):
		_, _ = content.Discard(len(byteOrderMark))
	}
	text, err := readLines(content, name, info.Size(), in)
	return harness.Output{Text: text, Memo: seen(name, hex.EncodeToString(sum.Sum(nil)))}, err
}

// imageTypes are the kinds of image that models take.
var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// readLines returns the page of a text file that a call asks for.
func readLines(lines *bufio.Reader, name string, size int64, in readArgs) (string, error) {
	first := max(in.StartLine, 1)
	p, err := readPage(lines, first, cmp.Or(in.MaxLines, defaultLines), size <= maxCountedBytes)
	switch {
	case err != nil:
		return "", fileFailure(name, err)
	case p.seen == 0:
		return fmt.Sprintf("[%s is empty]", name), nil
	case p.seen < first:
		return "", fail("out_of_range", fmt.Sprintf("Use a start_line from 1 to %d.", p.seen), "%s has only %s", name, count(p.seen, "line"))
	case p.last == p.seen:
		return p.text, nil
	case size > maxCountedBytes:
		return fmt.Sprintf("%s[lines %d-%d of a file of %d bytes; go on with start_line %d]", p.text, first, p.last, size, p.last+1), nil
	}
	return fmt.Sprintf("%s[lines %d-%d of %d; go on with start_line %d]", p.text, first, p.last, p.seen, p.last+1), nil
}

// page holds consecutive lines of a file, each prefixed with its number.
type page struct {
	text string
	last int // the number of the last line in text
	seen int // the number of the last line that was read
}

// readPage returns up to limit lines, starting at line number first. If countAll is
// set, it reads on to the end of the file, so that page.seen is the total number of
// lines.
func readPage(lines *bufio.Reader, first, limit int, countAll bool) (p page, err error) {
	var text strings.Builder
	for full := false; countAll || !full; {
		line, size, err := nextLine(lines, !full && p.seen+1 >= first)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return page{}, err
		}
		p.seen++
		if full || p.seen < first {
			continue
		}
		if len(line) < size {
			line += fmt.Sprintf("[… %d more bytes in this line]", size-len(line))
		}
		line = fmt.Sprintf("%d\t%s\n", p.seen, printable(line))
		full = p.seen-first >= limit || text.Len()+len(line) > maxPageBytes
		if !full {
			text.WriteString(line)
			p.last = p.seen
		}
	}
	p.text = text.String()
	return p, nil
}

// nextLine reads one line and returns its size without the line ending. If wanted is
// set, it also returns the line's first maxLineBytes. Its memory use does not depend on
// the length of the line.
func nextLine(lines *bufio.Reader, wanted bool) (start string, size int, err error) {
	for more := true; more; {
		var part []byte
		if part, more, err = lines.ReadLine(); err != nil {
			if size > 0 && errors.Is(err, io.EOF) {
				break
			}
			return "", 0, err
		}
		if wanted && size == 0 {
			start = clip.Head(string(part), maxLineBytes)
		}
		size += len(part)
	}
	return start, size, nil
}

func isBinary(data []byte) bool { return bytes.IndexByte(data[:min(len(data), sniffBytes)], 0) >= 0 }

// printable replaces invalid UTF-8 and NUL bytes, which JSON or a database's text
// column cannot hold.
func printable(s string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
}

// cancellable is a reader that fails once its context has ended.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}
