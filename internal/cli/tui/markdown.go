package tui

import (
	"bytes"
	"regexp"
	"strings"

	"charm.land/glamour/v2"
	glamourstyle "charm.land/glamour/v2/ansi"
	"github.com/charmbracelet/x/ansi"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"

	"github.com/belay/belay/internal/cli/terminal"
)

const (
	// A text that is longer, or nested more deeply, is shown as it is. Formatting it could take long.
	maxMarkdownBytes = 64 << 10
	maxMarkdownDepth = 24
	// maxTextWidth keeps paragraphs easy to read on a wide terminal.
	maxTextWidth = 120
)

// Glamour would turn "&#27;" into an escape character, and drop whatever looks like an HTML tag.
// While it works, these noncharacters stand in for the "&" and the "<".
const (
	ampersand = "\ufdd0"
	lessThan  = "\ufdd1"
)

// relativeLink goes in front of a relative path in a link, which Glamour would show as absolute.
const relativeLink = "x:\ufdd2"

var (
	protectMarks = strings.NewReplacer("&", ampersand, "\t", "    ")
	restoreMarks = strings.NewReplacer(ampersand, "&", lessThan, "<", relativeLink, "")
	// styleSequence matches the only kind of sequence that may reach the terminal.
	styleSequence = regexp.MustCompile("\x1b\\[[0-9;]*m")
	// hyperlink matches the sequence with which a text could lead somewhere other than it says.
	hyperlink = regexp.MustCompile("\x1b]8;[^\a\x1b]*(?:\a|\x1b\\\\)")
)

// markdown returns the lines that draw an untrusted Markdown text.
func markdown(source string, width int) []string {
	source = terminal.Clean(source)
	width = max(10, min(width, maxTextWidth)-1)
	drawn, ok := drawMarkdown(source, width)
	drawn = restoreMarks.Replace(hyperlink.ReplaceAllString(drawn, ""))
	if !ok || strings.ContainsFunc(styleSequence.ReplaceAllString(drawn, ""), terminal.IsControl) {
		return wrap(source, width)
	}
	var lines []string
	for line := range strings.SplitSeq(drawn, "\n") {
		lines = append(lines, trimPadding(line))
	}
	return terminal.Lines(strings.TrimLeft(strings.Join(lines, "\n"), "\n"))
}

// wrap breaks a clean text into rows, between words where it can.
func wrap(text string, width int) []string {
	return terminal.Lines(ansi.Wrap(strings.ReplaceAll(text, "\t", "    "), max(width, 2), ""))
}

func drawMarkdown(source string, width int) (drawn string, ok bool) {
	if len(source) > maxMarkdownBytes {
		return "", false
	}
	source, ok = protect([]byte(protectMarks.Replace(source)))
	if !ok {
		return "", false
	}
	renderer, err := glamour.NewTermRenderer(glamour.WithStyles(markdownStyle), glamour.WithWordWrap(width),
		glamour.WithChromaFormatter("terminal16"), glamour.WithPreservedNewLines())
	if err == nil {
		drawn, err = renderer.Render(source)
	}
	return drawn, err == nil
}

// protect marks the HTML tags and the relative links of a Markdown text. ok is false if the text is
// nested too deeply.
func protect(source []byte) (_ string, ok bool) {
	var tags []text.Segment
	marks := []string{"\x00", lessThan}
	depth, deepest := 0, 0
	// The function returns no error.
	_ = ast.Walk(goldmark.DefaultParser().Parse(text.NewReader(source)), func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if !entering {
			depth--
			return ast.WalkContinue, nil
		}
		depth++
		deepest = max(deepest, depth)
		switch node := node.(type) {
		case *ast.Link:
			if target := string(node.Destination); !strings.Contains(target, ":") && !strings.HasPrefix(target, "#") {
				marks = append(marks, "]("+target+")", "]("+relativeLink+target+")")
			}
		case *ast.RawHTML:
			tags = append(tags, node.Segments.Sliced(0, node.Segments.Len())...)
		case *ast.HTMLBlock:
			tags = append(tags, node.Lines().Sliced(0, node.Lines().Len())...)
			if node.HasClosure() {
				tags = append(tags, node.ClosureLine)
			}
		}
		return ast.WalkContinue, nil
	})
	// A clean text has no NUL, so that byte can mark each place without moving the later ones.
	for _, tag := range tags {
		copy(source[tag.Start:tag.Stop], bytes.ReplaceAll(source[tag.Start:tag.Stop], []byte("<"), []byte{0}))
	}
	return strings.NewReplacer(marks...).Replace(string(source)), deepest <= maxMarkdownDepth
}

var markdownStyle = func() (s glamourstyle.StyleConfig) {
	type style = glamourstyle.StylePrimitive
	yes := new(true)
	s.Heading.StylePrimitive = style{Bold: yes, BlockSuffix: "\n"}
	s.H1.Underline = yes
	s.Strong.Bold, s.Emph.Italic, s.Strikethrough.CrossedOut = yes, yes, yes
	s.BlockQuote.Indent, s.BlockQuote.IndentToken = new(uint(1)), new("▎ ")
	s.HorizontalRule = style{Faint: yes, Format: "\n────────\n"}
	s.List.LevelIndent = 2
	s.Item.BlockPrefix, s.Enumeration.BlockPrefix = "• ", ". "
	s.Task.Ticked, s.Task.Unticked = "[✓] ", "[ ] "
	s.Link.Underline, s.Image.Underline = yes, yes
	s.ImageText.Format = "Image: {{.text}}"
	s.Code.Color = new("6")
	s.CodeBlock.Margin = new(uint(2))
	s.DefinitionDescription.BlockPrefix = "\n: "

	red, green, yellow := style{Color: new("#ansidarkred")}, style{Color: new("#ansidarkgreen")}, style{Color: new("#ansibrown")}
	magenta, cyan, grey := style{Color: new("#ansipurple")}, style{Color: new("#ansiteal")}, style{Color: new("#ansidarkgray")}
	s.CodeBlock.Chroma = &glamourstyle.Chroma{
		Comment: grey, Keyword: magenta, KeywordType: cyan, NameBuiltin: cyan, NameTag: magenta, NameFunction: cyan,
		LiteralString: green, LiteralNumber: yellow, GenericDeleted: red, GenericInserted: green, GenericSubheading: grey,
	}
	return s
}()
