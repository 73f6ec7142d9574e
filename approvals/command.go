package approvals

import (
	"path"
	"slices"
	"strings"
)

var (
	// shells take a script as an argument.
	shells = strings.Fields("sh bash dash zsh ksh ash fish eval su watch trap")
	// launchers take a command as their arguments.
	launchers = strings.Fields("env sudo doas command builtin exec nohup nice ionice setsid stdbuf time timeout " +
		"xargs find busybox flock chroot unshare strace eval watch")
)

// program is the name of what a word would run, without its folder.
func (w word) program() string { return strings.ToLower(path.Base(w.text)) }

// find returns the index of the word that runs one of the programs, directly or
// through a launcher, or else -1.
func (c command) find(programs ...string) int {
	if len(c) > 0 && !slices.Contains(launchers, c[0].program()) {
		c = c[:1]
	}
	return slices.IndexFunc(c, func(w word) bool { return slices.Contains(programs, w.program()) })
}

func (c command) shell() int { return c.find(shells...) }

// startsWith is the strict match, for allowing.
func (c command) startsWith(prefix []string) bool {
	return len(c) >= len(prefix) && slices.EqualFunc(c[:len(prefix)], prefix, func(w word, want string) bool {
		return w == word{text: want}
	})
}

// resembles is the loose match, for asking and denying: the program in any
// folder, the flags in any order, and the other words in order among others.
func (c command) resembles(pattern []string) bool {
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
