package workspace

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/git"
)

// surroundings returns the source that tells the model where it is. sh is nil if the run has no
// shell. It is a source, and not part of the instructions, because a branch's name is not the
// host's own text, and the date changes.
func surroundings(id string, files folder, sh *shell) harness.Source {
	return harness.Source{ID: id + ":surroundings", Load: func(ctx context.Context, _ string) ([]harness.Entry, error) {
		lines := []string{
			"Workspace: " + quoted(files.path),
			"Date: " + time.Now().Format("Monday, 2006-01-02"),
			"System: " + runtime.GOOS + " on " + runtime.GOARCH,
			"Git: " + describeGit(ctx, files.path),
		}
		if sh != nil {
			lines = append(lines, "Commands: "+sh.describeSandbox())
		}
		return []harness.Entry{{Origin: "where you are working", Text: strings.Join(lines, "\n")}}, nil
	}}
}

func describeGit(ctx context.Context, workspace string) string {
	repository, found := git.Find(workspace)
	if !found {
		return "the workspace is not in a repository"
	}
	if !repository.OwnsDirectory(ctx) {
		return "the repository's git directory is elsewhere" // It may be somebody else's.
	}
	text := "on the branch " + cmp.Or(repository.Branch(ctx), "(none)")
	if repository.Dir != repository.Common {
		text += ", in a linked worktree"
	}
	if repository.Top != realPath(workspace) {
		text += fmt.Sprintf("; the repository starts above the workspace, at %s", quoted(repository.Top))
	}
	return text
}

func (s *shell) describeSandbox() string {
	if !s.system.Available() {
		return "they run with no sandbox"
	}
	writable := []string{"$TMPDIR (not /tmp)", "toolchain caches"}
	if s.options.Access == Write {
		writable = append([]string{"the workspace"}, writable...)
	}
	for _, path := range s.writable {
		writable = append(writable, quoted(path))
	}
	network := "They have no network unless a call asks for it."
	if s.network {
		network = "They have the network."
	} else if s.system.Namespaces {
		network += " They do reach each other on localhost."
	}
	return fmt.Sprintf("they run in a sandbox, and can write only to %s. Credentials are hidden. %s", english.WordSeries(writable, "and"), network)
}
