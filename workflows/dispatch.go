package workflows

import (
	"cmp"

	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/internal/wire/temporalui"
)

// maxParallelReads is how many read-only calls of one round run at once.
const maxParallelReads = 5

// Call is a tool call that the model asked for.
type Call struct {
	ID string
	// Tool is empty if the run has no tool of the name that the model gave.
	Tool string
	// Subject is a few words from the arguments, such as the path. It is empty
	// on a worker in private mode.
	Subject  string
	ReadOnly bool
}

// Result is the result of a tool call.
type Result struct {
	// Failure is the kind of the call's failure, or empty if it succeeded.
	Failure string
	// Text is the result as a model would read it.
	Text Text
	// Fingerprint is equal for two calls that have the same tool, arguments and
	// result.
	Fingerprint string
}

// Dispatch runs the model's calls, and adds their results to the conversation in the
// same order. Consecutive read-only calls run concurrently, and every other call runs
// alone. A call that is denied or fails gives a result, not an error.
func (r *Run) Dispatch(calls ...Call) ([]Result, error) {
	results := make([]Result, len(calls))
	for start := 0; start < len(calls); {
		end := start + 1
		for end < len(calls) && calls[start].ReadOnly && calls[end].ReadOnly {
			end++
		}
		if err := r.dispatchTogether(calls[start:end], results[start:end]); err != nil {
			return nil, err
		}
		start = end
	}
	return results, nil
}

// dispatchTogether runs calls concurrently, up to maxParallelReads at a time. After an
// error, it cancels those that are running and starts no more.
func (r *Run) dispatchTogether(calls []Call, results []Result) error {
	return r.exec.supervise(r.ctx, func(r *Run) error {
		next := 0
		for range min(len(calls), maxParallelReads) {
			r.Go(func(r *Run) (err error) {
				for err == nil && next < len(calls) {
					i := next
					next++
					results[i], err = r.callTool(callSummary(calls[i]), wire.ToolCall{ID: calls[i].ID})
				}
				return err
			})
		}
		awaitIgnoringCancel(r.ctx, func() bool { return r.started.running == 0 || r.started.err != nil })
		return r.started.err
	})
}

func callSummary(call Call) string {
	if call.Subject == "" {
		return call.Tool
	}
	return cmp.Or(call.Tool, "unknown tool") + ": " + temporalui.Escape(call.Subject)
}

// CallTool runs a tool for the driver itself, under the same grants, policies,
// approvals and budget as a model's call. The arguments are a JSON object. The call
// does not appear in the conversation.
func (r *Run) CallTool(name string, arguments Text) (Result, error) {
	return r.callTool(name, wire.ToolCall{Tool: name, Arguments: wire.Text(arguments)})
}

func (r *Run) callTool(summary string, call wire.ToolCall) (Result, error) {
	got, err := runCancellableStep[wire.ToolResult](r.ctx, r.exec, wire.CallTool, summary, call, wire.Cancelled{Call: call.ID})
	if err != nil {
		return Result{}, err
	}
	return Result{Failure: got.Failure, Text: Text(got.Text), Fingerprint: got.Fingerprint}, asError(got.Ending)
}
