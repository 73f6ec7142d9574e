package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/exec/process"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/text/screen"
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
	Background     bool   `json:"background,omitempty" jsonschema:"leave it running, as for a server, and get an id for read_process"`
	OutsideSandbox bool   `json:"outside_sandbox,omitempty" jsonschema:"ask the user to run it with no sandbox; a last resort"`
	Reason         string `json:"reason,omitempty" jsonschema:"why it cannot run in the sandbox"`
}

func (in shellArgs) timeout() int {
	if in.Background {
		return cmp.Or(in.TimeoutSeconds, maxTimeoutSeconds)
	}
	return cmp.Or(in.TimeoutSeconds, defaultTimeoutSeconds)
}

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
	limits  process.Limits
	level   harness.Sandbox
	system  sandbox.Report // what the system can enforce; zero if the sandbox is off
	network bool           // whether the whole run may use the network
	hidden  []string       // paths that the worker's operator has hidden
	owner   string         // commands with the same owner share a temporary folder
	// writable lists the folders that the user has opened to commands.
	writable []string
	// confined says that the worker's operator keeps commands to the workspace.
	confined bool
	// protectGit is [harness.Env.ProtectGit].
	protectGit bool
	stateDir   string
	// runKey starts the keys of the run's background commands. loopback is the key of the network
	// that the commands of the run's tree share, if they work in the same folder.
	runKey, loopback string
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
		limits:  process.Limits(env.CommandLimits),
		level:   cmp.Or(env.Sandbox, harness.SandboxBestEffort),
		network: env.AllowNetwork,
		hidden:  env.Hidden,
		owner:   fmt.Sprintf("%q", []string{env.StateDir, env.Identity.Tenant, env.Identity.User, files.path}),

		writable:   slices.Concat(absolutePaths(files.path, w.Writable), env.Writable),
		confined:   env.Confined,
		protectGit: env.ProtectGit,
		stateDir:   env.StateDir,
	}
	rootID, _, _ := strings.Cut(env.RunID, "/")
	s.runKey, s.loopback = "run-"+hash(s.owner + env.RunID)[:16], "net-"+hash(s.owner + rootID)[:16]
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

func (s *shell) warnings() (warnings []string) {
	if s.limits != (process.Limits{}) && !process.EnforcesLimits {
		warnings = append(warnings, "commands have no limit on memory or processes: only Linux enforces those limits")
	}
	if s.level == harness.SandboxOff || s.system.Complete() {
		return warnings
	}
	warnings = append(warnings, s.system.String())
	if s.system.Available() {
		for _, path := range s.system.Exposed(s.basePolicy()) {
			warnings = append(warnings, "commands can read and change "+path+": without namespaces it must lie outside the workspace to be hidden")
		}
	}
	return warnings
}

func (s *shell) tool() harness.Tool {
	tool := harness.NewTool("shell", description("shell"), harness.Process, s.run,
		harness.Range("timeout_seconds", 0, maxTimeoutSeconds), harness.Inspect(s.inspect), harness.Reconcile(s.reconcile))
	tool.Abort = s.abort
	tool.Timeout = -1 // The command's supervisor enforces timeout_seconds.
	return tool
}

func (s *shell) inspect(ctx context.Context, in shellArgs) (harness.Intent, error) {
	switch {
	case strings.TrimSpace(in.Command) == "" || strings.ContainsRune(in.Command, 0):
		return harness.Intent{}, fail("invalid_arguments", "Give a command line.", "the command is empty or holds a NUL byte")
	case len(in.Command) > maxCommandBytes:
		return harness.Intent{}, fail("too_large", "Write it to a file and run that.", "the command is over %d bytes long", maxCommandBytes)
	}
	if err := s.checkOutsideSandbox(in); err != nil {
		return harness.Intent{}, err
	}
	marker, err := s.spool.Marker()
	if err != nil {
		return harness.Intent{}, fmt.Errorf("prepare the record of the command: %w", err)
	}
	intent := s.describe(in)
	intent.Note = marker
	if in.Background {
		intent.Summary, intent.Note = "(in the background) "+intent.Summary, marker+backgroundTag
	}
	if retries := harness.CallFrom(ctx).Retries; retries > 0 {
		intent.Note += fmt.Sprint(retryTag, retries)
	}
	return intent, nil
}

// given returns the variables that commands get by name. The secrets among them are
// removed from what a command prints, which is stored and shown to the model.
func (s *shell) given() environ.Vars { return environ.Of(s.environ).Only(s.extra...) }

// shown returns a command's output as the model gets it.
func (s *shell) shown(output string) string {
	// A secret may hold control characters, or be interrupted by some, so it is looked for twice.
	redactor := s.given().Redactor()
	return redactor.Replace(screen.Render(printable(redactor.Replace(output))))
}

func (s *shell) run(ctx context.Context, in shellArgs) (harness.Output, error) {
	cmd, err := s.command(ctx, in)
	if err != nil {
		return harness.Output{}, err
	}
	if in.Background {
		return s.startInBackground(ctx, in, cmd)
	}
	call := harness.CallFrom(ctx)
	progress := s.given().Redactor().Writer(call.Progress)
	defer progress.Close()
	result, err := s.spool.Run(ctx, s.spoolKey(call), cmd, progress)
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
	if out, err := s.rejoin(ctx, in); !errors.Is(err, process.ErrNotStarted) {
		return out, err
	}
	switch marker := spoolMarker(call); {
	case s.spool.HasRecordsSince(marker):
		return harness.Output{}, harness.ErrNotApplied
	case s.spool.IsForeign(marker):
		return harness.Output{}, errForeignCommand
	}
	return harness.Output{}, errors.New("this worker has no record of the command: it may have run too long ago")
}

// rejoin returns the result of a call whose command an earlier attempt may have started.
func (s *shell) rejoin(ctx context.Context, in shellArgs) (harness.Output, error) {
	if in.Background {
		return s.reportStart(ctx, in)
	}
	call := harness.CallFrom(ctx)
	progress := s.given().Redactor().Writer(call.Progress)
	defer progress.Close()
	result, err := s.spool.Attach(ctx, s.spoolKey(call), progress)
	if errors.Is(err, process.ErrNotStarted) {
		return harness.Output{}, err
	}
	return s.finishWait(ctx, in, result, err)
}

// errForeignCommand passes a call on to the worker that started its command.
var errForeignCommand = fmt.Errorf("this worker has no record of the command, which another one started: %w", harness.ErrHandover)

// finishWait turns the result of waiting for a command into the call's result. If the
// wait was cancelled, it also stops the command, unless the call is being handed over
// to another attempt, which will wait for the same command.
func (s *shell) finishWait(ctx context.Context, in shellArgs, result process.Result, err error) (harness.Output, error) {
	result.Output = s.shown(result.Output)
	if err == nil {
		out := s.output(in, result)
		out.Memo = commandEnded()
		return out, nil
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(cause, harness.ErrHandover) {
		err = errors.Join(err, s.abort(context.WithoutCancel(ctx)))
	}
	return harness.Output{Text: result.Output}, fmt.Errorf("%w: %w", harness.ErrUncertain, err)
}

func (s *shell) abort(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	call := harness.CallFrom(ctx)
	_, err := s.spool.Stop(ctx, s.spoolKey(call))
	if errors.Is(err, process.ErrNotStarted) && s.spool.IsForeign(spoolMarker(call)) {
		return errForeignCommand
	}
	if errors.Is(err, process.ErrNotStarted) || errors.Is(err, process.ErrLost) {
		return nil
	}
	return err
}

// A command's note starts with the spool's marker. backgroundTag may follow. If a person has
// had the command run again, retryTag and the number of that retry come last.
const (
	backgroundTag = "-background"
	retryTag      = "-retry"
)

func spoolMarker(call harness.Call) string {
	marker, _, _ := strings.Cut(call.Note, retryTag)
	return strings.TrimSuffix(marker, backgroundTag)
}

// spoolKey returns the key of the record of a call's command. The spool runs a key
// at most once, so each retry by a person gets its own. The number comes from the
// note, which the journal stored when that execution started.
func (s *shell) spoolKey(call harness.Call) string {
	key := call.Key
	if _, retry, found := strings.Cut(call.Note, retryTag); found {
		key += retryTag + retry
	}
	if strings.Contains(call.Note, backgroundTag) {
		return s.processKey(hash(key)[:processIDLength])
	}
	return key
}
