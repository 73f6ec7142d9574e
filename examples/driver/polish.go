// Package driver shows how to write a custom driver, which replaces the standard agent
// loop. This one drafts an answer, and then has an editor model improve it a fixed
// number of times.
package driver

import "github.com/belay/belay/workflows"

const passes = 3

// Polish is the driver. It never calls tools, so use it with a harness that has none.
var Polish = workflows.Driver{Name: "polish", Drive: polish}

// progress is the state that the driver saves at each checkpoint, and resumes from.
type progress struct {
	Pass  int
	Draft workflows.Text
}

func polish(run *workflows.Run) (workflows.Text, error) {
	var p progress
	if err := run.Restore(&p); err != nil {
		return p.Draft, err
	}
	for ; p.Pass < passes; p.Pass++ {
		if err := run.Checkpoint(p); err != nil {
			return p.Draft, err
		}
		reply, err := improve(run, p)
		if err != nil {
			return p.Draft, err // A run that is out of budget still has its last draft.
		}
		if !reply.Truncated {
			p.Draft = reply.Text
		}
	}
	return p.Draft, nil
}

func improve(run *workflows.Run, p progress) (workflows.Reply, error) {
	if p.Pass == 0 {
		return run.CallModel()
	}
	return run.CallControlModel("editor", "Make this text shorter and clearer.", p.Draft)
}
