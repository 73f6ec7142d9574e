// Package git runs the git program for Belay itself, and finds the repository that a
// folder belongs to.
//
// These commands run outside the sandbox, on repositories that an agent has worked in. So
// each one is given its git directory, and does not discover it, and none runs a hook.
package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/internal/text/clip"
)

const maxErrorBytes = 1000

// ErrMissing means that git is not installed.
var ErrMissing = errors.New("git is not installed")

// Program runs git commands on one repository.
type Program struct {
	// Dir is the folder in which the commands run.
	Dir string
	// Env holds variables that are added to this process's, such as GIT_DIR.
	Env []string
}

// Error is a command that ran and failed.
type Error struct {
	Command  string
	ExitCode int
	Stderr   string
}

func (e *Error) Error() string { return fmt.Sprintf("git %s: %s", e.Command, e.Stderr) }

// ExitedWith reports whether err is from a command that exited with the given status.
func ExitedWith(err error, status int) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.ExitCode == status
}

// Run runs a command, and copies its output to stdout. stdin and stdout may be nil.
func (p Program) Run(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	options := []string{"-c", "core.hooksPath=" + os.DevNull, "-c", "core.fsmonitor=false", "-c", "gc.auto=0", "-c", "maintenance.auto=false"}
	cmd := exec.CommandContext(ctx, "git", append(options, args...)...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = p.Dir, stdin, &stderr, time.Second
	// Git removes its lock files after an interrupt, and would leave them after a kill.
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.Env = slices.Concat(slices.DeleteFunc(os.Environ(), redirectsGit), []string{"LC_ALL=C", "GIT_TERMINAL_PROMPT=0"}, p.Env)

	err := runInto(ctx, cmd, stdout)
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case errors.Is(err, exec.ErrNotFound):
		return ErrMissing
	case exited:
		return &Error{Command: args[0], ExitCode: exit.ExitCode(), Stderr: clip.Line(stderr.String(), maxErrorBytes)}
	}
	return err
}

// runInto runs cmd, and copies all of its output, however slowly stdout takes it. As cmd.Stdout,
// the writer would have only cmd.WaitDelay to take what is left when the command exits.
func runInto(ctx context.Context, cmd *exec.Cmd, stdout io.Writer) error {
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	closeOutput := func() { _ = output.Close() } // A command that is still writing then ends.
	defer context.AfterFunc(ctx, closeOutput)()
	_, copyErr := io.Copy(cmp.Or(stdout, io.Discard), output)
	closeOutput()

	// ErrWaitDelay means that the command succeeded, and left a program that holds its standard error.
	if err := cmd.Wait(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return copyErr
}

// Output runs a command, and returns its output without the last newline. It returns the
// output of a command that failed too.
func (p Program) Output(ctx context.Context, args ...string) (string, error) {
	var stdout strings.Builder
	err := p.Run(ctx, nil, &stdout, args...)
	return strings.TrimSuffix(stdout.String(), "\n"), err
}

// WithIdentity returns git that commits with the user's identity or, if it knows none, with Belay's.
func (p Program) WithIdentity(ctx context.Context) Program {
	for _, role := range []string{"AUTHOR", "COMMITTER"} {
		if _, err := p.Output(ctx, "var", "GIT_"+role+"_IDENT"); err != nil {
			p.Env = append(slices.Clip(p.Env), "GIT_"+role+"_NAME=Belay", "GIT_"+role+"_EMAIL=belay@localhost")
		}
	}
	return p
}

// Fields splits the output of a command that was given -z.
func Fields(output string) []string {
	return strings.FieldsFunc(output, func(r rune) bool { return r == 0 })
}

// redirectsGit reports whether a variable could point git at another repository or index, as
// the variables do that git gives to its own hooks.
func redirectsGit(variable string) bool {
	harmless := []string{"GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_CONFIG_GLOBAL=", "GIT_CONFIG_NOSYSTEM=", "GIT_EXEC_PATH="}
	return strings.HasPrefix(variable, "GIT_") &&
		!slices.ContainsFunc(harmless, func(prefix string) bool { return strings.HasPrefix(variable, prefix) })
}
