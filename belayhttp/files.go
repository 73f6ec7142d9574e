package belayhttp

import (
	"math"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
)

type diffBody struct {
	harness.Changes
	Patch string `json:"patch"`
}

func diff(c *call, run *belay.Run) error {
	to, err := c.number("to", 0, 0, math.MaxInt32)
	if err != nil {
		return err
	}
	changes, err := run.Diff(c.ctx, belay.DiffOptions{To: int64(to)})
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, diffBody{changes.Changes, string(changes.Patch)})
}

func push(c *call, run *belay.Run) error {
	pushed, err := run.Push(c.ctx)
	if err != nil {
		return err
	}
	return c.respond(http.StatusOK, pushed)
}

type undoBody struct {
	To    int64 `json:"to"`
	Force bool  `json:"force"`
}

func undo(c *call, run *belay.Run) error {
	var body undoBody
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.reverted(run.Undo(c.ctx, belay.UndoOptions(body)))
}

type redoBody struct {
	Force bool `json:"force"`
}

func redo(c *call, run *belay.Run) error {
	var body redoBody
	if err := c.decode(&body); err != nil {
		return err
	}
	return c.reverted(run.Redo(c.ctx, body.Force))
}

func (c *call) reverted(result belay.Reverted, err error) error {
	if err != nil {
		return err
	}
	result.Paths = append([]string{}, result.Paths...) // A list, and never null.
	return c.respond(http.StatusOK, result)
}
