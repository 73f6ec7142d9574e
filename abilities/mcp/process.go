package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/text/clip"
)

// exitGrace is how long a server has to exit after its input is closed, and again
// after it is sent SIGTERM.
const exitGrace = time.Second

// writeGrace is how long a write to a server may go on after it has been cancelled.
const writeGrace = time.Second

// inherited lists the environment variables that every server gets. The worker's
// other variables may hold secrets, so a server gets only those that it is
// configured with.
var inherited = []string{
	"HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER",
	"APPDATA", "LOCALAPPDATA", "PATHEXT", "SYSTEMROOT", "TEMP", "USERPROFILE",
}

// process is the transport to a server that runs as a child process and uses its
// standard streams. Unlike the SDK's transport, it also ends the server's own
// children. Launchers such as npx would otherwise leave the real server running.
type process struct {
	server Server
	dir    string

	sdk.Connection
	cmd   *exec.Cmd
	stdin *os.File
	// stalled is set once stdin has been closed to end a write.
	stalled atomic.Bool
	// printed holds the end of standard error, and of what is not a message on
	// standard output.
	printed tail
	exited  chan struct{}
}

// Connect starts the server.
func (p *process) Connect(ctx context.Context) (sdk.Connection, error) {
	// Starting a program in a missing folder reports that the program is missing.
	if _, err := os.Stat(p.dir); p.dir != "" && err != nil {
		return nil, fmt.Errorf("the program's working folder: %w", err)
	}
	program, err := p.program()
	if err != nil {
		return nil, err
	}
	// These pipes are made by hand because Cmd.Wait closes a command's own pipes, even
	// if some output has not been read.
	childIn, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childIn.Close()
	stdout, childOut, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	defer childOut.Close()

	cmd := exec.Command(program, p.server.Command[1:]...)
	cmd.Dir, cmd.Env = p.dir, p.server.programEnvironment()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, &p.printed
	cmd.WaitDelay = exitGrace
	leadGroup(cmd)
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, stdin.Close(), stdout.Close())
	}
	p.cmd, p.stdin, p.exited = cmd, stdin, make(chan struct{})
	go func() {
		_ = cmd.Wait()
		killGroup(cmd.Process)
		close(p.exited)
	}()
	p.Connection, err = (&sdk.IOTransport{Reader: newMessageReader(stdout, &p.printed), Writer: stdin, MaxLineLength: maxMessageBytes}).Connect(ctx)
	return p, err
}

// program returns the path of the program to start. A PATH that a .mcp.json file gives
// the server is searched before that of the run.
func (p *process) program() (string, error) {
	name := p.server.Command[0]
	if filepath.Base(name) != name {
		return name, nil
	}
	path := cmp.Or(sandbox.Program(environ.Vars(p.server.expanded.env).Get, name), sandbox.Program(p.server.vars().Get, name))
	if path == "" {
		return "", &exec.Error{Name: name, Err: exec.ErrNotFound}
	}
	return path, nil
}

// programEnvironment returns the variables of the server's program.
func (s Server) programEnvironment() []string {
	run := s.vars()
	vars := run.Only(slices.Concat(inherited, s.passed)...)
	if s.environ != nil {
		maps.Copy(vars, run.Toolchain())
	}
	for name, variable := range s.EnvFrom {
		vars[name] = run[variable]
	}
	maps.Copy(vars, s.expanded.env)
	return vars.List()
}

// Write sends a message and records its delivery.
func (p *process) Write(ctx context.Context, message jsonrpc.Message) error {
	select {
	case <-p.exited:
		return errors.New("the server has exited")
	case <-ctx.Done():
		return ctx.Err()
	default:
	}
	if p.stalled.Load() {
		return errors.New("the server has stopped reading")
	}
	deliveryFrom(ctx).taken.Store(true)
	written := make(chan struct{})
	defer close(written)
	defer context.AfterFunc(ctx, func() { p.interruptWrite(written) })()
	return p.Connection.Write(ctx, message)
}

// interruptWrite ends a cancelled write. If the server has stopped reading, only closing the pipe can
// do that. But closing it also ends the server, so a write that is merely slow gets time to finish.
func (p *process) interruptWrite(written <-chan struct{}) {
	select {
	case <-written:
	case <-time.After(writeGrace):
		p.stalled.Store(true)
		_ = p.stdin.Close()
	}
}

// Close ends the server. It closes the server's input, then sends SIGTERM, and
// finally kills it.
func (p *process) Close() error {
	_ = p.stdin.Close()
	for _, insist := range []func(*os.Process){terminateGroup, killGroup} {
		select {
		case <-p.exited:
		case <-time.After(exitGrace):
			insist(p.cmd.Process)
		}
	}
	<-p.exited
	_ = p.Connection.Close() // Its only possible error is that the input is already closed.
	return nil
}

// explain ends a server that failed to connect. It adds to the error how the program
// exited and the last of what it printed, with secrets removed.
func (p *process) explain(err error) error {
	if p.Connection == nil {
		return err
	}
	_ = p.Close()
	if status := p.cmd.ProcessState.ExitCode(); status > 0 {
		err = fmt.Errorf("%w; the server exited with status %d", err, status)
	}
	printed := strings.TrimSpace(clip.Tail(p.server.redactor().Replace(p.printed.String()), maxErrorBytes/2))
	if printed != "" {
		err = fmt.Errorf("%w; the server printed: %s", err, printed)
	}
	return err
}

// tail keeps the end of what is written to it. It keeps much more than is ever
// shown, so that a secret in the part that is shown is whole and can be removed.
type tail struct {
	mu   sync.Mutex
	text string
}

func (t *tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = clip.Tail(t.text+string(data), 16<<10)
	return len(data), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text
}
