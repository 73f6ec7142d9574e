package approvals

import (
	"path"
	"slices"
	"strings"
	"unicode"

	"mvdan.cc/sh/v3/syntax"
)

const (
	maxScriptBytes = 64 << 10
	maxScriptDepth = 4
)

// script is what can be learned about a shell command without running it.
//
// It serves two purposes. Allowing a command requires that all of it is
// understood, so commands is exact and any other syntax sets unsupported. Denying
// a command requires only a suspicion, so inner and files include everything that
// might be a command or a file name.
type script struct {
	// commands holds the simple commands, including those in substitutions.
	commands []command
	// unsupported is set if the script does more than run its commands: it writes a
	// file, sets a variable, loops, or uses syntax that shells read differently.
	unsupported bool

	// inner holds commands that may be run indirectly, such as the argument of sh -c.
	inner []command
	// files holds every word that may name a file.
	files []string
	// truncated holds the files that a redirection empties.
	truncated []string
	// unknownProgram is set if the script runs a program whose name cannot be read
	// from the text, as in "$X -rf".
	unknownProgram bool
}

// command is a simple command: a program and its arguments.
type command []word

// word is one word of a command, with its quotes removed.
type word struct {
	text string
	// computed is set if the word contains an expansion, so that text is not its whole
	// value.
	computed bool
	glob     bool
}

func parseScript(source string) script {
	var s script
	if source == "" {
		return s
	}
	// The parser skips some control characters that a shell treats as part of a word.
	s.unsupported = strings.ContainsFunc(source, func(r rune) bool { return unicode.IsControl(r) && r != '\n' && r != '\t' })
	s.read(source, 0)
	return s
}

// read adds the commands and file names of source to the script. depth counts the
// shells, such as sh -c, that source is nested in.
func (s *script) read(source string, depth int) {
	if len(source) > maxScriptBytes || depth > maxScriptDepth {
		s.scanWords(source)
		return
	}
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(source), "")
	if err != nil {
		s.scanWords(source)
		return
	}
	for node := range syntax.Preorder(file) {
		if depth == 0 && !supportedSyntax(node) {
			s.unsupported = true
		}
		switch node := node.(type) {
		case *syntax.CallExpr:
			s.addCommand(wordsOf(node.Args), depth)
		case *syntax.Stmt:
			s.addRedirections(node, depth)
		}
	}
}

// scanWords is the fallback for source that cannot be parsed. A shell still runs
// the lines before a syntax error, so every word is treated as a possible program
// and a possible file name.
func (s *script) scanWords(source string) {
	s.unsupported, s.unknownProgram = true, true
	words := command{{text: "eval"}}
	for text := range strings.FieldsFuncSeq(source, func(r rune) bool {
		return unicode.IsSpace(r) || strings.ContainsRune(";&|()<>`'\"\\", r)
	}) {
		words = append(words, word{text: text})
		s.addFile(word{text: text})
	}
	s.inner = append(s.inner, words)
}

func (s *script) addCommand(c command, depth int) {
	if len(c) == 0 {
		return
	}
	if depth == 0 {
		s.commands = append(s.commands, c)
	} else {
		s.inner = append(s.inner, c)
	}
	if c[0].computed || c[0].glob && c[0].text != "[" {
		s.unknownProgram = true
	}
	for _, w := range c {
		s.addFile(w)
	}
	if at := c.shell(); at >= 0 {
		for _, w := range c[at+1:] {
			s.unknownProgram = s.unknownProgram || w.computed
			s.read(w.text, depth+1)
		}
	}
}

// addRedirections records the files that a statement redirects. If the statement
// feeds a here-document or a here-string to a shell, that text is read as a
// script.
func (s *script) addRedirections(statement *syntax.Stmt, depth int) {
	call, _ := statement.Cmd.(*syntax.CallExpr)
	feedsShell := call != nil && len(statement.Redirs) > 0 && wordsOf(call.Args).shell() >= 0
	for _, redirection := range statement.Redirs {
		target := wordOf(redirection.Word)
		s.addFile(target)
		if op := redirection.Op; op == syntax.RdrOut || op == syntax.RdrClob || op == syntax.RdrAll {
			s.truncated = append(s.truncated, target.text)
		}
		if feedsShell && redirection.Hdoc != nil {
			s.read(wordOf(redirection.Hdoc).text, depth+1)
		} else if feedsShell && redirection.Op == syntax.WordHdoc {
			s.read(target.text, depth+1)
		}
	}
}

// addFile records the file names that a word may contain, including those inside
// words such as --file=x, HEAD:x and @x. A glob such as .e* counts as naming .env.
func (s *script) addFile(w word) {
	for name := range strings.FieldsFuncSeq(w.text, func(r rune) bool { return strings.ContainsRune("=:@", r) }) {
		s.files = append(s.files, name)
	}
	if matched, _ := path.Match(path.Base(w.text), ".env"); w.glob && matched && path.Base(w.text)[0] == '.' {
		s.files = append(s.files, path.Join(path.Dir(w.text), ".env"))
	}
}

// supportedSyntax reports whether a syntax node only joins commands, quotes words
// or discards output, and means the same in sh and bash.
func supportedSyntax(node syntax.Node) bool {
	switch node := node.(type) {
	case *syntax.File, *syntax.BinaryCmd, *syntax.Subshell, *syntax.Block, *syntax.IfClause,
		*syntax.CallExpr, *syntax.Word, *syntax.Lit:
		return true
	case *syntax.Stmt:
		return !node.Background
	case *syntax.SglQuoted:
		return !node.Dollar
	case *syntax.DblQuoted:
		return !node.Dollar
	case *syntax.CmdSubst:
		return !node.Backquotes && !node.TempFile && !node.ReplyVar
	case *syntax.ParamExp:
		// Only $NAME and ${NAME} are supported, with no operator or index.
		return node.Short && node.Index == nil ||
			node.Param != nil && int(node.End().Offset()-node.Pos().Offset()) == len("${}")+len(node.Param.Value)
	case *syntax.Redirect:
		return harmlessRedirection(node)
	}
	return false
}

func harmlessRedirection(r *syntax.Redirect) bool {
	target := wordOf(r.Word)
	if target.computed || target.glob || r.N != nil && r.N.Value != "1" && r.N.Value != "2" {
		return false
	}
	switch r.Op {
	case syntax.RdrOut, syntax.AppOut:
		return target.text == "/dev/null"
	case syntax.DplOut:
		return target.text == "1" || target.text == "2"
	case syntax.RdrIn:
		return target.text == "/dev/null" || inWorkspace(target.text)
	}
	return false
}

func wordsOf(words []*syntax.Word) command {
	c := make(command, len(words))
	for i, w := range words {
		c[i] = wordOf(w)
	}
	return c
}

func wordOf(source *syntax.Word) word {
	var (
		w    word
		text strings.Builder
		add  func(parts []syntax.WordPart, quoted bool)
	)
	add = func(parts []syntax.WordPart, quoted bool) {
		for _, part := range parts {
			switch part := part.(type) {
			case *syntax.Lit:
				text.WriteString(unescape(part.Value, quoted))
				if !quoted {
					w.glob = w.glob || strings.ContainsAny(part.Value, "*?[")
					w.computed = w.computed || strings.Contains(part.Value, "{")
				}
			case *syntax.SglQuoted:
				text.WriteString(part.Value)
				w.computed = w.computed || part.Dollar
			case *syntax.DblQuoted:
				add(part.Parts, true)
			default:
				w.computed = true
			}
		}
	}
	add(source.Parts, false)
	w.text = text.String()
	return w
}

func unescape(literal string, quoted bool) string {
	var text strings.Builder
	for i := 0; i < len(literal); i++ {
		if literal[i] == '\\' && i+1 < len(literal) && (!quoted || strings.IndexByte("$`\"\\", literal[i+1]) >= 0) {
			i++
		}
		text.WriteByte(literal[i])
	}
	return text.String()
}

// inWorkspace reports whether a path in a shell command stays below the current
// folder. It looks only at the text, and does not follow symbolic links.
func inWorkspace(name string) bool {
	return !strings.HasPrefix(name, "/") && !strings.HasPrefix(name, "~") && !slices.Contains(strings.Split(name, "/"), "..")
}
