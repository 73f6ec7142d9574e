package wire

import "github.com/belay/belay/internal/runid"

// FilesWorkflow does one [FileTask], by running FilesActivity on a worker that has the run's
// files. The activity returns "" when it is done, or else the task queue of such workers.
const (
	FilesWorkflow = "belay.Files"
	FilesActivity = "belay.DoFileTask" // FileTask → string
)

// These are the activities of the driver that makes several attempts at one task.
const (
	StartAttempts   = "belay.StartAttempts"   // struct{} → []runid.Key
	CompareAttempts = "belay.CompareAttempts" // []runid.Key → Outcome
)

// FileAction is what a [FileTask] does.
type FileAction string

// The actions. Each belongs to the method of belay.Run that has the same name.
const (
	Diff    FileAction = "diff"
	Undo    FileAction = "undo"
	Redo    FileAction = "redo"
	Merge   FileAction = "merge"
	Discard FileAction = "discard"
	Push    FileAction = "push"
)

// FileTask is something that a user wants done with the files of a run.
type FileTask struct {
	// ID names the record in which the task keeps its progress and its result.
	ID     string     `json:"id"`
	Run    runid.Key  `json:"run"`
	Action FileAction `json:"action"`
	To     int64      `json:"to,omitempty"`
	Force  bool       `json:"force,omitempty"`
	Patch  bool       `json:"patch,omitempty"`
}

// WorkflowID returns the ID of the task's workflow. The tasks that change the files of one tree of
// runs share an ID, so that Temporal runs only one at a time. It cannot collide with a run's
// key, because a tenant's name never contains a colon.
func (t FileTask) WorkflowID() string {
	if t.Action == Diff {
		return "diff:" + t.ID
	}
	id := "files:" + string(t.Run.Root())
	return id[:min(len(id), runid.MaxKeyBytes)]
}

// BranchError says why a merge or a push has failed. Unlike most errors, it is meant for the run's
// owner, who can often mend the cause.
type BranchError string

func (e BranchError) Error() string { return string(e) }
