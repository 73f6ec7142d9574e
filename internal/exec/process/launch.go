package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/belay/belay/internal/exec/sandbox"
)

// ownProgram is still the running program if an upgrade has replaced its file. Only Linux has it.
const ownProgram = "/proc/self/exe"

// launch starts the supervisor and hands it the lock, which r must hold. After
// an error the command has not started.
func (r *record) launch(cmd Command) error {
	// Sync the folders first. If a power cut removed the record, its absence would be
	// taken as proof that the command never ran.
	if err := errors.Join(syncDir(r.dir), syncDir(filepath.Dir(r.dir))); err != nil {
		return err
	}
	// The supervisor gets the locked descriptor. The caller keeps a newly opened one,
	// which does not share the lock and so can wait for it.
	watcher, err := os.Open(r.state.Name())
	if err != nil {
		return err
	}
	files := []*os.File{r.state, r.output, r.stop, r.input}
	defer r.state.Close()
	r.state = watcher

	if cmd.Loopback != "" && cmd.Sandbox.PrivateNetwork() {
		if joined, err := (Spool{filepath.Dir(r.dir)}).launchInSharedNetwork(cmd, files); joined || err != nil {
			return err
		}
	}
	program := ownProgram
	if runtime.GOOS != "linux" {
		if program, err = os.Executable(); err != nil {
			return err
		}
	}
	exited := make(chan struct{}, 1)
	ended := func() { exited <- struct{}{} }
	r.exited = exited
	return handOver(cmd, func(stdin *os.File) error {
		files := append([]*os.File{stdin}, files...)
		if useSpare(cmd.Sandbox, files, ended) {
			return nil
		}
		return startSupervisor(program, cmd.Sandbox, files, ended)
	})
}

// handOver has start begin a supervisor that reads from a pipe, and then writes the command to
// that pipe. If start fails, any supervisor that it has begun gets no command, and exits.
func handOver(cmd Command, start func(stdin *os.File) error) error {
	request, err := json.Marshal(cmd)
	if err != nil {
		return err
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer feed.Close()
	err = start(stdin)
	_ = stdin.Close()
	if err != nil {
		return fmt.Errorf("start the command's supervisor: %w", err)
	}
	_, err = feed.Write(request)
	return err
}

// startSupervisor starts a supervisor whose standard input is files[0], and which gets the other
// files from descriptor 3 on. It calls ended when the supervisor has exited.
func startSupervisor(program string, plan *sandbox.Plan, files []*os.File, ended func()) error {
	attr := &syscall.SysProcAttr{}
	plan.Isolate(attr)
	started, err := startDetached(program, supervisorName, attr, files)
	if err == nil {
		go reap(started, ended)
	}
	return err
}

func reap(child *os.Process, ended func()) {
	_, _ = child.Wait()
	ended()
}

// startDetached starts this program under another name, so that it outlives the caller.
func startDetached(program, name string, attr *syscall.SysProcAttr, files []*os.File) (*os.Process, error) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer null.Close()
	attr.Setsid = true
	return os.StartProcess(program, []string{name}, &os.ProcAttr{
		Dir: "/", Env: supervisorEnv(), Files: append([]*os.File{files[0], null, null}, files[1:]...), Sys: attr,
	})
}

// supervisorEnv returns only what the calling program may need in order to be loaded. The
// supervisor is not confined, so it must not get the command's variables: LD_PRELOAD could
// name a file that an earlier command wrote.
func supervisorEnv() []string {
	env := []string{} // nil would pass on all the caller's variables
	for _, name := range []string{"LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
