package process

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
)

const (
	stateFile   = "state"
	startedLine = "started\n"
	maxState    = 64 << 10
)

// record holds the open files of one key. The supervisor inherits them rather than
// opening them, because its sandbox hides their folder.
type record struct {
	dir                 string
	state, output, stop *os.File
}

func (s Spool) open(key string) (*record, error) {
	if key == "" || strings.ContainsAny(key, "./") {
		return nil, fmt.Errorf("%q is not the key of a command", key)
	}
	r := &record{dir: filepath.Join(s.Dir, key)}
	err := os.MkdirAll(r.dir, 0o700)
	open := func(name string) (f *os.File) {
		if err == nil {
			f, err = os.OpenFile(filepath.Join(r.dir, name), os.O_RDWR|os.O_CREATE, 0o600)
		}
		return f
	}
	r.state, r.output, r.stop = open(stateFile), open("output"), open("stop")
	if err != nil {
		r.close()
		return nil, fmt.Errorf("open the command's record: %w", err)
	}
	return r, nil
}

func (r *record) close() {
	for _, f := range []*os.File{r.state, r.output, r.stop} {
		_ = f.Close()
	}
}

func (r *record) tryLock() (bool, error) {
	err := syscall.Flock(int(r.state.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) || errors.Is(err, syscall.EINTR) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("lock the command's record", err)
}

func (r *record) stopRequested() bool {
	info, err := r.stop.Stat()
	return err == nil && info.Size() > 0
}

func (r *record) markStarted() error {
	if _, err := r.state.WriteAt([]byte(startedLine), 0); err != nil {
		return err
	}
	return r.state.Sync()
}

func (r *record) markEnded(result Result) error {
	line, err := json.Marshal(result)
	if err != nil {
		return err
	}
	if err := r.output.Sync(); err != nil {
		return err
	}
	if _, err := r.state.WriteAt(line, int64(len(startedLine))); err != nil {
		return err
	}
	return r.state.Sync()
}

// result reads a record whose lock is held.
func (r *record) result() (result Result, err error) {
	state, err := io.ReadAll(io.NewSectionReader(r.state, 0, maxState))
	if err != nil {
		return Result{}, err
	}
	if len(state) == 0 {
		return Result{}, ErrNotStarted
	}
	if result.Output, err = kept(r.output); err != nil {
		return Result{}, err
	}
	if json.Unmarshal(bytes.TrimPrefix(state, []byte(startedLine)), &result) != nil {
		return result, ErrLost
	}
	return result, nil
}

// launch starts the supervisor and hands it the lock, which r must hold. After
// an error the command has not started.
func (r *record) launch(cmd Command) error {
	request, err := json.Marshal(cmd)
	if err != nil {
		return err
	}
	// Sync the folders first. If a power cut removed the record, its absence would be
	// taken as proof that the command never ran.
	if err := errors.Join(syncDir(r.dir), syncDir(filepath.Dir(r.dir))); err != nil {
		return err
	}
	program := "/proc/self/exe" // This is still the running program if an upgrade has replaced its file.
	if runtime.GOOS != "linux" {
		if program, err = os.Executable(); err != nil {
			return err
		}
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	// The supervisor gets the locked descriptor. The caller keeps a newly opened one,
	// which does not share the lock and so can wait for it.
	watcher, err := os.Open(r.state.Name())
	if err != nil {
		return err
	}
	locked := r.state
	defer locked.Close()
	r.state = watcher

	stdin, feed, err := os.Pipe()
	if err != nil {
		return err
	}
	defer feed.Close()
	attr := &syscall.SysProcAttr{Setsid: true}
	cmd.Sandbox.Isolate(attr)
	supervisor, err := os.StartProcess(program, []string{supervisorName}, &os.ProcAttr{
		Dir:   "/",
		Env:   supervisorEnv(),
		Files: []*os.File{stdin, null, null, locked, r.output, r.stop},
		Sys:   attr,
	})
	_ = stdin.Close()
	if err != nil {
		return fmt.Errorf("start the command's supervisor: %w", err)
	}
	go func() { _, _ = supervisor.Wait() }()
	_, err = feed.Write(request)
	return err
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
