package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/exec/process"
	"github.com/belay/belay/internal/text/clip"
)

// A background command is a command like any other, with a supervisor and a record, so it too
// survives its worker. Its call just does not wait for it. The call's result says that it has
// left something running, and the engine then aborts the call when the run ends.

const (
	processIDLength = 8
	// startWait is how long a call waits to see whether its background command fails at once.
	startWait = time.Second
	// defaultUntilSeconds is how long read_process waits for a pattern, or for an answer to input.
	defaultUntilSeconds = 30
	defaultInputSeconds = 1
	maxWaitSeconds      = 600
	maxInputBytes       = 64 << 10
	processPoll         = 50 * time.Millisecond
)

var processID = regexp.MustCompile(fmt.Sprintf(`^[0-9a-f]{%d}$`, processIDLength))

// processKey returns the key of the record of one of the run's background commands.
func (s *shell) processKey(id string) string { return s.runKey + "-" + id }

// background is what the tools keep about a background command, in a file in its record.
type background struct {
	key  string
	Args shellArgs `json:"args"`
	// The call LastReader has been shown the output from From to To. If that call is tried
	// again, it gets the same output again.
	LastReader string `json:"last_reader"`
	From       int64  `json:"from"`
	To         int64  `json:"to"`
	// WasRead is set by the first call of read_process.
	WasRead bool `json:"was_read"`
}

func (b background) id() string { return b.key[len(b.key)-processIDLength:] }

func (s *shell) backgroundFile(key string) string {
	return filepath.Join(s.spool.Dir, key, "reader.json")
}

func (s *shell) save(b background) error {
	data, err := json.Marshal(b)
	if err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Join(s.spool.Dir, b.key), "reader")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	return errors.Join(err, temp.Close(), os.Rename(temp.Name(), s.backgroundFile(b.key)))
}

func (s *shell) findProcess(id string) (background, error) {
	b, err := background{key: s.processKey(id)}, fs.ErrNotExist
	var data []byte
	if processID.MatchString(id) {
		data, err = os.ReadFile(s.backgroundFile(b.key))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return b, fail("not_found", "Use the id that shell gave you, or start the command again: a process ends with the run that started it.",
			"this run has no process %q on this worker", clip.Line(id, 40))
	} else if err != nil {
		return b, err
	}
	return b, json.Unmarshal(data, &b)
}

func (s *shell) startInBackground(ctx context.Context, in shellArgs, cmd process.Command) (harness.Output, error) {
	err := s.spool.Start(ctx, s.spoolKey(harness.CallFrom(ctx)), cmd)
	if err == nil {
		var out harness.Output
		if out, err = s.reportStart(ctx, in); !errors.Is(err, process.ErrNotStarted) {
			return out, err
		}
	}
	return s.output(in, process.Result{Ending: process.Unstarted, Error: err.Error()}), nil
}

// reportStart returns the result of the call that has started a background command.
func (s *shell) reportStart(ctx context.Context, in shellArgs) (harness.Output, error) {
	// The process keeps the network even if its run loses it, and later input must be judged so.
	in.Network = in.Network || s.network
	out, err := s.follow(ctx, background{key: s.spoolKey(harness.CallFrom(ctx)), Args: in}, startWait, nil)
	if err != nil && !errors.Is(err, process.ErrNotStarted) {
		return s.finishWait(ctx, in, process.Result{}, err)
	}
	out.LeftRunning = out.ExitCode == nil && out.Failure == nil
	return out, err
}

// follow returns a command's new output, and how it stands. It waits until the command has
// ended, or the output matches until, or the time is up.
func (s *shell) follow(ctx context.Context, b background, wait time.Duration, until *regexp.Regexp) (harness.Output, error) {
	if reader := harness.CallFrom(ctx).Key; reader != b.LastReader {
		b.LastReader, b.From = reader, b.To
	}
	var output string
	for deadline, seen := time.Now().Add(wait), b.From; ; {
		progress, err := s.spool.Peek(b.key, b.From)
		lost := errors.Is(err, process.ErrLost)
		if err != nil && !lost {
			return harness.Output{}, err
		}
		if progress.Offset != seen {
			output, seen = s.shown(progress.Output), progress.Offset
		}
		found := until != nil && until.MatchString(output)
		if progress.Result == nil && !found && time.Now().Before(deadline) {
			select {
			case <-ctx.Done():
				return harness.Output{}, context.Cause(ctx)
			case <-time.After(processPoll):
				continue
			}
		}

		b.To = progress.Offset
		out := harness.Output{Text: withStatus(output, b, "is running")}
		switch {
		case lost:
			out.Text = withStatus(output, b, "is gone, as after a restart of the machine")
		case progress.Result != nil:
			out = s.ended(b, output, *progress.Result)
		case until != nil && !found:
			out.Text = withStatus(output, b, fmt.Sprintf("is running, and its new output did not match within %v", wait))
		}
		return out, s.save(b)
	}
}

// ended describes a background command that has ended.
func (s *shell) ended(b background, output string, result process.Result) harness.Output {
	if result.Ending == process.Stopped && result.Exceeded == (process.Limits{}) {
		return harness.Output{Text: withStatus(output, b, "has been stopped")}
	}
	result.Output = withStatus(output, b, fmt.Sprint("has ended with status ", result.ExitCode))
	return s.output(b.Args, result)
}

func withStatus(output string, b background, status string) string {
	if output != "" && !strings.HasSuffix(output, "\n") {
		output += "\n"
	}
	return fmt.Sprintf("%s[process %s %s]", output, b.id(), status)
}

type readProcessArgs struct {
	ID          string `json:"id"`
	WaitSeconds int    `json:"wait_seconds,omitempty" jsonschema:"how long to wait, unless the process ends first; default 0, or 30 with until"`
	Until       string `json:"until,omitempty" jsonschema:"stop waiting when the new output matches this regular expression"`
	Input       string `json:"input,omitempty" jsonschema:"text to send to its standard input first; end a line with a newline"`
}

func (in readProcessArgs) until() (*regexp.Regexp, error) {
	if in.Until == "" {
		return nil, nil
	}
	pattern, err := regexp.Compile("(?m)" + in.Until)
	if err != nil || len(in.Until) > maxPatternBytes {
		return nil, fail("invalid_pattern", "To wait for this very text, use "+clip.Line(regexp.QuoteMeta(in.Until), 200), "until is not a short regular expression")
	}
	return pattern, nil
}

func (in readProcessArgs) wait() time.Duration {
	seconds := 0
	if in.Until != "" {
		seconds = defaultUntilSeconds
	} else if in.Input != "" {
		seconds = defaultInputSeconds
	}
	return time.Duration(cmp.Or(in.WaitSeconds, seconds)) * time.Second
}

// readProcessTool is repeatable because a call's input has a fixed place in the command's
// input, which is in the call's note.
func (s *shell) readProcessTool() harness.Tool {
	return harness.NewTool("read_process", description("read_process"), harness.Process, s.readProcess,
		harness.Range("wait_seconds", 0, maxWaitSeconds), harness.Inspect(s.inspectRead), harness.Repeatable())
}

func (s *shell) inspectRead(_ context.Context, in readProcessArgs) (harness.Intent, error) {
	b, err := s.findProcess(in.ID)
	if err != nil {
		return harness.Intent{}, err
	}
	if _, err := in.until(); err != nil || in.Input == "" {
		return harness.Intent{Summary: clip.Line(b.Args.Command, 200), Harmless: true}, err
	}
	if len(in.Input) > maxInputBytes {
		return harness.Intent{}, fail("too_large", "Send it in parts.", "the input is over %d bytes long", maxInputBytes)
	}
	// The process may be a shell, so policies judge the input as more of its command.
	b.Args.Command += "\n" + in.Input
	intent := s.describe(b.Args)
	offset, err := s.spool.InputSize(b.key)
	intent.Summary, intent.Note = "(input) "+intent.Summary, strconv.FormatInt(offset, 10)
	return intent, err
}

func (s *shell) readProcess(ctx context.Context, in readProcessArgs) (harness.Output, error) {
	b, err := s.findProcess(in.ID)
	if err != nil {
		return harness.Output{}, err
	}
	until, err := in.until()
	if err != nil {
		return harness.Output{}, err
	}
	if in.Input != "" {
		offset, err := strconv.ParseInt(harness.CallFrom(ctx).Note, 10, 64)
		if err == nil {
			err = s.spool.Send(b.key, offset, in.Input)
		}
		if err != nil {
			return harness.Output{}, err
		}
	}
	// The line that a first call waits for may already have come while the process was starting.
	if !b.WasRead && until != nil && in.Input == "" {
		b.To = 0
	}
	b.WasRead = true
	return s.follow(ctx, b, in.wait(), until)
}

type stopProcessArgs struct {
	ID string `json:"id"`
}

// stopProcessTool needs no approval, because the process would end with the run anyway.
func (s *shell) stopProcessTool() harness.Tool {
	return harness.NewTool("stop_process", description("stop_process"), harness.Process, s.stopProcess, harness.Repeatable(),
		harness.Inspect(func(_ context.Context, in stopProcessArgs) (harness.Intent, error) {
			b, err := s.findProcess(in.ID)
			return harness.Intent{Summary: clip.Line(b.Args.Command, 200), Harmless: true}, err
		}))
}

func (s *shell) stopProcess(ctx context.Context, in stopProcessArgs) (harness.Output, error) {
	b, err := s.findProcess(in.ID)
	if err != nil {
		return harness.Output{}, err
	}
	stopping, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	if _, err := s.spool.Stop(stopping, b.key); err != nil && !errors.Is(err, process.ErrLost) {
		return harness.Output{}, err
	}
	return s.follow(ctx, b, 0, nil)
}
