package console

import (
	"bytes"
	"cmp"
	"html/template"
	"regexp"
	"strings"
	"sync"

	"github.com/alecthomas/chroma/v2"
	chromahtml "github.com/alecthomas/chroma/v2/formatters/html"
	"github.com/alecthomas/chroma/v2/lexers"
	"github.com/alecthomas/chroma/v2/styles"
	"github.com/microcosm-cc/bluemonday"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer"
	goldmarkhtml "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"
)

// maxMarkdownBytes is the length beyond which a text is shown as it is. Formatting it could take long.
const maxMarkdownBytes = 64 << 10

var converter = sync.OnceValue(func() goldmark.Markdown {
	return goldmark.New(
		goldmark.WithExtensions(extension.Table, extension.Strikethrough, extension.Linkify),
		goldmark.WithRendererOptions(goldmarkhtml.WithHardWraps(), renderer.WithNodeRenderers(util.Prioritized(untrusted{}, 0))))
})

// sanitizer is a second defence. It allows only what the converter should have written.
var sanitizer = sync.OnceValue(func() *bluemonday.Policy {
	p := bluemonday.NewPolicy().RequireParseableURLs(true).AllowURLSchemes("http", "https", "mailto").RequireNoReferrerOnLinks(true)
	p.AllowElements("p", "br", "hr", "h1", "h2", "h3", "h4", "h5", "h6", "em", "strong", "del", "blockquote", "ul", "ol", "li",
		"pre", "code", "span", "table", "thead", "tbody", "tr", "th", "td")
	p.AllowAttrs("href").OnElements("a")
	p.AllowAttrs("start").Matching(bluemonday.Integer).OnElements("ol")
	p.AllowAttrs("class").Matching(regexp.MustCompile(`^code-[a-z0-9]+$`)).OnElements("span")
	return p
})

// markdown returns the HTML of an untrusted Markdown text.
func markdown(source string) template.HTML {
	var html bytes.Buffer
	if len(source) > maxMarkdownBytes || converter().Convert([]byte(source), &html) != nil {
		return template.HTML("<pre>" + template.HTMLEscapeString(source) + "</pre>")
	}
	return template.HTML(sanitizer().SanitizeBytes(html.Bytes()))
}

// untrusted renders the nodes that could run or load something. HTML stays text, and so do images,
// and links that are not to the web or to a mailbox.
type untrusted struct{}

func (untrusted) RegisterFuncs(r renderer.NodeRendererFuncRegisterer) {
	register := func(kind ast.NodeKind, render func(node ast.Node, source []byte, entering bool) string) {
		r.Register(kind, func(w util.BufWriter, source []byte, node ast.Node, entering bool) (ast.WalkStatus, error) {
			_, err := w.WriteString(render(node, source, entering))
			return ast.WalkContinue, err
		})
	}
	register(ast.KindRawHTML, renderRawHTML)
	register(ast.KindHTMLBlock, renderHTMLBlock)
	register(ast.KindFencedCodeBlock, renderCode)
	register(ast.KindLink, renderLink)
	register(ast.KindImage, renderImage)
}

var escape = template.HTMLEscapeString

func renderRawHTML(node ast.Node, source []byte, entering bool) string {
	if !entering {
		return ""
	}
	return escape(string(node.(*ast.RawHTML).Segments.Value(source)))
}

func renderHTMLBlock(node ast.Node, source []byte, entering bool) string {
	if !entering {
		return ""
	}
	text := string(node.Lines().Value(source))
	if block := node.(*ast.HTMLBlock); block.HasClosure() {
		text += string(block.ClosureLine.Value(source))
	}
	return "<pre>" + escape(text) + "</pre>"
}

var webAddress = regexp.MustCompile(`^(?i:https?://|mailto:)`)

func renderLink(node ast.Node, _ []byte, entering bool) string {
	target := string(node.(*ast.Link).Destination)
	switch isLink := webAddress.MatchString(target); {
	case isLink && entering:
		return `<a href="` + escape(target) + `">`
	case isLink:
		return "</a>"
	case entering:
		return ""
	}
	return " (" + escape(target) + ")"
}

func renderImage(node ast.Node, _ []byte, entering bool) string {
	if entering {
		return "[image: "
	}
	return " " + escape(string(node.(*ast.Image).Destination)) + "]"
}

func renderCode(node ast.Node, source []byte, entering bool) string {
	if !entering {
		return ""
	}
	code := string(node.Lines().Value(source))
	var html strings.Builder
	tokens, err := chroma.Coalesce(cmp.Or(lexers.Get(string(node.(*ast.FencedCodeBlock).Language(source))), lexers.Fallback)).Tokenise(nil, code)
	if err != nil || highlighter.Format(&html, styles.Fallback, tokens) != nil {
		return "<pre><code>" + escape(code) + "</code></pre>"
	}
	return "<pre><code>" + html.String() + "</code></pre>"
}

// highlighter writes classes, which static/console.css colours.
var highlighter = chromahtml.New(chromahtml.WithClasses(true), chromahtml.ClassPrefix("code-"), chromahtml.PreventSurroundingPre(true))
