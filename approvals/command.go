package approvals

import (
	"path"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/foldname"
)

var (
	// shells are the programs that run an argument as a shell script.
	shells = strings.Fields("sh bash dash zsh ksh ash fish eval su watch trap")
	// launchers are the programs that run their arguments as another command.
	launchers = strings.Fields("env sudo doas command builtin exec nohup nice ionice setsid stdbuf time timeout " +
		"xargs find busybox flock chroot unshare strace eval watch")
)

// program returns the name of the program that the word would run, in lower case
// and without its folder.
func (w word) program() string { return foldname.Fold(path.Base(w.text)) }

// find returns the index of the word that runs one of the programs, either
// directly or through a launcher such as env. It returns -1 if there is none.
func (c command) find(programs ...string) int {
	if len(c) > 0 && !slices.Contains(launchers, c[0].program()) {
		c = c[:1]
	}
	return slices.IndexFunc(c, func(w word) bool { return slices.Contains(programs, w.program()) })
}

func (c command) shell() int { return c.find(shells...) }

// startsWith reports whether the command begins with exactly these words, free of
// globs and expansions. Allow rules use this strict match.
func (c command) startsWith(prefix []string) bool {
	return len(c) >= len(prefix) && slices.EqualFunc(c[:len(prefix)], prefix, func(w word, want string) bool {
		return w == word{text: want}
	})
}

// matchesLoosely is the match that ask and deny rules use. The program may be in
// any folder, and the pattern's flags may come in any order. Its other words must
// appear in order, but need not be adjacent.
func (c command) matchesLoosely(pattern []string) bool {
	at := c.find(word{text: pattern[0]}.program())
	if at < 0 {
		return false
	}
	args, rest := c[at+1:], c[at+1:]
	for _, want := range pattern[1:] {
		if strings.HasPrefix(want, "-") {
			if !args.hasFlag(want) {
				return false
			}
			continue
		}
		next := slices.IndexFunc(rest, func(w word) bool { return w.text == want })
		if next < 0 {
			return false
		}
		rest = rest[next+1:]
	}
	return true
}

// hasFlag reports whether the command has the flag. Short flags may be combined or
// separate, so "-rf" is found in "-f -r".
func (c command) hasFlag(flag string) bool {
	if strings.HasPrefix(flag, "--") {
		return slices.ContainsFunc(c, func(w word) bool { return w.text == flag || strings.HasPrefix(w.text, flag+"=") })
	}
	var letters strings.Builder
	for _, w := range c {
		if strings.HasPrefix(w.text, "-") && !strings.HasPrefix(w.text, "--") {
			letters.WriteString(w.text)
		}
	}
	return !strings.ContainsFunc(flag, func(letter rune) bool { return !strings.ContainsRune(letters.String(), letter) })
}
