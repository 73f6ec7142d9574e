package clone

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/internal/testkit/testenv"
)

func FuzzGitTakesAnAcceptedRefForAName(f *testing.F) {
	for _, seed := range []string{"main", "release/1.2", "v1.0+build", "-x", "a..b", "a@{1}", "a:b", "a/", "a//b", "a.", "a/.b", "a.lock", "a.lock/b"} {
		f.Add(seed)
	}
	git := testenv.Program(f, "git")
	f.Fuzz(func(t *testing.T, ref string) {
		if CheckRef(ref) != nil {
			t.Skip()
		}
		assert.False(t, strings.HasPrefix(ref, "-") || strings.HasPrefix(ref, "+"), "git would take %q for an option or a forced update", ref)
		assert.NoError(t, exec.Command(git, "check-ref-format", "refs/heads/"+ref).Run(), "git refuses %q", ref)
	})
}
