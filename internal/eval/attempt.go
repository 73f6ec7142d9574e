package eval

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/toolname"
	"github.com/belay/belay/model"
)

const (
	maxDetailBytes = 4000
	// startCancelTimeout limits starting and cancelling a run. Both ignore an
	// interrupt, because abandoning either halfway could leave a run going with nobody
	// watching it.
	startCancelTimeout = 30 * time.Second
)

// brokenSetup lists the reasons for a run's end that point to a problem with the
// set-up, not with the model's work. An attempt that ends for one of them is Errored,
// not Failed.
var brokenSetup = []string{
	harness.ReasonInvalidRequest, harness.ReasonModelUnavailable, harness.ReasonModelError,
	harness.ReasonHostError, harness.ReasonTerminated, harness.ReasonReset,
}

// attempt holds the working state of one attempt at an eval, and builds its [Attempt]
// result.
type attempt struct {
	Runner
	eval   Eval
	result Attempt

	dir    string
	root   *os.Root
	answer string
	output json.RawMessage
	// asked lists the calls that models asked for, and started those that began to run.
	asked, started []model.ToolCall
}

// execute runs the attempt and fills in a.result. It returns false if it was
// interrupted.
func (a *attempt) execute(ctx context.Context, started func()) bool {
	begin := time.Now()
	err := a.prepare()
	if err == nil {
		err = a.runAndCheck(ctx, started)
		_ = a.root.Close()
	}
	a.result.DurationMS = time.Since(begin).Milliseconds()
	switch {
	case err != nil:
		a.result.Outcome, a.result.Error = Errored, err.Error()
	case len(a.result.failures()) > 0:
		a.result.Outcome = Failed
	default:
		a.result.Outcome = Passed
	}

	finished := ctx.Err() == nil
	if a.Keep && finished && a.result.Outcome != Passed {
		a.result.Workspace = a.dir
	} else {
		_ = os.RemoveAll(a.dir) // Anything left behind is only in the temporary folder.
	}
	return finished
}

func (a *attempt) prepare() (err error) {
	if a.dir, err = os.MkdirTemp("", "belay-eval-"); err != nil {
		return err
	}
	if a.eval.Fixture != "" {
		if err := os.CopyFS(a.dir, os.DirFS(a.eval.Fixture)); err != nil {
			return fmt.Errorf("copy the fixture: %w", err)
		}
	}
	a.root, err = os.OpenRoot(a.dir)
	return err
}

// runAndCheck runs the agent and checks its work. Failed checks are recorded in
// a.result. An error means that the attempt could not be judged at all.
func (a *attempt) runAndCheck(ctx context.Context, started func()) error {
	req := a.Request
	req.Input, req.Workspace = a.eval.Task, a.dir
	if a.eval.OutputSchema != nil {
		req.OutputSchema = a.eval.OutputSchema
	}
	req.Budgets = a.eval.Budgets.limits().Or(req.Budgets)
	req.Timeout = cmp.Or(time.Duration(a.eval.Budgets.Timeout), req.Timeout, defaultTimeout)
	// AllowAll would also approve commands that ask for the network. answerRequests
	// decides on the calls that AllowEdits leaves open.
	req.Approve = approvals.AllowEdits
	if a.Scripted {
		req.Model = "script/" + a.eval.Solution
	}
	run, err := a.start(ctx, req)
	if err != nil {
		return err
	}
	a.result.RunID = run.ID()
	started()

	violation, err := a.supervise(ctx, run)
	if err != nil {
		return errors.Join(err, cancelAndWait(ctx, run))
	}
	info, err := run.Info(ctx)
	if err != nil {
		return err
	}
	end := info.Result
	a.answer, a.output, a.result.Model = end.Text, end.Output, info.Model
	a.result.Turns, a.result.ToolCalls = end.Budget.ModelCalls.Used, end.Budget.ToolCalls.Used
	a.result.Usage, a.result.Cost = end.Usage, end.Budget.Cost.Used
	if violation == nil && end.Status != harness.Completed {
		violation = fmt.Errorf("%s (%s): %s", end.Status, end.Reason, end.Error)
		if slices.Contains(brokenSetup, end.Reason) {
			return fmt.Errorf("the run %w", violation)
		}
	}
	a.record("the run completes within its budgets", violation)
	if violation != nil {
		return nil
	}
	return a.assess(ctx)
}

// assess runs the checks and, if they all pass, asks the judge.
func (a *attempt) assess(ctx context.Context) error {
	if a.eval.Judge == "" {
		return a.check(ctx)
	}
	diff, objection := a.diff() // Take the diff first, because the checks may add files.
	if err := a.check(ctx); err != nil || len(a.result.failures()) > 0 {
		return err
	}
	if objection == nil {
		objection = a.judge(ctx, diff)
	}
	a.record("the judge accepts the work", objection)
	return nil
}

func (a *attempt) record(check string, err error) {
	result := CheckResult{Check: check, Passed: err == nil}
	if err != nil {
		result.Detail = clip.Middle(strings.TrimSpace(err.Error()), maxDetailBytes)
	}
	a.result.Checks = append(a.result.Checks, result)
}

// supervise follows the run to its end, and answers its requests in place of a user. If
// the agent breaks a rule of the eval, supervise cancels the run and returns the
// violation.
func (a *attempt) supervise(ctx context.Context, run *belay.Run) (violation, err error) {
	for event, err := range run.Events(ctx, 0) {
		if err != nil {
			return nil, err
		}
		var broken error
		switch event.Type {
		case harness.ToolStarted:
			broken, err = a.countShell(event), a.noteCalls(ctx, run, event)
		case harness.ModelFinished:
			err = a.noteCalls(ctx, run, event)
		case harness.InputRequested:
			broken = errors.New("the agent asked a question, and an eval has nobody to answer")
		case harness.ApprovalRequested, harness.EffectUnknown:
			if violation == nil {
				err = a.answerRequests(ctx, run)
			}
		}
		if violation == nil && broken != nil {
			violation, err = broken, run.Cancel(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
	return violation, nil
}

func (a *attempt) countShell(event harness.Event) error {
	var start harness.ToolStart
	if event.Decode(&start) == nil && start.Name == toolname.Shell {
		a.result.ShellCalls++
	}
	if limit := a.eval.Budgets.MaxShellCalls; limit != nil && a.result.ShellCalls > *limit {
		return fmt.Errorf("the agent ran more commands than max_shell_calls, which is %d", *limit)
	}
	return nil
}

// answerRequests answers the run's pending requests. It skips calls whose outcome is
// unknown, denies commands that ask to leave the sandbox, denies the network unless the runner
// allows it, and approves the rest. It reads the requests from the run, because events omit long
// arguments.
func (a *attempt) answerRequests(ctx context.Context, run *belay.Run) error {
	info, err := run.Info(ctx)
	if err != nil {
		return err
	}
	for _, request := range info.Pending {
		switch {
		case request.Kind == harness.EffectRequest:
			err = run.Resolve(ctx, request.ID, harness.Skip)
		case request.Kind != harness.ApprovalRequest:
		case access(request).OutsideSandbox:
			err = run.Deny(ctx, request.ID, "this task must be done inside the sandbox")
		case access(request).Network && !a.Request.AllowNetwork:
			err = run.Deny(ctx, request.ID, "this task must be done without the network")
		default:
			err = run.Approve(ctx, request.ID)
		}
		// A rejection means that the request is no longer pending, which is harmless.
		if _, late := errors.AsType[*harness.Rejection](err); err != nil && !late {
			return err
		}
	}
	return nil
}

// extraAccess is what a call asks for beyond the sandbox.
type extraAccess struct {
	Network        bool `json:"network"`
	OutsideSandbox bool `json:"outside_sandbox"`
}

func access(request harness.Request) (asked extraAccess) {
	if request.Tool == toolname.Shell && json.Unmarshal(request.Arguments, &asked) != nil {
		return extraAccess{OutsideSandbox: true}
	}
	asked.Network = asked.Network || request.Tool == toolname.FetchURL
	return asked
}

func (a *attempt) start(ctx context.Context, req belay.Request) (*belay.Run, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startCancelTimeout)
	defer cancel()
	return a.Client.Start(ctx, req)
}

// cancelAndWait cancels a run and waits for it to end, even if ctx is already
// cancelled.
func cancelAndWait(ctx context.Context, run *belay.Run) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), startCancelTimeout)
	defer cancel()
	if err := run.Cancel(ctx); err != nil {
		return err
	}
	_, err := run.Result(ctx)
	return err
}
