package console

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/html"
)

func FuzzMarkdownCannotRunLoadOrLeaveItsElement(f *testing.F) {
	for _, seed := range []string{
		"<script>x</script>", "a <img src=x onerror=y>", "[a](javascript:x) [b](https://example.com \"t\") <ftp://example.com>", "![a](https://example.com)",
		"```go\nfunc f() {}\n```", "| a |\n|:-:|\n| </td></table></div> |", "3. *a* ~~b~~ www.example.com", "[![a](b)](mailto:a@example.com)", "<!--\n</div>",
	} {
		f.Add(seed)
	}
	allowed := strings.Fields("a p br hr h1 h2 h3 h4 h5 h6 em strong del blockquote ul ol li pre code span table thead tbody tr th td")
	f.Fuzz(func(t *testing.T, source string) {
		var open []string
		for tokens := html.NewTokenizer(strings.NewReader(string(markdown(source)))); tokens.Next() != html.ErrorToken; {
			token := tokens.Token()
			if token.Type == html.TextToken {
				continue
			}
			require.Contains(t, allowed, token.Data)
			for _, attribute := range token.Attr {
				assert.Regexp(t, `^(href=(?i:https?:|mailto:)|rel=|start=|class=code-)`, attribute.Key+"="+attribute.Val)
			}
			if token.Type == html.EndTagToken {
				require.True(t, len(open) > 0 && open[len(open)-1] == token.Data, "</%s> closes no open element", token.Data)
				open = open[:len(open)-1]
			} else if token.Data != "br" && token.Data != "hr" {
				open = append(open, token.Data)
			}
		}
		assert.Empty(t, open, "these elements stay open")
	})
}
