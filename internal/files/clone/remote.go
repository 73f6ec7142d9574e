package clone

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/internal/exec/git"
)

// defaultUsername is what GitHub wants beside a token. GitLab and Gitea accept any name.
const defaultUsername = "x-access-token"

// Remote is a repository to clone from and push to.
type Remote struct {
	URL string
	// TokenFile, if set, holds the password for an HTTP server. It is read at each use.
	TokenFile string
	Username  string
}

// program returns git with the remote's credentials. They are in its environment, because any
// process can read another's arguments.
func (r Remote) program(dir string) (git.Program, error) {
	settings := [][2]string{{"http.lowSpeedLimit", "1"}, {"http.lowSpeedTime", "120"}}
	if r.TokenFile != "" {
		written, err := os.ReadFile(r.TokenFile)
		if err != nil {
			return git.Program{}, fmt.Errorf("read the repository's token: %w", err)
		}
		token := strings.Trim(string(written), "\ufeff \t\r\n")
		login := base64.StdEncoding.EncodeToString([]byte(cmp.Or(r.Username, defaultUsername) + ":" + token))
		// After a redirect, git would send the header to the other server too.
		settings = append(settings, [2]string{"http." + r.URL + ".extraHeader", "Authorization: Basic " + login}, [2]string{"http.followRedirects", "false"})
	}
	program := git.Program{Dir: dir, Env: []string{fmt.Sprint("GIT_CONFIG_COUNT=", len(settings))}}
	for _, variable := range os.Environ() {
		if strings.HasPrefix(variable, "GIT_SSL_") || strings.HasPrefix(variable, "GIT_SSH") {
			program.Env = append(program.Env, variable)
		}
	}
	for i, setting := range settings {
		program.Env = append(program.Env, fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, setting[0]), fmt.Sprintf("GIT_CONFIG_VALUE_%d=%s", i, setting[1]))
	}
	return program, nil
}

// explain replaces git's message for the failures that have a known remedy. Git's own would advise
// things that a run's owner cannot do.
func explain(err error) error {
	failure, ok := errors.AsType[*git.Error](err)
	says := func(texts ...string) bool {
		return ok && slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(failure.Stderr, text) })
	}
	switch {
	case says("not found in upstream"):
		return ErrNoRef
	case says("terminal prompts disabled", "Authentication failed"):
		return errors.New("the server refuses the workers' login: their operator must set or renew the repository's token_file")
	case says("(fetch first)", "(non-fast-forward)"):
		return errors.New("somebody else has added a commit to the branch, so the push was rejected: take the run's diff instead")
	}
	return err
}

var (
	validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$`)
	validRef  = regexp.MustCompile(`^[\pL\pN_][\pL\pN._/+@#=-]*$`)
	// notInRef matches what git refuses in a name that has only valid characters.
	notInRef = regexp.MustCompile(`\.\.|/[./]|[./]$|\.lock(/|$)`)
)

const maxRefBytes = 200

// CheckName returns an error unless a name can be part of the name of a folder and of a branch.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("the repository %.80q is not valid: use its name in the workers' settings, which has 1 to 64 letters, digits, _ and -", name)
	}
	return nil
}

// CheckRef returns an error unless a text looks like the name of a branch or a tag.
func CheckRef(ref string) error {
	if len(ref) > maxRefBytes || !validRef.MatchString(ref) || notInRef.MatchString(ref) {
		return fmt.Errorf("the ref %.80q is not valid: use the name of a branch or a tag", ref)
	}
	return nil
}
