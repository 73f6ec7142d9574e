package process

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// Start starts cmd, unless key has been started before, and does not wait for it. Follow the
// command with [Spool.Peek], and end it with [Spool.Stop].
func (s Spool) Start(ctx context.Context, key string, cmd Command) error {
	r, err := s.openToLaunch(ctx, key)
	if err != nil {
		return err
	}
	defer r.close()
	if locked, err := r.tryLock(); err != nil || !locked {
		return err
	}
	if _, err := r.result(); !errors.Is(err, ErrNotStarted) {
		return nil
	}
	if r.stopRequested() {
		return ErrNotStarted
	}
	cmd.Background = true
	return r.launch(cmd)
}

// Progress is how far a command has got.
type Progress struct {
	// Output is what the command has printed since the offset that was asked for. If that is
	// a lot, it is only the end.
	Output string
	// Offset is the number of bytes that it has printed in all.
	Offset int64
	// Result is nil while the command runs. It has no output of its own.
	Result *Result
}

// Peek returns a command's progress without waiting. The error can be [ErrNotStarted], or
// [ErrLost] together with the last output.
func (s Spool) Peek(key string, offset int64) (p Progress, err error) {
	r, err := s.open(key)
	if err != nil {
		return p, err
	}
	defer r.close()
	ended, err := r.tryLock()
	if err != nil {
		return p, err
	}
	p.Offset = written(r.output)
	if skipped := p.Offset - offset - maxPeek; skipped > 0 {
		p.Output, offset = gap(skipped), offset+skipped
	}
	output, err := span(r.output, min(offset, p.Offset), p.Offset)
	p.Output += string(output)
	if err != nil || !ended {
		return p, err
	}
	result, err := r.result()
	result.Output, p.Result = "", &result
	return p, err
}

// InputSize returns how many bytes have been sent to a command.
func (s Spool) InputSize(key string) (int64, error) {
	info, err := os.Stat(filepath.Join(s.Dir, key, "input"))
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Send sends text to the standard input of a background command. offset must come from
// [Spool.InputSize]. Sending the same text at the same offset again has no effect.
func (s Spool) Send(key string, offset int64, text string) error {
	r, err := s.open(key)
	if err != nil {
		return err
	}
	defer r.close()
	_, err = r.input.WriteAt([]byte(text), offset)
	return err
}
