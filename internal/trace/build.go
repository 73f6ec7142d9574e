package trace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
)

// builder folds the events of one run and its descendants into steps.
type builder struct {
	rootID   string
	artifact func(id string) ([]byte, error)

	steps map[key]*Step
	// arguments holds the arguments of the calls that a model asked for. A refused
	// call has no tool.started event, so its arguments are known only from the
	// model's reply.
	arguments map[key]json.RawMessage
	// last is the step that the current event touched.
	last *Step
}

type key struct {
	kind    Kind
	run, id string
}

func newBuilder(rootID string, artifact func(id string) ([]byte, error)) *builder {
	return &builder{rootID: rootID, artifact: artifact, steps: map[key]*Step{}, arguments: map[key]json.RawMessage{}}
}

func (b *builder) run(id string) *Step { return b.steps[key{kind: RunStep, id: id}] }

func (b *builder) add(e harness.Event) error {
	if e.Type == harness.RunStarted && (e.RunID == b.rootID || b.run(e.ParentRunID) != nil) {
		return apply(b, e, b.runStarted)
	}
	if b.run(e.RunID) == nil {
		return nil
	}
	switch e.Type {
	case harness.RunFinished:
		return apply(b, e, b.runFinished)
	case harness.NodeStarted, harness.NodeFinished:
		return apply(b, e, b.node)
	case harness.ModelStarted:
		return apply(b, e, func(e harness.Event, call harness.ModelCall) { b.model(e, call) })
	case harness.ModelRetrying:
		return apply(b, e, b.modelRetrying)
	case harness.ModelFinished:
		return apply(b, e, b.modelFinished)
	case harness.ToolStarted:
		return apply(b, e, b.toolStarted)
	case harness.ToolFinished:
		return apply(b, e, b.toolFinished)
	case harness.ApprovalRequested, harness.InputRequested, harness.EffectUnknown:
		return apply(b, e, b.requested)
	case harness.ApprovalDecided, harness.EffectResolved:
		return apply(b, e, b.decided)
	case harness.InputReceived, harness.InputApplied, harness.InputRejected:
		return apply(b, e, b.input)
	case harness.ContextCompacted:
		return apply(b, e, b.compacted)
	case harness.CompletionDecided:
		return apply(b, e, b.judged)
	case harness.Warning:
		return apply(b, e, b.warned)
	}
	return nil
}

// apply decodes an event's data and passes it to handle. If the data was too large
// for the log, apply reads it from the event's artifact.
func apply[T any](b *builder, e harness.Event, handle func(harness.Event, T)) error {
	var spilled struct {
		Artifact string `json:"artifact"`
	}
	partial := false
	if e.Decode(&spilled) == nil && spilled.Artifact != "" {
		whole, err := b.artifact(spilled.Artifact)
		partial = err != nil
		if !partial {
			e.Data = whole
		}
	}
	var data T
	if err := e.Decode(&data); err != nil {
		return fmt.Errorf("event %d (%s) of run %s: %w", e.Seq, e.Type, e.RunID, err)
	}
	b.last = nil
	handle(e, data)
	if partial && b.last != nil {
		b.last.Partial = true
	}
	return nil
}

// step returns the step with the given kind and ID in the event's run. It creates the
// step if there is none yet.
func (b *builder) step(e harness.Event, kind Kind, id string) *Step {
	k := key{kind, e.RunID, id}
	b.last = b.steps[k]
	if b.last == nil {
		b.steps[k] = b.begin(e, kind, id, b.run(e.RunID))
	}
	return b.last
}

func (b *builder) begin(e harness.Event, kind Kind, id string, parent *Step) *Step {
	b.last = &Step{Kind: kind, ID: id, Seq: e.Seq, Start: e.Time, State: Running}
	if parent != nil {
		parent.Steps = append(parent.Steps, b.last)
	}
	return b.last
}

// moment adds a step that takes no time.
func (b *builder) moment(e harness.Event, kind Kind) *Step {
	s := b.begin(e, kind, "", b.run(e.RunID))
	s.State = OK
	return s
}

func (b *builder) runStarted(e harness.Event, start harness.RunStart) {
	s := b.begin(e, RunStep, e.RunID, b.launcher(e))
	s.Name, s.Summary = line(start.Harness), line(start.Task)
	s.Run = &Run{Task: excerpt(start.Task), Session: start.Session, Workspace: start.Workspace, ForkOf: start.ForkOf}
	b.steps[key{kind: RunStep, id: e.RunID}] = s
}

// launcher returns the step that started a child run. It finds the step by the
// child's name, which is derived from the step's ID.
func (b *builder) launcher(e harness.Event) *Step {
	name := strings.TrimPrefix(e.RunID, e.ParentRunID+"/")
	return cmp.Or(
		b.steps[key{ToolStep, e.ParentRunID, strings.TrimPrefix(name, "task-")}],
		b.steps[key{NodeStep, e.ParentRunID, name}],
		b.run(e.ParentRunID))
}

func (b *builder) runFinished(e harness.Event, result harness.Result) {
	s := b.run(e.RunID)
	b.last = s
	s.end(e.Time, stateIf(result.Status == harness.Completed))
	s.Outcome, s.Reason = string(result.Status), line(result.Reason)
	s.Error, s.Text = excerpt(result.Error), excerpt(result.Text)
	if e.ParentRunID == "" {
		// The result's totals also include what failed attempts were charged.
		s.Run.Usage, s.Run.Cost = result.Usage, result.Budget.Cost.Used
	}
	for open := range s.all() {
		if open.State == Running {
			open.end(e.Time, Unfinished)
		}
	}
}

// tally changes the totals of a run and of its ancestors.
func (b *builder) tally(runID string, change func(*Run)) {
	for b.run(runID) != nil {
		change(b.run(runID).Run)
		runID = runID[:max(strings.LastIndex(runID, "/"), 0)]
	}
}

func (b *builder) model(e harness.Event, call harness.ModelCall) *Step {
	s := b.step(e, ModelStep, call.CallID)
	s.Model = cmp.Or(s.Model, &Model{})
	s.Name, s.Model.Role, s.Model.Purpose = line(call.Model), call.Role, call.Purpose
	s.Model.Provider, s.Model.Model, _ = strings.Cut(call.Model, "/")
	return s
}

func (b *builder) modelRetrying(e harness.Event, retry harness.ModelRetry) {
	s := b.model(e, retry.ModelCall)
	if retry.Final {
		s.end(e.Time, Failed)
		s.Error = excerpt(retry.Error)
		return
	}
	s.Model.Retries = append(s.Model.Retries, line(retry.Model+": "+retry.Error))
}

func (b *builder) modelFinished(e harness.Event, reply harness.ModelReply) {
	s := b.model(e, reply.ModelCall)
	s.end(e.Time, OK)
	s.Outcome, s.Text = string(reply.Stop), excerpt(reply.Text)
	s.Model.Usage, s.Model.Estimated, s.Model.Cost = reply.Usage, reply.Estimated, reply.Cost
	for _, call := range reply.ToolCalls {
		b.arguments[key{ToolStep, e.RunID, call.ID}] = redactJSON(call.Arguments)
	}
	b.tally(e.RunID, func(r *Run) {
		r.ModelCalls++
		r.Usage, r.Cost = r.Usage.Add(reply.Usage), r.Cost+reply.Cost
	})
}

func (b *builder) tool(e harness.Event, id, name string) *Step {
	s := b.step(e, ToolStep, id)
	if s.Tool == nil {
		s.Name, s.Tool = line(name), &Tool{Arguments: b.arguments[key{ToolStep, e.RunID, id}]}
		b.tally(e.RunID, func(r *Run) { r.ToolCalls++ })
	}
	return s
}

func (b *builder) toolStarted(e harness.Event, start harness.ToolStart) {
	s := b.tool(e, start.CallID, start.Name)
	s.Reason, s.Tool.Permission = line(start.Reason), string(start.Permission)
	if s.Tool.Arguments == nil {
		s.Tool.Arguments = redactJSON(start.Arguments)
	}
}

func (b *builder) toolFinished(e harness.Event, result harness.ToolResult) {
	s := b.tool(e, result.CallID, result.Name)
	s.end(e.Time, stateIf(result.OK))
	if result.Arguments != nil {
		s.Tool.Arguments = redactJSON(result.Arguments)
	}
	s.Text, s.Tool.ExitCode, s.Tool.OutputBytes = excerpt(result.Preview), result.ExitCode, result.Bytes
	if failure := result.Error; failure != nil {
		s.Outcome, s.Error = line(failure.Kind), excerpt(failure.Message)
		if failure.Kind == harness.FailDenied {
			s.Tool.Permission = string(approvals.Deny)
		}
	}
}

func (b *builder) requested(e harness.Event, request harness.Request) {
	s := b.step(e, Kind(request.Kind), request.ID)
	s.Name, s.Reason = line(request.Tool), line(request.Reason)
	// The request's own summary may quote an argument that only its name marks
	// as a secret.
	s.Summary = cmp.Or(line(request.Question.Text), gist(redactJSON(request.Arguments)))
}

func (b *builder) decided(e harness.Event, decision harness.Decision) {
	if e.Type == harness.EffectResolved {
		s := b.step(e, EffectStep, decision.ID)
		s.end(e.Time, OK)
		s.Outcome, s.By = string(decision.As), line(decision.By)
		return
	}
	s := b.step(e, ApprovalStep, decision.ID)
	s.end(e.Time, stateIf(decision.Approved))
	s.By, s.Text = line(decision.By), excerpt(decision.Reason)
	switch {
	case !decision.Approved:
		s.Outcome = "denied"
	case decision.ForSession:
		s.Outcome = "approved for the session"
	default:
		s.Outcome = "approved"
	}
}

func (b *builder) input(e harness.Event, input harness.Input) {
	if input.RequestID != "" && e.Type != harness.InputRejected {
		// This input answers a request, which already has a step. Approvals and
		// effects are ended by their own events, so only a question must be ended
		// here.
		if s := b.steps[key{QuestionStep, e.RunID, input.RequestID}]; s != nil && s.State == Running {
			s.end(e.Time, OK)
			s.Outcome, s.Text = "answered", excerpt(input.Text)
		}
		return
	}
	s := b.step(e, InputStep, input.ID)
	s.Name = line(input.Mode)
	if input.Text != "" {
		s.Summary, s.Text = line(input.Text), excerpt(input.Text)
	}
	switch e.Type {
	case harness.InputApplied:
		s.end(e.Time, OK)
		s.Outcome = "applied"
	case harness.InputRejected:
		s.end(e.Time, Failed)
		s.Outcome, s.Reason, s.Error = "rejected", line(input.Reason), excerpt(input.Message)
	}
}

func (b *builder) compacted(e harness.Event, c harness.Compaction) {
	b.moment(e, CompactionStep).Compaction = &Compaction{TokensBefore: c.TokensBefore, TokensAfter: c.TokensAfter, Messages: c.Messages}
}

func (b *builder) judged(e harness.Event, verdict harness.Verdict) {
	s := b.moment(e, CompletionStep)
	s.State = stateIf(verdict.Action == harness.Accept || verdict.Action == harness.AwaitInput)
	s.Outcome, s.Summary, s.Text = string(verdict.Action), line(verdict.Reason), excerpt(verdict.Instruction)
}

func (b *builder) warned(e harness.Event, notice harness.Notice) {
	s := b.moment(e, WarningStep)
	s.Summary, s.Text = line(notice.Message), excerpt(notice.Message)
}

// finish returns the trace at the time now, or nil if the run never started.
func (b *builder) finish(now time.Time) *Step {
	root := b.run(b.rootID)
	if root == nil {
		return nil
	}
	for s := range root.all() {
		if s.State == Running {
			s.end(now, Running)
		}
		switch {
		case s.Tool != nil:
			s.Summary = gist(s.Tool.Arguments)
		case s.Model != nil:
			s.Model.CachedShare = cachedShare(s.Model.Usage)
		case s.Run != nil:
			s.Run.CachedShare = cachedShare(s.Run.Usage)
		}
	}
	return root
}

func stateIf(ok bool) State {
	if ok {
		return OK
	}
	return Failed
}
