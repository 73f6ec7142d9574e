package harness

import "github.com/belay/belay/budgets"

// MaxListedChanges limits each list in the [Changes] of a [Result].
const MaxListedChanges = 100

// Changes is the net change that a run made to its workspace.
type Changes struct {
	Size
	// Paths lists the changed files by name.
	Paths []FileChange `json:"paths,omitempty"`
	// LeftOut lists paths that changed too, but that are in no checkpoint because git ignores
	// them or they are very large. They are not in a diff, and cannot be undone.
	LeftOut []string `json:"left_out,omitempty"`
	// Incomplete says why some calls had no checkpoint, if any had none.
	Incomplete string `json:"incomplete,omitempty"`
	// Worktree and Branch say where the changes are, if the run has a worktree.
	Worktree string `json:"worktree,omitempty"`
	Branch   string `json:"branch,omitempty"`
	// Apart lists the children that worked in worktrees of their own. Their work is not counted here.
	Apart []string `json:"apart,omitempty"`
}

// Size counts the files of a change, and the lines that it added and removed.
type Size struct {
	Files   int `json:"files"`
	Added   int `json:"added"`
	Removed int `json:"removed"`
}

// FileChange is the change to one file or link.
type FileChange struct {
	// Path is relative to the workspace.
	Path string `json:"path"`
	// Kind is "created", "modified" or "deleted".
	Kind    string `json:"kind"`
	Added   int    `json:"added"`
	Removed int    `json:"removed"`
	Binary  bool   `json:"binary,omitempty"`
}

// Attempt is how one of several attempts at a task went. Each is a child run with its own worktree.
type Attempt struct {
	RunID string `json:"run_id"`
	// Status is [Completed] only if the attempt's answer passed the run's checks.
	Status Status `json:"status"`
	Reason string `json:"reason"`
	Size
	Tokens int           `json:"tokens"`
	Cost   budgets.Money `json:"cost"`
}
