package wire

import "strings"

// PruneWorkflow runs PruneActivity once, to remove old runs. Neither has an input.
// The retention period is a setting of the worker, so that it can be changed without
// updating the Temporal Schedule.
const (
	PruneWorkflow = "belay.Sweep"
	PruneActivity = "belay.Prune"
)

const prunePrefix = "retention:"

// PruneSchedule returns the ID of the Temporal Schedule that starts [PruneWorkflow] on
// a task queue. It cannot collide with a run's key, because a tenant's name never
// contains a colon.
func PruneSchedule(taskQueue string) string { return prunePrefix + taskQueue }

// IsPruneSchedule reports whether an ID is from [PruneSchedule].
func IsPruneSchedule(id string) bool { return strings.HasPrefix(id, prunePrefix) }
