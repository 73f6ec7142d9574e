package git

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// Control is a file or a folder that can make git run a program, because the repository's
// settings name it. It need not exist.
type Control struct {
	Path     string
	IsFolder bool
}

// commandKeys matches the settings whose value is a command.
var commandKeys = regexp.MustCompile(`^(alias\..+|pager\..+|` +
	`core\.(fsmonitor|editor|pager|askpass|sshcommand|gitproxy|alternaterefscommand)|sequence\.editor|interactive\.difffilter|` +
	`.+\.(clean|smudge|process|textconv|command|external|driver|cmd|helper|program|uploadpack|receivepack|update)|(diff|merge)tool\..+\.path)$`)

// Controls returns what the repository's settings make git read or run, apart from the git
// directory's own hooks and config: the folder of hooks, the targets of hooks that are links,
// included settings, and the scripts that commands such as filters and aliases name. home is
// the home folder of the user who will run git, whose own settings count too.
func (r Repository) Controls(ctx context.Context, home string) ([]Control, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	program := r.Program()
	program.Env = append(program.Env, "HOME="+home)
	listing, err := program.Output(ctx, "config", "--list", "--includes", "--show-origin", "-z")
	if errors.Is(err, ErrMissing) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("read the settings of the repository %s: %w", r.Top, err)
	}
	expand := func(base, path string) string {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			return filepath.Join(home, rest)
		}
		return absolute(base, path)
	}

	controls := linkTargets(filepath.Join(r.Common, "hooks"))
	for fields := Fields(listing); len(fields) >= 2; fields = fields[2:] {
		origin, isFile := strings.CutPrefix(fields[0], "file:")
		key, value, _ := strings.Cut(fields[1], "\n")
		switch {
		case !isFile || value == "":
		case key == "core.hookspath":
			controls = append(controls, hookControls(expand(r.Top, value))...)
		case strings.HasPrefix(key, "include") && strings.HasSuffix(key, ".path"):
			controls = append(controls, Control{Path: expand(filepath.Dir(absolute(r.Top, origin)), value)})
		case commandKeys.MatchString(key):
			for _, word := range strings.FieldsFunc(value, endsWord) {
				if info, err := os.Stat(expand(r.Top, word)); err == nil && info.Mode().IsRegular() {
					controls = append(controls, Control{Path: expand(r.Top, word)})
				}
			}
		}
	}
	return controls, nil
}

func endsWord(r rune) bool { return strings.ContainsRune(" \t\n!;&|()<>'\"`", r) }

// hookControls returns the controls for a folder of hooks. Husky points git at a folder
// named "_", whose hooks run the scripts in the folder above.
func hookControls(folder string) []Control {
	controls := linkTargets(folder)
	if filepath.Base(folder) == "_" {
		folder = filepath.Dir(folder)
	}
	return append(controls, Control{Path: folder, IsFolder: true})
}

// linkTargets returns the files that the links in a folder point to.
func linkTargets(folder string) (controls []Control) {
	if !isFolder(folder) {
		return nil
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if target, err := os.Readlink(filepath.Join(folder, entry.Name())); err == nil {
			controls = append(controls, Control{Path: absolute(folder, target)})
		}
	}
	return controls
}
