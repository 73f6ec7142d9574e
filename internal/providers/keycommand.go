package providers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/model"
)

const (
	// keyLifetime is how long a key from a command is reused. A key that expires
	// sooner is replaced when the server refuses it.
	keyLifetime       = 5 * time.Minute
	keyCommandTimeout = 30 * time.Second
	maxKeyBytes       = 16 << 10
)

// keyCommand gets API keys from an endpoint's key_command. Nothing that the
// command prints may appear in an error, because errors are stored and shown.
type keyCommand struct {
	provider string
	args     []string
	// vars override the variables of this process.
	vars environ.Vars

	// running is a lock that lets one call at a time run the command. It is a
	// channel so that a waiting call can be cancelled.
	running chan struct{}
	cached  atomic.Pointer[cachedKey]
}

type cachedKey struct {
	value   string
	expires time.Time
}

func newKeyCommand(provider string, args []string, vars environ.Vars) *keyCommand {
	c := &keyCommand{provider: provider, args: args, vars: vars, running: make(chan struct{}, 1)}
	c.cached.Store(&cachedKey{})
	return c
}

// latest returns the last key that the command printed, without running it.
func (c *keyCommand) latest() string { return c.cached.Load().value }

// key returns the cached key, unless it has expired or is the one that the server
// refused. Calls that were refused the same key share one run of the command.
func (c *keyCommand) key(ctx context.Context, refused string) (string, error) {
	select {
	case c.running <- struct{}{}:
		defer func() { <-c.running }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if cached := c.cached.Load(); cached.value != refused && time.Now().Before(cached.expires) {
		return cached.value, nil
	}
	key, err := c.run(ctx)
	if err != nil {
		// The command may depend on a network or a sign-in, so a later try can succeed.
		return "", &model.Error{Kind: model.Unreachable, Message: fmt.Sprintf(
			"providers.%s.key_command %v: run it in a terminal to see why", c.provider, err)}
	}
	c.cached.Store(&cachedKey{value: key, expires: time.Now().Add(keyLifetime)})
	return key, nil
}

// run runs the command once. Its error completes a sentence about the command.
func (c *keyCommand) run(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, keyCommandTimeout)
	defer cancel()
	var output keyOutput
	program := c.args[0]
	if filepath.Base(program) == program {
		program = cmp.Or(sandbox.Program(c.vars.Get, program), program)
	}
	cmd := exec.CommandContext(ctx, program, c.args[1:]...)
	cmd.Env = append(os.Environ(), c.vars.List()...)
	cmd.Stdout = &output
	// In a session of its own the command cannot prompt on a terminal, and a
	// timeout also ends the programs that it started.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// The command may leave an agent running that holds its output open.
	cmd.WaitDelay = time.Second

	err := cmd.Run()
	key := strings.TrimSpace(string(output))
	switch {
	case ctx.Err() != nil:
		return "", errors.New("did not finish in time")
	case len(output) > maxKeyBytes:
		return "", errors.New("printed more than a key")
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		return "", fmt.Errorf("failed (%w)", err)
	case key == "":
		return "", errors.New("printed nothing")
	case !transport.Printable(key):
		return "", errors.New("printed more than one line, or a character that no key has")
	}
	return key, nil
}

// keyOutput collects a command's output, and refuses more once it exceeds maxKeyBytes.
type keyOutput []byte

func (o *keyOutput) Write(p []byte) (int, error) {
	if len(*o) > maxKeyBytes {
		return 0, errors.New("too much output")
	}
	*o = append(*o, p...)
	return len(p), nil
}
