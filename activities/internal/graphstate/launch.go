package graphstate

import (
	"cmp"
	"time"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// Launch records that a node, or a pass of a repeat, has begun. It is written in the
// same transaction as the tool call or child run of the node's current try.
type Launch struct {
	// By is the attempt that last changed the launch.
	By step.AttemptID `json:"ticket"`
	// At is when the first try began.
	At time.Time `json:"at"`
	// Finished is set if the child run was stored already finished, and so needs no workflow.
	Finished bool `json:"finished,omitempty"`
	// Retries counts the tries that came before the current one.
	Retries int `json:"retries,omitempty"`
	// RetriedAt is when the current try began, unless it is the first.
	RetriedAt time.Time `json:"retried_at,omitzero"`
	// NextTryAt is set if the current try has failed, and is when the next may begin.
	NextTryAt time.Time `json:"next_try_at,omitzero"`
}

// LaunchRecord holds the [Launch] of a node or a pass.
func LaunchRecord(id string) store.Record[Launch] { return store.Record[Launch]("graph/launch/" + id) }

// TryBegan returns when the current try began.
func (l Launch) TryBegan() time.Time { return cmp.Or(l.RetriedAt, l.At) }

// CallPart names the tool call of the current try within the node's step.
func (l Launch) CallPart() string { return runid.TryName("call", l.Retries) }

// CallID returns the ID of the tool call of a node's current try.
func (l Launch) CallID(run store.Run, node string) string {
	return (&step.Attempt{Run: run, Step: NodeStep(node)}).StableID(l.CallPart())
}
