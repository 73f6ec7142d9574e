package activities

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/assembly"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/plainjson"
	"github.com/belay/belay/internal/store"
)

const (
	defaultApprovalTimeout = 7 * 24 * time.Hour
	maxDetailBytes         = 256 << 10
	maxToolListBytes       = 2 << 10
	otherWay               = "Do not try to get around this. Go on without it, or tell the user what you need."
)

// refusal is the error of a call that will not run. The model sees it as the result.
type refusal struct {
	harness.Failure
	final bool
}

func refuse(kind, message, recovery string) *refusal {
	return &refusal{Failure: harness.Failure{Kind: kind, Message: message, Recovery: recovery}}
}

func deny(reason string, final bool) *refusal {
	r := refuse(harness.FailDenied, "The call was denied and did not run: "+reason, otherWay)
	r.final = final
	return r
}

// lookUp finds the call's tool, which may be the function of a graph's node.
func (d *dispatcher) lookUp() (assembly.Tool, bool) {
	if d.function != nil {
		return assembly.Tool{Tool: *d.function}, true
	}
	return d.bound.Tool(d.call.Name)
}

// admit makes the checks that come before a call runs, in their fixed order. The
// last of them, the budget, is in the transaction that starts it.
func (d *dispatcher) admit(ctx context.Context) error {
	b, call := d.bound, d.call
	var known bool
	if d.tool, known = d.lookUp(); !known {
		return refuse(harness.FailUnknownTool, fmt.Sprintf("There is no tool %q.", clip.Line(call.Name, 100)),
			"The tools are: "+clip.Line(strings.Join(b.ShownNames(), ", "), maxToolListBytes)+".")
	}
	if call.Malformed != "" {
		return refuse(harness.FailInvalidArguments, "The call did not run: "+call.Malformed,
			"Call it again with complete JSON arguments. If they were long, do the work in smaller pieces.")
	}
	granted := d.tool.IsSearch || b.grants.AllowsTool(call.Name)
	if err := d.tool.Validate(call.Arguments); err != nil {
		recovery := "Correct the arguments and call again."
		if signature := d.tool.Signature(); granted && signature != "" {
			recovery += " The tool takes " + signature + ", where ? marks an optional argument."
		}
		return refuse(harness.FailInvalidArguments, err.Error(), recovery)
	}
	switch {
	case !granted:
		return deny("the tool is not granted to this run", false)
	case call.Withheld && !slices.Contains(b.ShownNames(), call.Name):
		// Middleware can decide on a hidden tool only once the tool is in a request.
		return refuse(harness.FailDenied, "The call did not run: the tool was not offered at this step.",
			"If it is among your tools now, call it again. Otherwise go on without it.")
	case call.Withheld:
		return deny("the tool was not offered at this step", false)
	case d.run.Revising && !b.def.RevisionEffects && !call.ByHost:
		return deny("a revision may change only the answer", false)
	case d.tool.IsSearch:
		d.start.Permission, d.intent.Summary = approvals.Allow, subject(call.Arguments)
		return nil
	}
	fault := d.inspect(ctx)
	if fault != nil && (ctx.Err() != nil || d.mayRead(ctx)) {
		return fault
	}
	return cmp.Or(d.permit(ctx), fault)
}

// mayRead reports whether the model may learn, unasked, what is in the files that
// the call names. That an edit does not match tells it something of them.
func (d *dispatcher) mayRead(ctx context.Context) bool {
	call := d.policyCall()
	read := call
	read.Tool, read.Class, read.Reach = "read_file", harness.ReadOnly, approvals.Reach{Paths: call.Paths}
	return len(call.Paths) == 0 || approvals.Decide(ctx, call, d.bound.policies...).Action != approvals.Deny &&
		approvals.Decide(ctx, read, d.bound.policies...).Action == approvals.Allow
}

func (d *dispatcher) policyCall() approvals.Call {
	return approvals.Call{
		Tenant: d.run.Identity.Tenant, User: d.run.Identity.User, RunID: d.run.Key.RunID(),
		Tool: d.call.Name, Class: d.tool.Class, Arguments: d.call.Arguments, Reach: d.intent.Reach,
	}
}

func (d *dispatcher) inspect(ctx context.Context) (err error) {
	if d.tool.Inspect != nil {
		if d.intent, err = d.tool.Inspect(d.serving(ctx, "", nil), d.call.Arguments); ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			return &refusal{Failure: *asFailure(err)}
		}
	}
	d.intent.Summary = cmp.Or(d.intent.Summary, subject(d.call.Arguments))
	return nil
}

// permit asks the policies and, if they say so, a person.
func (d *dispatcher) permit(ctx context.Context) error {
	call := d.policyCall()
	decision := approvals.Decide(ctx, call, d.bound.policies...)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if d.call.ByHost && decision.Action == approvals.Ask {
		decision = approvals.Decision{Action: approvals.Allow, Reason: "the host runs it to check the answer"}
	}
	decision = d.bound.spec.Approve.Apply(call, decision)
	if decision.Action == approvals.Deny {
		return deny(cmp.Or(decision.Reason, "a policy forbids it"), decision.Final)
	}
	d.start.Permission, d.start.Reason = decision.Action, decision.Reason

	scope := approvals.Scope(call)
	if decision.Action == approvals.Ask && decision != approvals.Decide(ctx, call) {
		// Allowing what asks by default must not lift a rule that asks on purpose.
		scope += "\nbecause: " + decision.Reason
	}
	return d.obtainApproval(ctx, decision, scope)
}

// callHash binds a request or an effect to one call of one run.
func callHash(run store.Run, call store.Call) string {
	id := run.Identity
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %s",
		id.Tenant, id.User, run.Key.RunID(), call.Name, canonical(call.Arguments))))
}

// canonical returns JSON with its names sorted and its spaces gone.
func canonical(data json.RawMessage) []byte {
	var value any
	if plainjson.Decode(data, &value) != nil {
		return data
	}
	sorted, _ := json.Marshal(value)
	return sorted
}

// unreadable says why arguments cannot be used, or nothing. With a name given
// twice, a policy could read one value and the tool another.
func unreadable(args json.RawMessage) string {
	tokens := func(data []byte) (n int) {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		for _, err := decoder.Token(); err == nil; _, err = decoder.Token() {
			n++
		}
		return n
	}
	if !json.Valid(args) {
		return "the arguments are not JSON"
	}
	if tokens(args) != tokens(canonical(args)) {
		return "the arguments give one name twice"
	}
	return ""
}
