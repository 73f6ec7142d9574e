// Package doctest reads the README, CONTRIBUTING.md and the pages under docs/, so that
// tests can check what they show.
//
// The words after a code block's opening fence say what it is:
//
//	go FILE               a verbatim piece of that file
//	yaml FORMAT [NAME]    a file, or some keys of one, that the reader saves as NAME
//	sh [typing KEYS]      commands, and what the reader types at their prompt
//	text output           lines that the commands before it print; … stands for anything
//
// A last word "norun" marks a block that needs what a test does not have, and so is
// checked and not run. The tests of package cli hold the full list of kinds, and those
// of package e2e do the running.
package doctest

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/belay/belay/internal/testkit/testenv"
)

// Page is one Markdown file.
type Page struct {
	// Path is relative to the root of the repository.
	Path   string
	Blocks []Block
	// Spans holds the inline code in sentences and tables.
	Spans []string
	// Links holds the targets of links and images, and Anchors the names that GitHub
	// gives the headings.
	Links, Anchors []string
}

// Block is a code block.
type Block struct {
	// Place is PATH:LINE.
	Place string
	// Info holds the words after the opening fence, without "norun".
	Info  []string
	NoRun bool
	Text  string
}

// Pages returns the README, then CONTRIBUTING.md and every page under docs/.
func Pages(t testing.TB) (pages []Page) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(testenv.Root(), "docs"))
	require.NoError(t, err)
	pages = append(pages, Read(t, "README.md"), Read(t, "CONTRIBUTING.md"))
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".md" {
			pages = append(pages, Read(t, "docs/"+entry.Name()))
		}
	}
	return pages
}

// Read returns the page at a path from the top of the repository.
func Read(t testing.TB, path string) Page {
	t.Helper()
	source, err := os.ReadFile(filepath.Join(testenv.Root(), path))
	require.NoError(t, err)
	return parse(path, source)
}

func parse(path string, source []byte) Page {
	page := Page{Path: path}
	document := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser().Parse(text.NewReader(source))
	_ = ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) { // It returns no error.
		if !entering {
			return ast.WalkContinue, nil
		}
		switch node := node.(type) {
		case *ast.FencedCodeBlock, *ast.CodeBlock, *ast.HTMLBlock:
			page.Blocks = append(page.Blocks, newBlock(path, source, node))
		case *ast.CodeSpan:
			page.Spans = append(page.Spans, plain(node, source))
		case *ast.Link:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Image:
			page.Links = append(page.Links, string(node.Destination))
		case *ast.Heading:
			page.addAnchor(plain(node, source))
		}
		return ast.WalkContinue, nil
	})
	return page
}

func newBlock(path string, source []byte, node ast.Node) Block {
	line := strings.Count(string(source[:node.Pos()]), "\n") + 1
	b := Block{Place: fmt.Sprintf("%s:%d", path, line), Text: string(node.Lines().Value(source))}
	if fenced, ok := node.(*ast.FencedCodeBlock); ok && fenced.Info != nil {
		info, noRun := strings.CutSuffix(string(fenced.Info.Value(source)), " norun")
		b.Info, b.NoRun = strings.Fields(info), noRun
	}
	return b
}

// plain returns a node's text, on one line and without its markup.
func plain(node ast.Node, source []byte) string {
	if leaf, ok := node.(*ast.Text); ok {
		return strings.ReplaceAll(string(leaf.Value(source)), "\n", " ")
	}
	var b strings.Builder
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		b.WriteString(plain(child, source))
	}
	return b.String()
}

var notInAnchors = regexp.MustCompile(`[^\pL\pN _-]`)

func (p *Page) addAnchor(heading string) {
	name := strings.ReplaceAll(notInAnchors.ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	anchor := name
	for n := 1; slices.Contains(p.Anchors, anchor); n++ {
		anchor = fmt.Sprintf("%s-%d", name, n)
	}
	p.Anchors = append(p.Anchors, anchor)
}

// Is reports whether the words after the block's fence start with those of kind.
func (b Block) Is(kind string) bool {
	return strings.HasPrefix(strings.Join(b.Info, " ")+" ", kind+" ")
}

// With returns a YAML block's text, with each of the given "KEY: VALUE" lines added if
// the block lacks that key. This makes a complete file from an example that shows only
// some keys.
func (b Block) With(lines ...string) string {
	whole := b.Text
	for _, line := range lines {
		if key, _, _ := strings.Cut(line, ":"); !strings.Contains("\n"+b.Text, "\n"+key+":") {
			whole += line + "\n"
		}
	}
	return whole
}
