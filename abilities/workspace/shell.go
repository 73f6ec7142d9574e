package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/exec/process"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/text/clip"
)

const (
	defaultTimeoutSeconds = 600
	maxTimeoutSeconds     = 24 * 60 * 60
	// maxCommandBytes is below Linux's limit on the length of one argument to a
	// program.
	maxCommandBytes = 120_000
	stopTimeout     = 15 * time.Second
)

type shellArgs struct {
	Command        string `json:"command" jsonschema:"the command line"`
	TimeoutSeconds int    `json:"timeout_seconds,omitempty" jsonschema:"when to kill it; default 600"`
	Network        bool   `json:"network,omitempty" jsonschema:"ask the user for network access for this command"`
}

func (in shellArgs) timeout() int { return cmp.Or(in.TimeoutSeconds, defaultTimeoutSeconds) }

// shell implements the shell tool. It decides what a command may do, and leaves running
// the command to package process, which keeps a record of it on disk under the call's
// key. After a crash, [shell.reconcile] finds that record and waits for the same
// command instead of starting another.
type shell struct {
	options Workspace
	// environ holds the run's variables, and is nil if they are the worker's.
	environ []string
	// extra names the variables that commands get besides those of toolchains.
	extra []string
	// secrets holds patterns for the variables that commands must not get.
	secrets []string
	files   folder
	spool   process.Spool
	level   harness.Sandbox
	system  sandbox.Report // what the system can enforce; zero if the sandbox is off
	network bool           // whether the whole run may use the network
	hidden  []string       // paths that the worker's operator has hidden
	owner   string         // commands with the same owner share a temporary folder
}

func newShell(w Workspace, files folder, env *harness.Env) (*shell, error) {
	if env.StateDir == "" {
		return nil, errors.New("the shell needs a folder for the records of its commands, and the worker has none: set BELAY_HOME")
	}
	s := &shell{
		options: w,
		environ: env.Environ,
		extra:   slices.Concat(w.Env, env.PassedVariables),
		secrets: env.SecretVariables,
		files:   files,
		spool:   process.Spool{Dir: filepath.Join(env.StateDir, "commands")},
		level:   cmp.Or(env.Sandbox, harness.SandboxBestEffort),
		network: env.AllowNetwork,
		hidden:  env.Hidden,
		owner:   fmt.Sprintf("%q", []string{env.StateDir, env.Identity.Tenant, env.Identity.User, files.path}),
	}
	if err := s.level.Validate(); err != nil {
		return nil, err
	}
	if s.level != harness.SandboxOff {
		s.system = probe()
	}
	if s.level == harness.SandboxRequired && !s.system.Complete() {
		return nil, fmt.Errorf("a sandbox is required, and this system has %s. %s; or use --sandbox best-effort",
			s.system, strings.Join(s.system.Advice, "; "))
	}
	return s, nil
}

// probe is a variable so that tests can simulate systems with fewer sandbox features.
var probe = sandbox.Probe

func (s *shell) warnings() []string {
	if s.level == harness.SandboxOff || s.system.Complete() {
		return nil
	}
	warnings := []string{s.system.String()}
	if s.system.Available() {
		for _, path := range s.system.Exposed(s.policy()) {
			warnings = append(warnings, "commands can read and change "+path+": without namespaces it must lie outside the workspace to be hidden")
		}
	}
	return warnings
}

func (s *shell) policy() sandbox.Policy {
	writable := absolutePaths(s.files.path, s.options.Writable)
	// Do not hide a credentials folder that the user has explicitly chosen as the
	// workspace or as a writable path.
	credentials := slices.DeleteFunc(slices.Concat(sandbox.Credentials(os.Getenv), sandbox.Credentials(environ.Of(s.environ).Get)),
		func(path string) bool { return path == s.files.path || slices.Contains(writable, path) })
	return sandbox.Policy{
		Workspace: s.files.path,
		ReadOnly:  s.options.Access != Write,
		Writable:  writable,
		Hidden:    slices.Concat(s.files.hidden, s.hidden, credentials),
		Network:   s.network,
	}
}

func (s *shell) tool() harness.Tool {
	tool := harness.NewTool("shell", description("shell"), harness.Process, s.run,
		harness.Range("timeout_seconds", 0, maxTimeoutSeconds), harness.Inspect(s.inspect), harness.Reconcile(s.reconcile))
	tool.Abort = s.abort
	return tool
}

func (s *shell) inspect(ctx context.Context, in shellArgs) (harness.Intent, error) {
	switch {
	case strings.TrimSpace(in.Command) == "" || strings.ContainsRune(in.Command, 0):
		return harness.Intent{}, fail("invalid_arguments", "Give a command line.", "the command is empty or holds a NUL byte")
	case len(in.Command) > maxCommandBytes:
		return harness.Intent{}, fail("too_large", "Write it to a file and run that.", "the command is over %d bytes long", maxCommandBytes)
	}
	marker, err := s.spool.Marker()
	if err != nil {
		return harness.Intent{}, fmt.Errorf("prepare the record of the command: %w", err)
	}
	intent := harness.Intent{Summary: clip.Line(in.Command, 200), Detail: in.Command, Reach: approvals.Reach{Command: in.Command}, Note: marker}
	if retries := harness.CallFrom(ctx).Retries; retries > 0 {
		intent.Note += fmt.Sprint(retryTag, retries)
	}
	if in.Network && !s.network {
		intent.Hosts = []string{"*"}
		intent.Summary = "(with network) " + intent.Summary
	}
	return intent, nil
}

func (s *shell) command(in shellArgs) (process.Command, error) {
	if _, err := os.Stat(s.files.path); err != nil {
		return process.Command{}, noWorkspace(err)
	}
	run := environ.Of(s.environ)
	vars := environment(run, s.extra, s.secrets)
	vars["PWD"] = s.files.path
	cmd := process.Command{
		Args:    []string{cmp.Or(sandbox.Program(run.Get, "bash"), "/bin/sh"), "-c", "--", in.Command},
		Dir:     s.files.path,
		Env:     vars.List(),
		Timeout: time.Duration(in.timeout()) * time.Second,
	}
	if !s.system.Available() {
		return cmd, nil
	}
	scratch, err := scratchDir(s.owner)
	if err != nil {
		return process.Command{}, fmt.Errorf("make the command's temporary folder: %w", err)
	}
	policy := s.policy()
	policy.Writable = slices.Concat(policy.Writable, sandbox.Caches(run.Get), []string{scratch})
	// When the operator hides paths, the worker may serve several tenants. Hide the
	// other temporary folders too, because they may belong to those tenants.
	if len(s.hidden) > 0 {
		policy.Hidden = append(policy.Hidden, filepath.Dir(scratch))
	}
	policy.Network = policy.Network || in.Network
	vars["TMPDIR"] = scratch
	cmd.Env, cmd.Sandbox = vars.List(), s.system.Plan(policy)
	return cmd, nil
}

// given returns the variables that commands get by name. The secrets among them are
// removed from what a command prints, which is stored and shown to the model.
func (s *shell) given() environ.Vars { return environ.Of(s.environ).Only(s.extra...) }

func (s *shell) run(ctx context.Context, in shellArgs) (harness.Output, error) {
	cmd, err := s.command(in)
	if err != nil {
		return harness.Output{}, err
	}
	call := harness.CallFrom(ctx)
	progress := s.given().Redactor().Writer(call.Progress)
	defer progress.Close()
	result, err := s.spool.Run(ctx, spoolKey(call), cmd, progress)
	if errors.Is(err, process.ErrNotStarted) {
		result, err = process.Result{Ending: process.Unstarted, Error: "its supervisor ended first, or the call was aborted"}, nil
	}
	return s.finishWait(ctx, in, result, err)
}

// reconcile finds out what happened to the command of an interrupted call, and waits
// for it if it is still running. A missing record proves that the command never started
// only if this is the spool that inspect saw, and the record cannot have expired.
func (s *shell) reconcile(ctx context.Context, in shellArgs) (harness.Output, error) {
	call := harness.CallFrom(ctx)
	progress := s.given().Redactor().Writer(call.Progress)
	defer progress.Close()
	result, err := s.spool.Attach(ctx, spoolKey(call), progress)
	if !errors.Is(err, process.ErrNotStarted) {
		return s.finishWait(ctx, in, result, err)
	}
	switch marker := spoolMarker(call); {
	case s.spool.HasRecordsSince(marker):
		return harness.Output{}, harness.ErrNotApplied
	case s.spool.IsForeign(marker):
		return harness.Output{}, errForeignCommand
	}
	return harness.Output{}, errors.New("this worker has no record of the command: it may have run too long ago")
}

// errForeignCommand passes a call on to the worker that started its command.
var errForeignCommand = fmt.Errorf("this worker has no record of the command, which another one started: %w", harness.ErrHandover)

// finishWait turns the result of waiting for a command into the call's result. If the
// wait was cancelled, it also stops the command, unless the call is being handed over
// to another attempt, which will wait for the same command.
func (s *shell) finishWait(ctx context.Context, in shellArgs, result process.Result, err error) (harness.Output, error) {
	result.Output = s.given().Redactor().Replace(result.Output)
	if err == nil {
		return s.output(in, result), nil
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, harness.ErrHandover) {
		err = errors.Join(err, s.abort(context.WithoutCancel(ctx)))
	}
	return harness.Output{Text: printable(result.Output)}, fmt.Errorf("%w: %w", harness.ErrUncertain, err)
}

func (s *shell) abort(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	call := harness.CallFrom(ctx)
	_, err := s.spool.Stop(ctx, spoolKey(call))
	if errors.Is(err, process.ErrNotStarted) && s.spool.IsForeign(spoolMarker(call)) {
		return errForeignCommand
	}
	if errors.Is(err, process.ErrNotStarted) || errors.Is(err, process.ErrLost) {
		return nil
	}
	return err
}

// retryTag separates the two parts of a command's note: the spool's marker and, if
// a person has had the command run again, the number of that retry.
const retryTag = "-retry"

func spoolMarker(call harness.Call) string {
	marker, _, _ := strings.Cut(call.Note, retryTag)
	return marker
}

// spoolKey returns the key of the record of a call's command. The spool runs a key
// at most once, so each retry by a person gets its own. The number comes from the
// note, which the journal stored when that execution started.
func spoolKey(call harness.Call) string {
	if _, retry, found := strings.Cut(call.Note, retryTag); found {
		return call.Key + retryTag + retry
	}
	return call.Key
}
