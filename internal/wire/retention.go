package wire

import "strings"

// SweepWorkflow runs the activity Sweep once. Neither has an input: the age is a
// setting of the worker, so that changing it needs no change in Temporal.
const (
	SweepWorkflow = "belay.Sweep"
	Sweep         = "belay.Prune"
)

const sweepPrefix = "retention:"

// SweepSchedule returns the ID of a task queue's Schedule of sweeps. No run's [Key]
// is the same, since a tenant has no colon in it.
func SweepSchedule(taskQueue string) string { return sweepPrefix + taskQueue }

// IsSweepSchedule reports whether an ID is from [SweepSchedule].
func IsSweepSchedule(id string) bool { return strings.HasPrefix(id, sweepPrefix) }
