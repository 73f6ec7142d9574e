package graph

import "fmt"

// The reasons for which a graph or one of its nodes does not complete. A node
// may also have the reason of its tool's failure or of its child run.
const (
	ReasonInvalid        = "workflow_definition_invalid"
	ReasonStepFailed     = "workflow_step_failed"
	ReasonBlocked        = "workflow_dependency_blocked"
	ReasonJoinUnmet      = "workflow_join_unmet"
	ReasonJoinLost       = "workflow_join_lost" // the node's patch is dropped
	ReasonConditionFalse = "workflow_condition_false"
	ReasonExpression     = "workflow_expression_failed"
	ReasonMergeConflict  = "workflow_merge_conflict"
	ReasonIterationLimit = "workflow_iteration_limit"
	ReasonExpansionLimit = "workflow_expansion_limit"

	ReasonPlanInvalid     = "execution_plan_invalid"
	ReasonPlanStale       = "execution_plan_stale"
	ReasonPlanInterrupted = "execution_plan_interrupted"
)

// Error is the type of every error of this package's rules.
type Error struct {
	// Reason is a short code, such as [ReasonInvalid].
	Reason string
	Err    error
}

func (e *Error) Error() string { return fmt.Sprintf("%v (%s)", e.Err, e.Reason) }

func (e *Error) Unwrap() error { return e.Err }

// because keeps nil as nil.
func because(reason string, err error) error {
	if err == nil {
		return nil
	}
	return &Error{Reason: reason, Err: err}
}
