// Package ignore decides which paths of a workspace git would ignore. It reads .gitignore
// files itself, so it also works outside a repository.
package ignore

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/belay/belay/internal/exec/git"
)

const (
	maxFileBytes   = 1 << 20
	metacharacters = `*?[]\{}`
)

// rule is a line of a .gitignore file, as a glob.
type rule struct {
	// The rule applies to the folder base. If its file is above the workspace, base is "."
	// and above is the path from the file's folder to the workspace, with a final slash.
	base, above string
	glob        string
	// prefix and suffix are the glob's literal ends. They rule out most paths much faster
	// than matching does.
	prefix, suffix string
	// An anchored rule is matched against the path relative to its folder. Other rules are
	// matched against the file's name alone.
	anchored, foldersOnly, negated bool
}

// Rules are the rules that apply in one folder. As in git, the last matching rule wins.
type Rules []rule

// Everything returns the rules that apply inside a folder that is itself ignored.
func Everything() Rules { return parse(".", "*") }

// Ignores reports whether a path, relative to the workspace, is ignored. The caller must
// already have checked that none of the path's parent folders is.
func (rules Rules) Ignores(name string, isFolder bool) bool {
	base := path.Base(name)
	for i := len(rules) - 1; i >= 0; i-- {
		rule, subject := &rules[i], base
		if rule.foldersOnly && !isFolder || !hasSuffix(name, rule.suffix) {
			continue
		}
		if rule.anchored {
			subject = rule.above + strings.TrimPrefix(name, rule.base+"/")
		}
		if strings.HasPrefix(subject, rule.prefix) && doublestar.MatchUnvalidated(rule.glob, subject) {
			return !rule.negated
		}
	}
	return false
}

// hasSuffix is [strings.HasSuffix], made faster for the usual case in which the last bytes differ.
// It runs for every rule and every file.
func hasSuffix(name, suffix string) bool {
	return suffix == "" || name != "" && name[len(name)-1] == suffix[len(suffix)-1] && strings.HasSuffix(name, suffix)
}

// With returns the rules that apply inside a folder of the workspace, given those that apply
// in its parent. It adds the folder's .git/info/exclude and .gitignore.
func (rules Rules) With(workspace *os.Root, folder string) Rules {
	for _, name := range []string{".git/info/exclude", ".gitignore"} {
		rules = append(slices.Clip(rules), parse(folder, read(workspace, path.Join(folder, name)))...)
	}
	return rules
}

// Above returns the rules that apply in the parent of a path of the workspace, including
// those of a repository that begins above the workspace. If they ignore one of the path's
// parent folders, it reports that, and returns no rules.
func Above(workspace *os.Root, name string) (rules Rules, inIgnoredFolder bool) {
	rules = inherited(workspace.Name())
	if name == "." {
		return rules, false
	}
	return rules.descend(workspace, path.Dir(name))
}

// descend returns the rules that apply inside a folder, unless they ignore it or a parent.
func (rules Rules) descend(root *os.Root, folder string) (_ Rules, ignored bool) {
	rules, dir := rules.With(root, "."), "."
	for part := range strings.SplitSeq(folder, "/") {
		if part == "." {
			continue
		}
		dir = path.Join(dir, part)
		if rules.Ignores(dir, true) {
			return nil, true
		}
		rules = rules.With(root, dir)
	}
	return rules, false
}

// inherited returns the rules of the enclosing repository that are not in the workspace's own
// files. If the repository ignores the workspace, its rules are not meant for it.
func inherited(workspace string) Rules {
	repository, found := git.Find(workspace)
	resolved, err := filepath.EvalSymlinks(workspace)
	if !found || err != nil {
		return nil
	}
	var rules Rules
	if common, err := os.OpenRoot(repository.Common); err == nil {
		rules = parse(".", read(common, "info/exclude"))
		_ = common.Close()
	}
	within, err := filepath.Rel(repository.Top, resolved)
	if err != nil || within == "." {
		return rules
	}
	top, err := os.OpenRoot(repository.Top)
	if err != nil {
		return nil
	}
	defer top.Close()
	if rules, _ = rules.descend(top, path.Dir(within)); rules.Ignores(within, true) {
		return nil
	}
	for i, rule := range rules {
		rules[i].base, rules[i].above = ".", strings.TrimPrefix(within, rule.base+"/")+"/"
	}
	return rules
}

// read returns the text of a regular file. Like git, it does not follow a link.
func read(root *os.Root, name string) string {
	if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxFileBytes))
	return strings.TrimPrefix(string(text), "\uFEFF")
}

func parse(base, text string) (rules Rules) {
	for line := range strings.Lines(text) {
		if rule, ok := parseRule(base, line); ok {
			rules = append(rules, rule)
		}
	}
	return rules
}

// literalBraces escapes braces, which are special in a doublestar glob but not to git.
var literalBraces = strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`)

func parseRule(base, line string) (r rule, ok bool) {
	glob := strings.TrimRight(line, " \r\n")
	// A final backslash escapes the space after it, unless it is itself escaped.
	if backslashes := len(glob) - len(strings.TrimRight(glob, `\`)); backslashes%2 == 1 && strings.HasPrefix(line[len(glob):], " ") {
		glob += " "
	}
	glob, r.negated = strings.CutPrefix(glob, "!")
	glob, r.foldersOnly = strings.CutSuffix(glob, "/")
	// In git, "dir/**" matches the contents of dir but not dir itself.
	if strings.HasSuffix(glob, "/**") {
		glob += "/*"
	}
	r.base, r.anchored = base, strings.Contains(glob, "/")
	r.glob = literalBraces.Replace(strings.TrimPrefix(glob, "/"))

	r.prefix = r.glob
	if first := strings.IndexAny(r.glob, metacharacters); first >= 0 {
		r.prefix = r.glob[:first]
	}
	r.suffix = r.glob[strings.LastIndexAny(r.glob, metacharacters+"/")+1:]
	return r, r.glob != "" && line[0] != '#' && doublestar.ValidatePattern(r.glob)
}
