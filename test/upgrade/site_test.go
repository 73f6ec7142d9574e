package upgrade

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakegmail"
)

var (
	oldFolder = flag.String("old", "", "the `folder` that has the earlier release's binaries, starter and worker")
	newFolder = flag.String("new", "", "the `folder` that has this code's binaries, belay and belay-worker")
	patience  = flag.Duration("patience", 3*time.Minute, "the limit of each wait")
)

// release holds the paths of one release's binaries.
type release struct{ belay, worker string }

// site is an installation of Belay with the services around it. Its environment holds no key or
// endpoint from outside the test.
type site struct {
	t             *testing.T
	dir           string
	env           []string
	earlier, this release
	// installed is the release whose belay command the user has.
	installed release
	// teamHarness is how a run names the team's harness.
	teamHarness string
	model       *scriptedModel
	gmail       *fakegmail.Server
}

// newSite returns a site that has the earlier release installed.
func newSite(t *testing.T) *site {
	if *oldFolder == "" || *newFolder == "" {
		t.Skip(`this test needs the binaries of two releases: run "make upgrade"`)
	}
	t.Parallel()
	s := &site{
		t: t, dir: t.TempDir(), model: &scriptedModel{}, gmail: fakegmail.New(t),
		earlier: release{filepath.Join(*oldFolder, "starter"), filepath.Join(*oldFolder, "worker")},
		this:    release{filepath.Join(*newFolder, "belay"), filepath.Join(*newFolder, "belay-worker")},
	}
	s.installed = s.earlier
	s.teamHarness = s.write("team.yaml", teamFile)
	s.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.folder("user"), "BELAY_HOME=" + s.folder("home"),
		"BELAY_MODEL=openai/fake", "GMAIL_BASE_URL=" + s.gmail.URL,
	}
	return s
}

// folder makes a folder in the site's own, and returns its path.
func (s *site) folder(name string) string {
	path := filepath.Join(s.dir, name)
	require.NoError(s.t, os.MkdirAll(path, 0o700))
	return path
}

// write saves a file in the site's folder, and returns its path.
func (s *site) write(name, content string) string {
	path := filepath.Join(s.folder(filepath.Dir(name)), filepath.Base(name))
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// read returns a file of the site's folder, or "" if there is none.
func (s *site) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(data)
}

// showOnFailure logs the end of a file if the test fails.
func (s *site) showOnFailure(name string) {
	s.t.Cleanup(func() {
		if text := s.read(name); s.t.Failed() {
			s.t.Logf("the end of %s:\n%s", name, text[max(0, len(text)-4000):])
		}
	})
}

// run runs a program to its end. An error includes its standard error.
func (s *site) run(program string, args ...string) (stdout string, _ error) {
	ctx, cancel := context.WithTimeout(context.Background(), *patience)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, s.env, &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return string(output), err
}

// belay runs the installed command, requires success, and returns its standard output.
func (s *site) belay(args ...string) string {
	s.t.Helper()
	output, err := s.run(s.installed.belay, args...)
	require.NoError(s.t, err)
	return output
}

// query runs the installed command with --json, and decodes what it prints.
func query[T any](s *site, args ...string) (value T) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.belay(append(args, "--json")...)), &value))
	return value
}

// await waits until a condition holds.
func (s *site) await(what string, holds func() bool) {
	s.t.Helper()
	for deadline := time.Now().Add(*patience); !holds(); time.Sleep(200 * time.Millisecond) {
		require.False(s.t, time.Now().After(deadline), "gave up waiting for %s", what)
	}
}
