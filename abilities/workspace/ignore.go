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
	base string // the file's folder
	glob string
	// anchored rules match the path from base, and others the name alone.
	anchored, foldersOnly, negated bool
}

// ignoreRules judge a path whose folders they have already let through. The
// last rule that matches decides.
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

// Braces mean nothing to git.
var literalBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

func parseIgnoreRule(base, line string) (rule ignoreRule, ok bool) {
	glob := strings.TrimRight(line, " \r\n")
	if strings.HasSuffix(glob, `\`) && strings.HasPrefix(line[len(glob):], " ") {
		glob += " "
	}
	glob, rule.negated = strings.CutPrefix(glob, "!")
	glob, rule.foldersOnly = strings.CutSuffix(glob, "/")
	if strings.HasSuffix(glob, "/**") { // what is inside, and not the folder itself
		glob += "/*"
	}
	rule.base, rule.anchored = base, strings.Contains(glob, "/")
	rule.glob = literalBraces.Replace(strings.TrimPrefix(glob, "/"))
	return rule, rule.glob != "" && line[0] != '#' && doublestar.ValidatePattern(rule.glob)
}

// rulesOf returns the rules that a folder adds.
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

// rulesAbove returns the rules that a folder inherits. Who names an ignored
// folder wants to see into it, so such a folder inherits none.
func (v *view) rulesAbove(folder string) (rules ignoreRules) {
	if folder == "." {
		return nil
	}
	dir := "."
	for part := range strings.SplitSeq(folder, "/") {
		rules = append(rules, v.rulesOf(dir)...)
		if dir = path.Join(dir, part); rules.ignore(dir, true) {
			return nil
		}
	}
	return rules
}
