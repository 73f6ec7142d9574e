package wire

import "strings"

// PruneWorkflow runs the activity PruneActivity once. Neither has an input: the age is a
// setting of the worker, so that changing it needs no change in Temporal.
const (
	PruneWorkflow = "belay.Sweep"
	PruneActivity = "belay.Prune"
)

const prunePrefix = "retention:"

// PruneSchedule returns the ID of a task queue's Schedule of sweeps. No run's [runid.Key]
// is the same, since a tenant has no colon in it.
func PruneSchedule(taskQueue string) string { return prunePrefix + taskQueue }

// IsPruneSchedule reports whether an ID is from [PruneSchedule].
func IsPruneSchedule(id string) bool { return strings.HasPrefix(id, prunePrefix) }
