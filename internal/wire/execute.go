package wire

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/belay/belay/internal/runid"
)

// ScheduledWorkflow is what a schedule starts at each of its times. Its input is a [ScheduleKey].
const ScheduledWorkflow = "belay.Scheduled"

// The activities of the workflows that start a run and wait for it, each with its input and result.
const (
	CreateRun          = "belay.CreateRun"          // Execution → Created
	CreateScheduledRun = "belay.CreateScheduledRun" // Occurrence → Created
	CancelRun          = "belay.CancelRun"          // Key → struct{}
	AwaitRun           = "belay.AwaitRun"           // Awaited → workflows.ExecuteResult
)

// Execution is one call of the workflow belay.Execute.
type Execution struct {
	// Request is a workflows.ExecuteRequest that has not been checked.
	Request json.RawMessage `json:"request"`
	// Parent is nil unless a workflow has made the call.
	Parent *Workflow `json:"parent,omitempty"`
}

// Workflow identifies one run of a Temporal workflow.
type Workflow struct {
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
	RunID     string `json:"run_id"`
}

// ScheduleKey identifies a schedule.
type ScheduleKey struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id"`
}

// TemporalID returns the ID of the Temporal Schedule, and the start of the IDs of its workflows.
// It cannot collide with a run's key, because a tenant's name never contains a colon.
func (k ScheduleKey) TemporalID() string { return schedulePrefix + k.Tenant + "/" + k.ID }

// ScheduledID returns an ID as long as the longest that Temporal derives from the ID of a Schedule.
func ScheduledID(scheduleID string) string { return "temporal-sys-scheduler:" + scheduleID }

const schedulePrefix = "schedule:"

// IsSchedule reports whether an ID is from [ScheduleKey.TemporalID].
func IsSchedule(id string) bool { return strings.HasPrefix(id, schedulePrefix) }

// Occurrence is one of a schedule's times.
type Occurrence struct {
	Schedule ScheduleKey `json:"schedule"`
	At       time.Time   `json:"at"`
}

// Created is a run that is in the store, with what is needed to start its workflow.
type Created struct {
	// Refusal, if set, says why there is no run.
	Refusal string `json:"refusal,omitempty"`

	Key runid.Key `json:"key,omitempty"`
	// Begun is set if the run's workflow has certainly been started before.
	Begun       bool   `json:"begun,omitempty"`
	TaskQueue   string `json:"task_queue,omitempty"`
	FairnessKey string `json:"fairness_key,omitempty"`
	Summary     string `json:"summary,omitempty"`
	Details     string `json:"details,omitempty"`
}

// Awaited names a run whose result is wanted.
type Awaited struct {
	Key runid.Key `json:"key"`
	// WithText is false to keep the run's text, output and error out of history.
	WithText bool `json:"with_text,omitempty"`
}
