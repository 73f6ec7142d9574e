package process

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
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
	dir                        string
	state, output, stop, input *os.File
	// exited gets a value when a supervisor that this process has launched exits. That saves a wait for the next poll.
	exited <-chan struct{}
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
	r.state, r.output, r.stop, r.input = open(stateFile), open("output"), open("stop"), open("input")
	if err != nil {
		r.close()
		return nil, fmt.Errorf("open the command's record: %w", err)
	}
	return r, nil
}

func (r *record) close() {
	// Closing alone may leave the lock held. A child that another goroutine has forked shares
	// the descriptor until it calls exec, and an ended command would then seem to be running.
	_ = syscall.Flock(int(r.state.Fd()), syscall.LOCK_UN)
	for _, f := range []*os.File{r.state, r.output, r.stop, r.input} {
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
