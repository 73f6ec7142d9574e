package toolcall

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/runenv"
	"github.com/belay/belay/activities/internal/transcript"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/toolname"
)

// maxToolListBytes bounds the list of tools in the error for an unknown one.
const maxToolListBytes = 2 << 10

// refusal is the error of a call that will not run. The model sees it as the result.
type refusal struct {
	harness.Failure
	// final makes the refusal stop the run.
	final bool
}

func refuse(kind, message, recovery string) *refusal {
	return &refusal{Failure: harness.Failure{Kind: kind, Message: message, Recovery: recovery}}
}

func deny(reason string, final bool) *refusal {
	return &refusal{Failure: *transcript.Denied(reason), final: final}
}

// check decides whether the call may run. In order, it checks that the tool exists, that
// the arguments are valid, that the tool is granted, and that the policies or a person
// allow the call. The last check, of the budget, is in [call.start].
func (c *call) check(ctx context.Context, toolExists bool) error {
	env := c.env
	if !toolExists {
		recovery := "The tools are: " + clip.Line(strings.Join(env.ShownNames(), ", "), maxToolListBytes) + "."
		if similar := env.HiddenLike(c.Name); len(similar) > 0 {
			recovery += " You can also call these, which have similar names: " + strings.Join(similar, ", ") + "."
		}
		return refuse(harness.FailUnknownTool, fmt.Sprintf("There is no tool %q.", clip.Line(c.Name, 100)), recovery)
	}
	if c.Malformed != "" {
		return refuse(harness.FailInvalidArguments, "The call did not run: "+c.Malformed,
			"Make the call again. If it was cut off, do the work in smaller pieces.")
	}
	// The search tool needs no grant or approval, because it only lists tools that are granted.
	granted := c.tool.IsSearch || env.Grants.AllowsTool(c.Name)
	if err := c.tool.Validate(c.Arguments); err != nil {
		recovery := "Correct the arguments and call again."
		if signature := c.tool.Signature(); granted && signature != "" {
			recovery += " The tool takes " + signature + ", where ? marks an optional argument."
		}
		return refuse(harness.FailInvalidArguments, err.Error(), recovery)
	}
	switch {
	case !granted:
		return deny("the tool is not granted to this run", false)
	case c.Withheld && !slices.Contains(env.ShownNames(), c.Name):
		// Middleware can decide on a hidden tool only once the tool is in a request.
		return refuse(harness.FailDenied, "The call did not run: the tool was not offered at this step.",
			"If it is among your tools now, call it again. Otherwise go on without it.")
	case c.Withheld:
		return deny("the tool was not offered at this step", false)
	case c.attempt.Run.Revising && !env.Definition.RevisionEffects && !c.ByCompletionPolicy:
		return deny("a revision may change only the answer", false)
	case c.tool.IsSearch:
		c.event.Permission, c.intent.Summary = approvals.Allow, transcript.Subject(c.Arguments)
		return nil
	}

	// An error from inspection can reveal what a file holds, as when an edit does not
	// match. Unless the model may read the file anyway, the call is authorized first.
	inspectErr := c.inspect(ctx)
	if inspectErr != nil && (ctx.Err() != nil || mayReadPaths(ctx, env, c.policyCall())) {
		return inspectErr
	}
	if err := c.checkUndoable(ctx); err != nil {
		return err
	}
	if err := c.authorize(ctx); err != nil {
		return err
	}
	c.loadGuidance(ctx)
	c.event.Diff = c.diffToShow(ctx)
	return inspectErr
}

// maxDiffBytes is the limit of [harness.ToolStart.Diff].
const maxDiffBytes = 256 << 10

// diffToShow returns the diff for the event that starts the call. A diff quotes the file's old
// content, so there is none for a file that may hold secrets.
func (c *call) diffToShow(ctx context.Context) string {
	diff := c.intent.Detail
	if c.tool.Class != harness.WorkspaceWrite || !strings.HasPrefix(diff, "--- ") || len(diff) > maxDiffBytes || !mayReadPaths(ctx, c.env, c.policyCall()) {
		return ""
	}
	return diff
}

// inspect asks the tool what the call would do, and sets c.intent.
func (c *call) inspect(ctx context.Context) (err error) {
	if c.tool.Inspect != nil {
		c.intent, err = callWithTimeout(runenv.ToolContext(ctx, c.attempt.Run, c.Call, "", nil), c, c.tool.Inspect)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return &refusal{Failure: *asFailure(err)}
		}
	}
	c.intent.Summary = cmp.Or(c.intent.Summary, transcript.Subject(c.Arguments))
	return nil
}

// checkUndoable keeps the mode "auto" from allowing a call that a checkpoint could not undo.
func (c *call) checkUndoable(ctx context.Context) error {
	if c.env.Spec.Approve != approvals.AllowAuto || !c.intent.Contained || c.tool.Class == harness.ReadOnly {
		return nil
	}
	if err := c.openRecorder(ctx); err != nil {
		return err
	}
	if err := c.recorder.Before(ctx); err != nil {
		return err
	}
	if risk := c.recorder.Risk(c.intent.Reach); risk != "" {
		c.intent.Contained, c.intent.Risk = false, risk
	}
	return nil
}

// authorize asks the policies and, if they say so, a person.
func (c *call) authorize(ctx context.Context) error {
	asked := c.policyCall()
	decision := c.env.Decide(ctx, asked)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if c.ByCompletionPolicy && decision.Restricted() {
		return deny("a check of the answer cannot wait for the approvers that a rule names", false)
	} else if c.ByCompletionPolicy && decision.Action == approvals.Ask {
		decision = approvals.Decision{Action: approvals.Allow, Reason: "the host runs it to check the answer"}
	}
	decision = c.env.Spec.Approve.Apply(asked, decision)
	if decision.Action == approvals.Deny {
		return deny(cmp.Or(decision.Reason, "a policy forbids it"), decision.Final)
	}
	c.event.Permission, c.event.Reason = decision.Action, decision.Reason
	c.decision = decision

	// The scope is what an approval "for the session" covers. An approval of a call that
	// asks only by default must not also cover one that a rule asks about on purpose.
	scope := approvals.Scope(asked)
	switch byDefault := decision == approvals.Decide(ctx, asked); {
	case asked.OutsideSandbox:
		scope = "" // Each such call needs an approval of its own.
	case decision.Action == approvals.Ask && !byDefault:
		scope += "\nbecause: " + decision.Reason + describeApprovers(decision)
	case decision.Action == approvals.Ask && c.env.Spec.Approve == approvals.AllowAuto:
		decision.Reason = approvals.Auto(asked).Reason
	}
	return c.obtainApproval(ctx, decision, scope)
}

// describeApprovers returns the part of a scope that keeps an approval from standing for one that
// other people must give.
func describeApprovers(decision approvals.Decision) (text string) {
	if names := decision.Approvers.List(); names != nil {
		text = "\napprovers: " + strings.Join(names, ", ")
	}
	if decision.NoSelfApproval {
		text += "\nnot by the run's own user"
	}
	return text
}

// mayRepeat reports whether a call that was authorized, and then interrupted, may run
// again. It may not if this worker's grants or policy forbid it, as after a deploy.
func (c *call) mayRepeat(ctx context.Context) bool {
	// Inspection may fail because the call has taken effect. The rules then judge
	// whatever the tool has still reported.
	_ = c.inspect(ctx)
	return c.env.Grants.AllowsTool(c.Name) && c.env.Decide(ctx, c.policyCall()).Action != approvals.Deny
}

// policyCall returns the call as a policy sees it.
func (c *call) policyCall() approvals.Call {
	run, class := c.attempt.Run, c.tool.Class
	if c.intent.Harmless {
		class = harness.ReadOnly
	}
	return approvals.Call{
		Tenant: run.Identity.Tenant, User: run.Identity.User, RunID: run.Key.RunID(),
		Tool: c.Name, Class: class, Arguments: c.Arguments, Reach: c.intent.Reach,
	}
}

// mayReadPaths reports whether the policies let the model read a call's files without
// asking anybody, and do not deny the call itself.
func mayReadPaths(ctx context.Context, env *runenv.Env, asked approvals.Call) bool {
	if len(asked.Paths) == 0 {
		return true
	}
	read := asked
	read.Tool, read.Class, read.Reach = toolname.ReadFile, harness.ReadOnly, approvals.Reach{Paths: asked.Paths}
	return env.Decide(ctx, asked).Action != approvals.Deny && env.Decide(ctx, read).Action == approvals.Allow
}
