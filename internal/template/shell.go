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

// parseCommand parses a template for a shell command. Each value goes in single
// quotes, which first close any quotes that the command has opened. Parsing the
// command with marks for its values proves that the shell will read them so.
func parseCommand(text string) (template, error) {
	t, err := parse(text)
	if err != nil || len(t.holes) == 0 {
		return t, err
	}
	c := command{template: t, prefix: "v" + rand.Text()}
	for i := range c.holes {
		c.holes[i].quote = func(mark string) string { return mark }
	}
	if err := c.visit(func(hole int, path []syntax.Node) { c.holes[hole].quote = quoting(enclosingQuote(path)) }); err != nil {
		return t, err
	}
	inert := make([]bool, len(c.holes))
	if err := c.visit(func(hole int, path []syntax.Node) {
		word, quoted := path[len(path)-1].(*syntax.SglQuoted)
		inert[hole] = quoted && !word.Dollar && word.Value == c.mark(hole) && !slices.ContainsFunc(path, evaluatesWords)
	}); err != nil {
		return t, err
	}
	if i := slices.Index(inert, false); i >= 0 {
		return t, fmt.Errorf("${%.80s} stands where the shell could run its value: "+
			"keep it out of here-documents, backquotes, arithmetic, [[ ]], declarations with options, comments and the shell's own ${…}", c.holes[i].source)
	}
	return t, nil
}

type command struct {
	template
	prefix string
}

func (c command) mark(hole int) string { return c.prefix + strconv.Itoa(hole) + "_" }

// visit calls f with the syntax that leads to each hole.
func (c command) visit(f func(hole int, path []syntax.Node)) error {
	var marked strings.Builder
	for i, h := range c.holes {
		marked.WriteString(c.literals[i] + h.quote(c.mark(i)))
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(marked.String()+c.literals[len(c.holes)]), "")
	if err != nil {
		return fmt.Errorf("values cannot be quoted in a command that does not parse: %w", err)
	}
	marks := regexp.MustCompile(c.prefix + `(\d+)_`)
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
		for _, found := range marks.FindAllStringSubmatch(text, -1) {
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

func quoting(open string) func(string) string {
	return func(value string) string { return open + `'` + strings.ReplaceAll(value, `'`, `'\''`) + `'` + open }
}

// evaluatesWords reports syntax within which even a quoted word can act.
func evaluatesWords(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop, *syntax.TestClause, *syntax.ParamExp:
		return true
	case *syntax.CmdSubst:
		return node.Backquotes
	case *syntax.Redirect:
		return node.Op == syntax.Hdoc || node.Op == syntax.DashHdoc || node.Op == syntax.DplOut
	case *syntax.DeclClause:
		// With an option such as -i or -a, what is assigned is evaluated.
		return slices.ContainsFunc(node.Args, func(arg *syntax.Assign) bool { return arg.Name == nil })
	case *syntax.Assign:
		return node.Index != nil || node.Name == nil
	case *syntax.ArrayElem:
		return node.Index != nil
	}
	return false
}
