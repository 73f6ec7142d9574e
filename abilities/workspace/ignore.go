package workspace

import (
	"io"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const maxIgnoreBytes = 1 << 20

// ignoreRule is a line of a .gitignore file, as a glob.
type ignoreRule struct {
	base string // the folder that the rule applies to
	glob string
	// An anchored rule is matched against the path relative to base. Other rules are
	// matched against the file's name alone.
	anchored, foldersOnly, negated bool
}

// ignoreRules decides whether a path is ignored. As in git, the last matching rule
// wins. The caller must already have checked that none of the path's parent folders is
// ignored.
type ignoreRules []ignoreRule

func (rules ignoreRules) ignore(name string, isDir bool) bool {
	for _, rule := range slices.Backward(rules) {
		subject := path.Base(name)
		if rule.anchored {
			subject = strings.TrimPrefix(name, rule.base+"/")
		}
		if (isDir || !rule.foldersOnly) && doublestar.MatchUnvalidated(rule.glob, subject) {
			return !rule.negated
		}
	}
	return false
}

// literalBraces escapes braces, which are special in a doublestar glob but not to git.
var literalBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

func parseIgnoreRule(base, line string) (rule ignoreRule, ok bool) {
	glob := strings.TrimRight(line, " \r\n")
	if strings.HasSuffix(glob, `\`) && strings.HasPrefix(line[len(glob):], " ") {
		glob += " "
	}
	glob, rule.negated = strings.CutPrefix(glob, "!")
	glob, rule.foldersOnly = strings.CutSuffix(glob, "/")
	// In git, "dir/**" matches the contents of dir but not dir itself.
	if strings.HasSuffix(glob, "/**") {
		glob += "/*"
	}
	rule.base, rule.anchored = base, strings.Contains(glob, "/")
	rule.glob = literalBraces.Replace(strings.TrimPrefix(glob, "/"))
	return rule, rule.glob != "" && line[0] != '#' && doublestar.ValidatePattern(rule.glob)
}

// rulesOf returns the rules in a folder's .git/info/exclude and .gitignore files.
func (v *view) rulesOf(dir string) (rules ignoreRules) {
	for _, name := range []string{".git/info/exclude", ".gitignore"} {
		name = path.Join(dir, name)
		if _, err := v.root.Lstat(name); err != nil {
			continue
		}
		file, _, err := v.openFile(name)
		if err != nil {
			continue
		}
		text, _ := io.ReadAll(io.LimitReader(file, maxIgnoreBytes))
		_ = file.Close()
		for line := range strings.Lines(strings.TrimPrefix(string(text), byteOrderMark)) {
			if rule, ok := parseIgnoreRule(dir, line); ok {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// rulesAbove returns the rules that a folder inherits from its parents. If those rules
// ignore the folder itself, it returns none, because a caller who names an ignored
// folder wants to see its contents.
func (v *view) rulesAbove(folder string) (rules ignoreRules) {
	if folder == "." {
		return nil
	}
	dir := "."
	for part := range strings.SplitSeq(folder, "/") {
		rules = append(rules, v.rulesOf(dir)...)
		dir = path.Join(dir, part)
		if rules.ignore(dir, true) {
			return nil
		}
	}
	return rules
}
