package wire

import (
	"encoding/json"
	"time"
)

// MaxRemoteBytes limits the arguments of a [RemoteCall], and the text of its result.
const MaxRemoteBytes = 256 << 10

// RemoteCall is the activity or the workflow of a remote tool; see harness.Remote.
type RemoteCall struct {
	// Try tells apart the executions of one call, such as those that a person has asked for.
	Try int `json:"try"`
	// Key is the call's idempotency key.
	Key       string            `json:"key"`
	Activity  string            `json:"activity,omitempty"`
	Workflow  string            `json:"workflow,omitempty"`
	TaskQueue string            `json:"task_queue"`
	Arguments []json.RawMessage `json:"arguments"`
	// Timeout is zero for none.
	Timeout    time.Duration `json:"timeout,omitempty"`
	Repeatable bool          `json:"repeatable,omitempty"`
}

// RemoteResult is what became of a [RemoteCall].
type RemoteResult struct {
	// Key and Try are those of the call. A node that is retried makes several calls in one step.
	Key    string       `json:"key"`
	Try    int          `json:"try"`
	Status RemoteStatus `json:"status"`
	// Text is the result, or the message of the error.
	Text string `json:"text,omitempty"`
}

// RemoteStatus says how a [RemoteCall] ended.
type RemoteStatus string

// The ways in which a remote call ends.
const (
	RemoteCompleted RemoteStatus = "completed"
	// RemoteFailed means that the function returned an error.
	RemoteFailed RemoteStatus = "failed"
	// RemoteUnstarted means that no worker took it, so it has certainly not happened.
	RemoteUnstarted RemoteStatus = "unstarted"
	RemoteTimedOut  RemoteStatus = "timed_out"
	// RemoteLost means that it was interrupted in some other way.
	RemoteLost RemoteStatus = "lost"
)
