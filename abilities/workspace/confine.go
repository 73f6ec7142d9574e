package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/exec/git"
	"github.com/belay/belay/internal/exec/process"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/text/clip"
)

// This file decides what a command may do, and says so to whoever approves it.

const maxReasonBytes = 500

var namesGit = regexp.MustCompile(`(^|[^.\w-])git\s`)

// mayLeaveSandbox reports whether a command may ask to run outside the sandbox.
func (s *shell) mayLeaveSandbox() bool { return !s.confined && s.level != harness.SandboxRequired }

func (s *shell) checkOutsideSandbox(in shellArgs) error {
	switch {
	case !in.OutsideSandbox || s.level == harness.SandboxOff:
		return nil
	case !s.mayLeaveSandbox():
		return fail(harness.FailDenied, "Do without it, or tell the user what you need.", "no command of this run may leave the sandbox")
	case strings.TrimSpace(in.Reason) == "":
		return fail(harness.FailInvalidArguments, "Say in reason what the sandbox prevents.", "outside_sandbox needs a reason for the user")
	}
	return nil
}

// describe says what a command could do.
func (s *shell) describe(in shellArgs) harness.Intent {
	intent := harness.Intent{Summary: clip.Line(in.Command, 200), Detail: in.Command, Reach: approvals.Reach{Command: in.Command}}
	intent.OutsideSandbox = in.OutsideSandbox && s.level != harness.SandboxOff
	if (in.Network || intent.OutsideSandbox) && !s.network {
		intent.Hosts = []string{"*"}
	}
	switch {
	case intent.OutsideSandbox:
		intent.Summary = "(outside the sandbox) " + intent.Summary
		intent.Detail = "# The agent's reason: " + clip.Line(in.Reason, maxReasonBytes) + "\n" + in.Command
	case len(intent.Hosts) > 0:
		intent.Summary = "(with network) " + intent.Summary
	case s.level == harness.SandboxOff:
		intent.Risk = "the sandbox is off, so nothing confines the command"
	case !s.system.Complete():
		intent.Risk = "the sandbox is not fully in force here, and a command can still " + strings.Join(s.system.Gaps(), ", ")
	default:
		intent.Contained = true
	}
	return intent
}

// basePolicy returns the part of the sandbox's policy that is the same for every command.
func (s *shell) basePolicy() sandbox.Policy {
	// Do not hide a credentials folder that the user has explicitly chosen as the
	// workspace or as a writable path.
	credentials := slices.DeleteFunc(slices.Concat(sandbox.Credentials(os.Getenv), sandbox.Credentials(environ.Of(s.environ).Get)),
		func(path string) bool { return path == s.files.path || slices.Contains(s.writable, path) })
	return sandbox.Policy{
		Workspace: s.files.path,
		ReadOnly:  s.options.Access != Write,
		Writable:  s.writable,
		Hidden:    slices.Concat(s.files.hidden, s.hidden, credentials),
		Network:   s.network,
	}
}

// openRepository lets git work in a workspace whose git directory is elsewhere: a subfolder of a
// repository, a linked worktree or a submodule.
func (s *shell) openRepository(ctx context.Context, policy *sandbox.Policy) {
	repository, found := git.Find(s.files.path)
	if !found || s.confined || !repository.OwnsDirectory(ctx) {
		return
	}
	// Belay keeps its own worktrees in its state folder, which is hidden.
	if isInside(repository.Top, s.stateDir) {
		policy.Readable = []string{repository.Top}
	}
	hidden := slices.ContainsFunc(policy.Hidden, func(path string) bool { return isInside(repository.Common, path) })
	if !hidden && !isInside(repository.Common, s.files.path) {
		policy.GitDirs = []string{repository.Common}
	}
}

// isInside reports whether a path is a folder or lies inside it, once links are resolved.
func isInside(path, folder string) bool {
	return strings.HasPrefix(realPath(path)+"/", strings.TrimSuffix(realPath(folder), "/")+"/")
}

func (s *shell) command(ctx context.Context, in shellArgs) (process.Command, error) {
	if _, err := os.Stat(s.files.path); err != nil {
		return process.Command{}, noWorkspace(err)
	}
	run := environ.Of(s.environ)
	vars := environment(run, s.extra, s.secrets)
	vars["PWD"] = s.files.path
	cmd := process.Command{
		Args:     []string{cmp.Or(sandbox.Program(run.Get, "bash"), "/bin/sh"), "-c", "--", in.Command},
		Dir:      s.files.path,
		Env:      vars.List(),
		Timeout:  time.Duration(in.timeout()) * time.Second,
		Limits:   s.limits,
		Loopback: s.loopback,
	}
	if !s.system.Available() || in.OutsideSandbox && s.mayLeaveSandbox() {
		return cmd, nil
	}
	scratch, err := scratchDir(s.owner)
	if err != nil {
		return process.Command{}, fmt.Errorf("make the command's temporary folder: %w", err)
	}
	policy := s.basePolicy()
	policy.Writable = slices.Concat(policy.Writable, sandbox.Caches(run.Get), []string{scratch})
	// When the operator hides paths, the worker may serve several tenants. Hide the
	// other temporary folders too, because they may belong to those tenants.
	if len(s.hidden) > 0 {
		policy.Hidden = append(policy.Hidden, filepath.Dir(scratch))
	}
	policy.Network = policy.Network || in.Network
	s.openRepository(ctx, &policy)
	vars["TMPDIR"] = scratch
	cmd.Env, cmd.Sandbox = vars.List(), s.system.Plan(policy)
	if s.system.Namespaces {
		err = s.files.freezeGitControls(ctx, cmd.Sandbox)
	}
	if s.protectGit && !namesGit.MatchString(in.Command) {
		cmd.Sandbox.FreezeRepositories()
	}
	return cmd, err
}
