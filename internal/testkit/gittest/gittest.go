// Package gittest serves a real git repository over HTTP on loopback.
package gittest

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
)

// Token is the password that a [Server] wants.
const Token = "made-up-git-token"

// Server has one repository, whose default branch is "trunk".
type Server struct {
	URL string
	// TokenFile holds [Token], as an editor on Windows would save it.
	TokenFile string
	// Down makes the server answer 503.
	Down atomic.Bool

	t   testing.TB
	dir string
}

// Start starts a server for the length of a test. It runs a script in the repository first.
func Start(t testing.TB, script string) *Server {
	t.Helper()
	s := &Server{t: t, dir: filepath.Join(t.TempDir(), "site"), TokenFile: filepath.Join(t.TempDir(), "token")}
	require.NoError(t, os.WriteFile(s.TokenFile, []byte("\ufeff"+Token+"\r\n"), 0o600))
	testenv.Repository(t, s.dir)
	s.Run(script)
	backend := &cgi.Handler{
		Path: testenv.Program(t, "git"), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + filepath.Dir(s.dir), "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case s.Down.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case password != Token:
			w.WriteHeader(http.StatusUnauthorized)
		default:
			backend.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL + "/site"
	return s
}

// Run runs a shell script in the repository, and returns its output.
func (s *Server) Run(script string) string { return Run(s.t, s.dir, script) }

// Run runs a shell script in a folder, and returns its output without the last newline.
func Run(t testing.TB, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, []string{
		"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_GLOBAL=" + os.DevNull,
		"GIT_AUTHOR_NAME=Test", "GIT_COMMITTER_NAME=Test", "EMAIL=test@example.com",
	}
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return strings.TrimSuffix(string(output), "\n")
}
