package chaos

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// process is a program that is restarted whenever it dies, as systemd would do.
type process struct {
	mu sync.Mutex
	// running is set from when the program is ready until it is killed or exits.
	running *os.Process
	thawAt  time.Time
	frozen  bool
	// settings are the variables that a deploy can change.
	settings []string
}

// supervise keeps a program running until the trial ends. ready must return true when
// the program is ready, or false when its ctx is done, which means that the program has
// exited.
func (t *trial) supervise(p *process, name string, env, args []string, ready func(ctx context.Context, stdout io.Reader) bool) {
	log, err := os.Create(filepath.Join(t.dir, name+".log"))
	require.NoError(t, err)
	t.background.Go(func() {
		defer log.Close()
		for sleep(t.ctx, pollInterval) {
			cmd := exec.CommandContext(t.ctx, args[0], args[1:]...)
			cmd.Env, cmd.Stderr = slices.Concat(env, p.currentSettings(), []string{"HOME=" + filepath.Join(t.dir, name)}), log
			cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: t.group}
			stdout, err := cmd.StdoutPipe()
			if err == nil {
				err = cmd.Start()
			}
			if err != nil {
				t.violation("start %s: %v", name, err)
				return
			}
			alive, exited := context.WithCancel(t.ctx)
			go func() {
				_ = cmd.Wait()
				exited()
			}()
			// It may fail to start while the server is down, and is then tried again.
			if ready(alive, stdout) {
				p.swap(cmd.Process)
			}
			<-alive.Done()
			if p.swap(nil) != nil && t.ctx.Err() == nil {
				t.violation("%s exited by itself", name)
			}
		}
	})
}

func printsLine(_ context.Context, stdout io.Reader) bool { return bufio.NewScanner(stdout).Scan() }

func (p *process) swap(running *os.Process) (before *os.Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before, p.running = p.running, running
	return before
}

func (p *process) up() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.running != nil && !p.frozen
}

func (p *process) kill() {
	if running := p.swap(nil); running != nil {
		_ = running.Kill()
	}
}

// restartWith asks the program to stop, so that it starts again with other settings.
func (p *process) restartWith(settings []string) {
	p.mu.Lock()
	p.settings = settings
	p.mu.Unlock()
	if running := p.swap(nil); running != nil {
		_ = running.Signal(syscall.SIGTERM)
	}
}

func (p *process) currentSettings() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.settings
}

func (p *process) freeze(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	running := p.running
	if running == nil {
		return
	}
	_ = running.Signal(syscall.SIGSTOP)
	// The signal takes effect some time after it is sent. A worker that went on meanwhile would
	// be frozen at a later point than its fault names, such as after its last check of a lease.
	for deadline := time.Now().Add(d); !hasStopped(running.Pid) && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	p.frozen, p.thawAt = true, time.Now().Add(d)
	time.AfterFunc(d, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = running.Signal(syscall.SIGCONT)
		p.frozen = false
	})
}

// hasStopped reports whether every thread of a process is stopped. On a system without /proc,
// it reports true.
func hasStopped(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", pid))
	return !slices.ContainsFunc(threads, func(path string) bool {
		status, err := os.ReadFile(path)
		return err == nil && !bytes.Contains(status, []byte("(stopped)"))
	})
}

// frozenUntil returns the time at which the latest freeze ends.
func (p *process) frozenUntil() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.thawAt
}
