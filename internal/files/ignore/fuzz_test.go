package ignore

import (
	"io/fs"
	"path"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/stretchr/testify/assert"
)

func FuzzTheLiteralEndsOfARuleNeverChangeItsAnswer(f *testing.F) {
	for _, seed := range [][2]string{{"*.log", "a/b.log"}, {"/a/**/b", "a/b"}, {"a/**", "a/b/c"}, {`\#[a-c]\ `, "#b "}, {"**/{x}?", "y/{x}z"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, line, name string) {
		rules := parse(".", line)
		if len(rules) != 1 || !fs.ValidPath(name) || !utf8.ValidString(line) || strings.Count(line, "*") > 8 {
			t.Skip()
		}
		subject := name
		if !rules[0].anchored {
			subject = path.Base(name)
		}
		assert.Equal(t, doublestar.MatchUnvalidated(rules[0].glob, subject) && !rules[0].negated, rules.Ignores(name, true))
	})
}

func FuzzAnEscapedNameIgnoresOnlyItself(f *testing.F) {
	for _, seed := range []string{"#a", "!a", "a ", "a  ", "{a,b}", `a\`, "[a]*?", "é"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if !fs.ValidPath(name) || strings.ContainsAny(name, "/\r\n") {
			t.Skip()
		}
		var line strings.Builder
		for _, r := range name {
			if strings.ContainsRune(`#! \*?[`, r) {
				line.WriteByte('\\')
			}
			line.WriteRune(r)
		}
		for _, end := range []string{"", "\n", "\r\n", "  \n"} {
			rules := parse(".", line.String()+end)
			assert.True(t, rules.Ignores("folder/"+name, false), "%q", line.String()+end)
			assert.False(t, rules.Ignores(name+"x", false) || rules.Ignores("x"+name, false))
		}
	})
}
