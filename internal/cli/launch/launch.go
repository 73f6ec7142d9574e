// Package launch turns the flags of a command into a request, and starts the run. It
// reports every mistake that it can find before a run exists.
package launch

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/exec/sandbox"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/toolname"
)

// startTimeout bounds the call that starts a run, which Ctrl-C does not interrupt.
const startTimeout = time.Minute

// Resume implements --continue. It calls [ResumeAfter] with the workspace's last run.
func Resume(ctx context.Context, a *app.App, flags *Options) error {
	last, err := a.LastRunIn(ctx, cmp.Or(flags.Given.Workspace, "."))
	if err != nil {
		return err
	}
	return ResumeAfter(ctx, a, flags, last)
}

// ResumeAfter gives the flags the session and the settings of a run.
func ResumeAfter(ctx context.Context, a *app.App, flags *Options, last belay.Summary) error {
	kept, err := a.RunSettings(ctx, last.ID)
	if err != nil {
		return err
	}
	flags.Given.Session, flags.Earlier = last.Session, &kept
	if !flags.Changed("approve") && slices.Contains([]approvals.Mode{approvals.AllowEdits, approvals.AllowAuto, approvals.AllowAll}, kept.Approve) {
		a.Screen.Note("Going on with this session's --approve %s.", kept.Approve)
	}
	return nil
}

// Prepare returns the complete request for a new agent run, except for its input. It
// chooses a model if none is set, and may ask the user about models and MCP servers.
func Prepare(ctx context.Context, a *app.App, flags *Options) (belay.Request, error) {
	if err := offerWorkspaceMCP(ctx, a, flags); err != nil {
		return belay.Request{}, err
	}
	request, err := Request(a, flags)
	if err != nil || !OnOwnWorker(request) {
		return request, err
	}
	if _, err := HarnessOf(request); err != nil {
		return request, err
	}
	err = ChooseModel(ctx, a, &request)
	for errors.Is(err, providers.ErrNoModel) && !flags.JSON && !flags.Detach && a.HasKeyboard() {
		if !setUpModel(ctx, a) {
			break
		}
		err = ChooseModel(ctx, a, &request)
	}
	if err != nil {
		return request, err
	}
	set, err := a.Providers()
	if err != nil {
		return request, err
	}
	if err := CheckModel(ctx, set, request.Model); err != nil {
		return request, exit.Usage(err)
	}
	flags.SandboxNote = SandboxNote(request)
	return request, nil
}

// Start uploads the attachments and starts a run. It starts the local host first if
// necessary.
func Start(ctx context.Context, a *app.App, request belay.Request, files []Attachment) (*belay.Run, error) {
	return StartWith(ctx, a, request, files, (*belay.Client).Start)
}

// StartFunc is a way to start a run, such as [belay.Client.Start].
type StartFunc func(*belay.Client, context.Context, belay.Request) (*belay.Run, error)

// StartWith is like [Start], for another way to start a run.
func StartWith(ctx context.Context, a *app.App, request belay.Request, files []Attachment, start StartFunc) (*belay.Run, error) {
	client, err := a.ConnectToStart(ctx)
	if err != nil {
		return nil, err
	}
	if err := Attach(ctx, client, &request, files); err != nil {
		return nil, err
	}
	if request.ID != "" {
		if _, err := client.Run(ctx, request.ID); err == nil {
			a.Screen.Note("Run %s exists already, so nothing new starts: it keeps its own task and settings.", request.ID)
		}
	}
	// Ctrl-C must not interrupt this call, or a run could start without the user being told.
	starting, cancel := context.WithTimeout(context.WithoutCancel(ctx), startTimeout)
	defer cancel()
	return start(client, starting, request)
}

// SandboxNote says how a run's commands are confined. It returns "" if the run cannot
// run commands, or if it goes to a worker whose machine is unknown.
func SandboxNote(request belay.Request) string {
	def, err := HarnessOf(request)
	if err != nil || !OnOwnWorker(request) {
		return ""
	}
	summary, err := def.Describe()
	if err != nil || !slices.Contains(summary.Tools, toolname.Shell) {
		return ""
	}
	return describeSandbox(request)
}

// describeSandbox says in one line how a request's commands are confined.
func describeSandbox(r belay.Request) string {
	if r.Sandbox == harness.SandboxOff {
		return "sandbox: off, so commands can do all that you can"
	}
	if r.AllowNetwork {
		return sandbox.Probe().String() + "; this run is granted the network"
	}
	return sandbox.Probe().String()
}
