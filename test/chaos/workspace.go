package chaos

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/test/chaos/check"
)

const (
	logPollInterval = 10 * time.Millisecond
	// maxUndoDelay is about how long an undo takes.
	maxUndoDelay = 150 * time.Millisecond
)

// attendInWorkspace runs the nth shell job in a new folder, and then takes its diff and undoes it.
// It records the folder at each stage.
func (t *trial) attendInWorkspace(n int) check.Job {
	dir := filepath.Join(t.dir, "folders", fmt.Sprint(n))
	p := newShellPlan(t.Seed, n, dir)
	w, pipe := p.Workspace, filepath.Join(dir, alivePipe)
	err := errors.Join(writeFiles(p.request.Workspace, w.Before), os.MkdirAll(filepath.Dir(pipe), 0o755), syscall.Mkfifo(pipe, 0o600))
	if err != nil {
		t.violation("prepare the folder of %s: %v", p.ID, err)
		return p.Job
	}

	var aliveAtLastReply atomic.Bool
	s := p.scripts[p.request.Input]
	s.beforeAnswer = sync.OnceFunc(func() { aliveAtLastReply.Store(isHeldOpen(pipe)) })
	p.scripts[p.request.Input] = s

	running, ended := context.WithCancel(t.ctx)
	t.background.Go(func() { t.watchCommands(running, filepath.Join(p.request.Workspace, commandLog)) })
	job := t.attend(p)
	ended()

	if w.Process != nil {
		starts, _ := os.ReadFile(filepath.Join(dir, startsFile)) // It is absent if the process never started.
		*w.Process = check.Process{Starts: len(starts), AliveAtLastReply: aliveAtLastReply.Load(), AliveAtEnd: isHeldOpen(pipe)}
	}
	if err := t.diffAndUndo(p, dir); err != nil {
		t.violation("check the files of %s: %v", p.ID, err)
	}
	for line := range strings.Lines(w.After[commandLog].Content) {
		if name, began := strings.CutPrefix(strings.TrimSpace(line), begins); began {
			t.world.Apply(check.Effect{Name: name, Job: p.ID, Key: name})
		}
	}
	return job
}

// watchCommands tells the injector when a job's log shows that a command has begun or ended.
func (t *trial) watchCommands(ctx context.Context, path string) {
	for seen := 0; sleep(ctx, logPollInterval); {
		log, _ := os.ReadFile(path) // If that fails, so does the check of the folder.
		if len(log) == seen {
			continue
		}
		seen = len(log)
		if bytes.LastIndex(log, []byte(begins)) > bytes.LastIndex(log, []byte(ends)) {
			t.injector.reach(t.injector.server, MidCommand)
		} else {
			t.injector.reach(t.injector.server, AfterCommand)
		}
	}
}

// diffAndUndo fills in the plan's record of a finished job's workspace.
func (t *trial) diffAndUndo(p *plan, dir string) (err error) {
	ctx, cancel := context.WithTimeout(t.ctx, stuckTimeout)
	defer cancel()
	w := p.Workspace
	if w.After, err = readFiles(p.request.Workspace); err != nil {
		return err
	}
	run, err := t.client.Run(ctx, p.ID)
	if err != nil {
		return err
	}
	var diff belay.Diff
	t.retry(ctx, "diff "+p.ID, func() (err error) { diff, err = run.Diff(ctx, belay.DiffOptions{}); return err })
	if w.Patched, err = applyPatch(ctx, filepath.Join(dir, "patched"), w.Before, diff.Patch); err != nil {
		return err
	}

	fault := time.AfterFunc(time.Duration(p.random.Int64N(int64(maxUndoDelay))), func() { t.injector.reach(t.injector.server, MidUndo) })
	t.retry(ctx, "undo "+p.ID, func() error { _, err := run.Undo(ctx, belay.UndoOptions{}); return err })
	fault.Stop()
	w.Undone, err = readFiles(p.request.Workspace)
	return err
}

// applyPatch writes files to a new folder, has git apply a patch there, and returns the outcome.
func applyPatch(ctx context.Context, dir string, files check.Files, patch []byte) (check.Files, error) {
	if err := writeFiles(dir, files); err != nil {
		return nil, err
	}
	if len(patch) > 0 {
		git := exec.CommandContext(ctx, "git", "apply")
		git.Dir, git.Stdin = dir, bytes.NewReader(patch)
		git.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
		if output, err := git.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("git apply: %w: %s\n%s", err, output, patch)
		}
	}
	return readFiles(dir)
}

// isHeldOpen reports whether any process has a named pipe open for reading. Unlike a process ID,
// that can be seen from outside the sandbox's namespaces.
func isHeldOpen(pipe string) bool {
	file, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		_ = file.Close()
	}
	return !errors.Is(err, syscall.ENXIO)
}

// writeFiles makes a folder of files that are neither executable nor in subfolders.
func writeFiles(dir string, files check.Files) error {
	err := os.MkdirAll(dir, 0o755)
	for name, file := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(file.Content), 0o644))
	}
	return err
}

func readFiles(dir string) (check.Files, error) {
	files := check.Files{}
	return files, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = check.File{Content: string(content), Executable: info.Mode()&0o100 != 0}
		return err
	})
}
