package process

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

const (
	supervisorName = "belay-supervisor"
	// supervisorFileCount counts the pipe that brings the command, and the four files of its record.
	supervisorFileCount = 5

	// drainTimeout is how long a command's helpers, such as a tee, have to finish
	// writing after the command has exited.
	drainTimeout = 200 * time.Millisecond
	// termTimeout is how long processes have to clean up before they are killed.
	termTimeout = time.Second
	// killTimeout bounds the wait for processes that even a kill does not end.
	killTimeout = 5 * time.Second
)

// init turns the program into a supervisor if it was started as one.
//
// Go initialises packages in the order of their import paths, as far as their
// imports allow. This package and sandbox import only basic packages, and not even
// os/exec. That makes this function run early, so a supervisor does not pay for
// initialising the rest of a large program.
func init() {
	if len(os.Args) != 1 || os.Args[0] != supervisorName {
		return
	}
	if supervise() != nil {
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// supervisorFiles returns the files that [record.launch] has passed: the pipe that has the command,
// and then the record's.
func supervisorFiles() []*os.File {
	if files, isSpare := awaitFiles(); isSpare {
		return files
	}
	inherited := func(fd int) *os.File {
		syscall.CloseOnExec(fd)
		return os.NewFile(uintptr(fd), "record")
	}
	return []*os.File{os.Stdin, inherited(3), inherited(4), inherited(5), inherited(6)}
}

// supervise reads a command, runs it and records the result.
func supervise() error {
	files := supervisorFiles()
	if len(files) != supervisorFileCount {
		return ErrNotStarted // This was a spare that was never needed.
	}
	r := &record{state: files[1], output: files[2], stop: files[3], input: files[4]}

	var cmd Command
	if err := json.NewDecoder(files[0]).Decode(&cmd); err != nil {
		return err
	}
	err := awaitRoom(r.stopRequested, func() error {
		if r.stopRequested() {
			return ErrNotStarted
		}
		return r.markStarted()
	})
	if err != nil {
		return err
	}
	result, err := r.execute(cmd)
	if err != nil {
		result = Result{Ending: Unstarted, Error: err.Error()}
	}
	return awaitRoom(r.stopRequested, func() error { return r.markEnded(result) })
}

// execute runs cmd and ends its descendants. An error means that cmd never started.
func (r *record) execute(cmd Command) (Result, error) {
	printed, stdout, err := os.Pipe()
	if err != nil {
		return Result{}, err
	}
	stdin, err := r.standardInput(cmd)
	if err != nil {
		return Result{}, err
	}
	tree, err := startTree(cmd, stdin, stdout)
	_, _ = stdin.Close(), stdout.Close()
	if err != nil {
		return Result{}, err
	}
	output, drained := &outputWriter{file: r.output}, make(chan struct{})
	go func() {
		defer close(drained)
		_, _ = io.Copy(output, printed)
	}()

	result := Result{Ending: r.await(tree, cmd.Timeout)}
	if result.Ending == Exited {
		closedWithin(drained, drainTimeout)
	}
	tree.end()
	if exceeded := tree.exceeded.Load(); exceeded != nil && result.Ending == Exited {
		result = Result{Ending: Stopped, Exceeded: *exceeded}
	}
	notices := cmd.Sandbox.RemoveGitRedirects()
	if !closedWithin(drained, termTimeout) { // something outside the tree holds the pipe
		_ = printed.Close()
		<-drained
	}
	for _, notice := range notices {
		_, _ = fmt.Fprintf(output, "\n[%s]\n", notice)
	}
	result.ExitCode = tree.exitCode()
	if output.err != nil {
		result.Error = fmt.Sprintf("output after the first %d bytes was lost: %v", output.count, output.err)
	}
	return result, nil
}

// standardInput returns what a command reads from. For a background command, that is a pipe
// which gets all that is added to the record's input, for as long as the supervisor lives.
func (r *record) standardInput(cmd Command) (*os.File, error) {
	if !cmd.Background {
		return os.Open(os.DevNull)
	}
	stdin, feed, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	go func() {
		for ; ; time.Sleep(lastPoll) {
			if _, err := io.Copy(feed, r.input); err != nil {
				return
			}
		}
	}()
	return stdin, nil
}

func (r *record) await(tree *tree, timeout time.Duration) Ending {
	deadline := time.Now().Add(timeout)
	for !closedWithin(tree.exited, lastPoll) {
		switch {
		case r.stopRequested():
			return Stopped
		case time.Now().After(deadline):
			return TimedOut
		}
	}
	return Exited
}

func closedWithin(c <-chan struct{}, limit time.Duration) bool {
	select {
	case <-c:
		return true
	case <-time.After(limit):
		return false
	}
}
