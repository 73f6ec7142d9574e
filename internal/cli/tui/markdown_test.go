package tui

import (
	"regexp"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/cli/terminal"
)

func drawnText(source string) string { return ansi.Strip(strings.Join(markdown(source, 80), "\n")) }

func TestMarkdownLosesNoText(t *testing.T) {
	for _, source := range []string{
		"a Vec<T> and <b>tags</b>", "<details>\nhidden\n</details>", "<!-- a comment -->", "f(&copy) && &amp; &#27;", "one\ntwo", "snake_case_name",
	} {
		assert.Equal(t, source, drawnText(source))
	}
	assert.Equal(t, "  <p>&lt;</p>", drawnText("```html\n<p>&lt;</p>\n```"))
	assert.Equal(t, "a ../docs/a.md b /etc/b", drawnText("[a](../docs/a.md) [b](/etc/b)"))
	assert.Equal(t, "a link http://example.com/?a=1&b=2", drawnText("[a link](http://example.com/?a=1&b=2)"))
}

func TestMarkdownThatIsNestedDeeplyIsShownAsItIs(t *testing.T) {
	source := strings.Repeat(">", 60) + " text"
	assert.Equal(t, source, drawnText(source))
}

// FuzzMarkdown checks that a text can do nothing to the terminal, and cannot conceal itself.
func FuzzMarkdown(f *testing.F) {
	for _, seed := range []string{
		"\x1b]0;title\a\x1b[2J", "&#27;[2J &#x1b;[8m &#155;2J &rlm; &NewLine;", "`&#27;[2J`", "[x](http://a/&#27;[2J)", "![&#7;](<a\ab>)", "<a href='&#27;'>",
		"| &#27;c |\n|---|\n| &#8238; |", "```&#27;\n\u009b2J\n```", "&\x00#27;", "\\&#27;c", "&\\#27;c", "[x](http://a/%1b[2J)", "&am*p*;#27;c",
		"~~&*#27;*[8mhidden~~", "~~&`#27;]52;c;aGk=`&`#7;`~~", "~~&`#x202e;`abc~~",
	} {
		f.Add(seed)
	}
	styles := regexp.MustCompile(`\x1b\[(?:(?:[0-49]|2[2-49]|[39][0-79]);?)*m`)
	f.Fuzz(func(t *testing.T, source string) {
		for _, line := range markdown(source, 40) {
			text := styles.ReplaceAllString(line, "")
			assert.Equal(t, terminal.Clean(text), text)
		}
	})
}
