// Package pagetext returns the text that a person sees in a message or a feed's entry.
package pagetext

import (
	"regexp"
	"strings"

	"github.com/PuerkitoBio/goquery"
	"golang.org/x/net/html"

	"github.com/belay/belay/internal/text/clip"
)

const snippetBytes = 200

var (
	hiddenStyle = regexp.MustCompile(`(?i)display\s*:\s*none`)
	// spaces also matches the invisible characters with which senders pad the preview of a message.
	// A single one of those, between two letters, is part of a word.
	spaces     = regexp.MustCompile(`[\p{Cf}\x{34f}]*[\t\r\p{Zs}][\t\r\p{Zs}\p{Cf}\x{34f}]*`)
	lineBreaks = regexp.MustCompile(` ?\n[ \n]*`)
)

// OfHTML returns the visible text of some HTML, with a line for each block.
func OfHTML(source string) string {
	page, err := goquery.NewDocumentFromReader(strings.NewReader(source))
	if err != nil {
		return ""
	}
	page.Find("head, style, script, template, [hidden]").Remove()
	page.Find("[style]").FilterFunction(func(_ int, s *goquery.Selection) bool { return hiddenStyle.MatchString(s.AttrOr("style", "")) }).Remove()
	for _, block := range page.Find("p, div, br, li, tr, td, th, h1, h2, h3, h4, h5, h6, blockquote, pre").Nodes {
		block.Parent.InsertBefore(&html.Node{Type: html.TextNode, Data: "\n"}, block)
		block.AppendChild(&html.Node{Type: html.TextNode, Data: "\n"})
	}
	return Tidy(page.Text())
}

// Tidy removes the padding and the empty lines from a text.
func Tidy(text string) string {
	return strings.TrimSpace(lineBreaks.ReplaceAllString(spaces.ReplaceAllString(text, " "), "\n"))
}

// Snippet returns the start of a text, on one line.
func Snippet(text string) string { return clip.Line(clip.Head(text, 4*snippetBytes), snippetBytes) }
