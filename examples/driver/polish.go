// Package driver is a custom driver: it drafts an answer, and then has an editor
// improve it a fixed number of times.
package driver

import "github.com/belay/belay/workflows"

const passes = 3

// Polish is the driver. It suits a harness with no tools.
var Polish = workflows.Driver{Name: "polish", Drive: polish}

// progress is all that the driver needs to go on from a checkpoint.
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
