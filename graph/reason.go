package graph

import "fmt"

// The reasons why a graph or one of its nodes does not complete. A node can also
// have the reason for which its tool or its child run failed.
const (
	ReasonInvalid        = "workflow_definition_invalid"
	ReasonStepFailed     = "workflow_step_failed"
	ReasonBlocked        = "workflow_dependency_blocked"
	ReasonJoinUnmet      = "workflow_join_unmet"
	ReasonJoinLost       = "workflow_join_lost" // a join went ahead without the node, so its patch is dropped
	ReasonConditionFalse = "workflow_condition_false"
	ReasonExpression     = "workflow_expression_failed"
	ReasonMergeConflict  = "workflow_merge_conflict"
	ReasonIterationLimit = "workflow_iteration_limit"
	ReasonExpansionLimit = "workflow_expansion_limit"

	ReasonPlanInvalid     = "execution_plan_invalid"
	ReasonPlanStale       = "execution_plan_stale"
	ReasonPlanInterrupted = "execution_plan_interrupted"
)

// Error is a failure to check or run a graph, with a reason that programs can
// test.
type Error struct {
	// Reason is a short code, such as [ReasonInvalid].
	Reason string
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("%v (%s)", e.Err, e.Reason) }

func (e *Error) Unwrap() error { return e.Err }

// withReason wraps err in an [*Error]. It returns nil if err is nil.
func withReason(reason string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Reason: reason, Err: err}
}
