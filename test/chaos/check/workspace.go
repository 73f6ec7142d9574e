package check

import (
	"maps"
	"slices"
)

// Files maps the path of each file in a folder to its content.
type Files map[string]File

// File is a regular file.
type File struct {
	Content    string
	Executable bool
}

// Workspace is what a job did to its folder, as the trial saw it on the disk.
type Workspace struct {
	// Before is the folder before the job, and After is the folder when the job had ended.
	Before, After Files
	// Planned is what the job's calls leave in the folder if each of them runs once.
	Planned Files
	// Patched is a copy of Before to which git has applied the job's diff.
	Patched Files
	// Undone is the folder after the job was undone.
	Undone Files

	// Process is set if the job starts a background process.
	Process *Process
}

// Process is what the trial saw of a background process.
type Process struct {
	Starts int
	// AliveAtLastReply says that it was running when the model was asked for the job's answer, and
	// AliveAtEnd that it or a child of it was running after the job's last event.
	AliveAtLastReply, AliveAtEnd bool
}

// workspace checks a job's files and its background process.
func (a audit) workspace() {
	w, completed := a.Workspace, a.result(a.ID).Status == "completed"
	if completed {
		a.compare(Commands, "the folder", w.After, w.Planned)
		for _, event := range a.events("tool.finished") {
			if !event.Data.OK {
				a.add(Commands, "the call that ended at event %d failed: %s", event.Seq, event.Data.Error)
			}
		}
	}
	a.compare(Diffs, "the patched copy", w.Patched, w.After)
	a.compare(Undoes, "the folder after the undo", w.Undone, w.Before)

	switch p := w.Process; {
	case p == nil:
	case p.Starts > 1 || completed && p.Starts == 0:
		a.add(Background, "the process started %d times", p.Starts)
	case p.AliveAtEnd:
		a.add(Background, "the process outlived its run")
	case completed && !p.AliveAtLastReply:
		a.add(Background, "the process ended before its run")
	}
}

func (a audit) compare(rule Rule, what string, got, want Files) {
	for _, path := range slices.Sorted(maps.Keys(want)) {
		if file, exists := got[path]; !exists {
			a.add(rule, "%s lacks %s", what, path)
		} else if file != want[path] {
			a.add(rule, "%s has %s as %#v, not %#v", what, path, file, want[path])
		}
	}
	for _, path := range slices.Sorted(maps.Keys(got)) {
		if _, wanted := want[path]; !wanted {
			a.add(rule, "%s should not have %s", what, path)
		}
	}
}
