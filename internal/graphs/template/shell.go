package template

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// parseCommand parses a template for a shell command, and sets up each hole so
// that the shell reads its value as plain text. A value is put in single quotes.
// If the hole is inside the command's own quotes, those are closed before the
// value and reopened after it.
//
// The command is parsed twice, with a random marker in place of each value. The
// first pass finds the quotes around each hole. The second adds the quoting, and
// verifies that each marker is now a single-quoted word in a place where the shell
// does not evaluate it. If any is not, the template is refused.
func parseCommand(text string) (template, error) {
	t, err := parse(text)
	if err != nil || len(t.holes) == 0 {
		return t, err
	}
	c := command{template: t, prefix: "v" + rand.Text()}
	for i := range c.holes {
		c.holes[i].quote = func(marker string) string { return marker }
	}
	if err := c.visit(func(hole int, path []syntax.Node) { c.holes[hole].quote = quoting(enclosingQuote(path)) }); err != nil {
		return t, err
	}
	safe := make([]bool, len(c.holes))
	if err := c.visit(func(hole int, path []syntax.Node) {
		word, quoted := path[len(path)-1].(*syntax.SglQuoted)
		safe[hole] = quoted && !word.Dollar && word.Value == c.marker(hole) && !slices.ContainsFunc(path, evaluatesWords)
	}); err != nil {
		return t, err
	}
	if i := slices.Index(safe, false); i >= 0 {
		return t, fmt.Errorf("${%.80s} stands where the shell could run its value: "+
			"keep it out of here-documents, backquotes, arithmetic, [[ ]], declarations with options, comments and the shell's own ${…}", c.holes[i].source)
	}
	return t, nil
}

// command is a template for a shell command. prefix is the random start of its
// markers, which the command's own text cannot contain.
type command struct {
	template
	prefix string
}

func (c command) marker(hole int) string { return c.prefix + strconv.Itoa(hole) + "_" }

// visit parses the command with a marker in each hole. For each marker that it
// finds, it calls f with the syntax nodes that enclose it, outermost first.
func (c command) visit(f func(hole int, path []syntax.Node)) error {
	var marked strings.Builder
	for i, h := range c.holes {
		marked.WriteString(c.literals[i] + h.quote(c.marker(i)))
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(marked.String()+c.literals[len(c.holes)]), "")
	if err != nil {
		return fmt.Errorf("values cannot be quoted in a command that does not parse: %w", err)
	}
	markers := regexp.MustCompile(c.prefix + `(\d+)_`)
	var path []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
			return true
		}
		path = append(path, node)
		var text string
		switch node := node.(type) {
		case *syntax.Lit:
			text = node.Value
		case *syntax.SglQuoted:
			text = node.Value
		}
		for _, found := range markers.FindAllStringSubmatch(text, -1) {
			hole, _ := strconv.Atoi(found[1])
			f(hole, path)
		}
		return true
	})
	return nil
}

func enclosingQuote(path []syntax.Node) string {
	if word, ok := path[len(path)-1].(*syntax.SglQuoted); ok && !word.Dollar {
		return `'`
	}
	if _, ok := path[len(path)-2].(*syntax.DblQuoted); ok {
		return `"`
	}
	return ""
}

// quoting returns a function that single-quotes a value. open is the quote
// character that is already open at that point in the command, or "".
func quoting(open string) func(string) string {
	return func(value string) string { return open + `'` + strings.ReplaceAll(value, `'`, `'\''`) + `'` + open }
}

// evaluatesWords reports whether node is syntax in which the shell may evaluate
// even a single-quoted word.
func evaluatesWords(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop, *syntax.TestClause, *syntax.ParamExp:
		return true
	case *syntax.CmdSubst:
		return node.Backquotes
	case *syntax.Redirect:
		return node.Op == syntax.Hdoc || node.Op == syntax.DashHdoc || node.Op == syntax.DplOut
	case *syntax.DeclClause:
		// With an option such as -i or -a, the shell evaluates the assigned value.
		return slices.ContainsFunc(node.Args, func(arg *syntax.Assign) bool { return arg.Name == nil })
	case *syntax.Assign:
		return node.Index != nil || node.Name == nil
	case *syntax.ArrayElem:
		return node.Index != nil
	}
	return false
}
