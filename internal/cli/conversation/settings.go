package conversation

import (
	"cmp"
	"context"
	"slices"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/text/keyword"
)

// Modes describes the approval modes, from the most careful that gets work done.
var Modes = []Choice{
	{Value: string(approvals.AskAlways), Detail: "Ask before edits and commands"},
	{Value: string(approvals.AllowEdits), Detail: "Allow edits, and ask before commands"},
	{Value: string(approvals.AllowAuto), Detail: "Allow what is sandboxed and can be undone"},
	{Value: string(approvals.AllowAll), Detail: "Allow all that the policy does not deny"},
	{Value: string(approvals.PlanOnly), Detail: "Only read"},
	{Value: string(approvals.AllowNone), Detail: "Deny whatever needs approval"},
}

// Mode returns the approval mode of the next run.
func (c *Conversation) Mode() approvals.Mode {
	return cmp.Or(c.Settings().Approve, approvals.AskAlways)
}

// SetMode sets the approval mode of the next run. A run that is going keeps its own.
func (c *Conversation) SetMode(mode approvals.Mode) error {
	if err := mode.Validate(); err != nil {
		return err
	}
	c.update(func(next *nextRun) { next.request.Approve = mode })
	return nil
}

func (c *Conversation) setApprove(_ context.Context, argument string, _ *belay.Run) (Outcome, error) {
	if argument == "" {
		return c.choose("approve")
	}
	if err := c.SetMode(keyword.Fold(approvals.Mode(argument))); err != nil {
		return Outcome{}, err
	}
	c.app.Screen.Note("From your next message on, the approval mode is %s.", c.Mode())
	return Outcome{}, nil
}

func (c *Conversation) modes(context.Context) ([]Choice, error) {
	return currentFirst(Modes, string(c.Mode())), nil
}

func (c *Conversation) setModel(ctx context.Context, name string, _ *belay.Run) (Outcome, error) {
	if name == "" {
		return c.choose("model")
	}
	set, err := c.app.Providers()
	if err != nil {
		return Outcome{}, err
	}
	if launch.OnOwnWorker(c.Settings()) {
		err = launch.CheckModel(ctx, set, name)
	} else {
		_, _, err = providers.Split(name)
	}
	if err != nil {
		return Outcome{}, err
	}
	c.update(func(next *nextRun) {
		if next.request.Model != name {
			next.request.Model, next.request.ContextWindow = name, 0 // That window was the old model's.
		}
	})
	c.app.Screen.Note("From your next message on, the model is %s.", name)
	return Outcome{}, nil
}

// models lists the models that the user can use now.
func (c *Conversation) models(ctx context.Context) (choices []Choice, err error) {
	set, err := c.app.Providers()
	if err != nil {
		return nil, err
	}
	listings, err := set.List(ctx, "")
	for _, listing := range listings {
		for _, m := range listing.Models {
			if !m.Available {
				continue
			}
			choice := Choice{Value: m.Model}
			if m.Price != nil {
				choice.Detail = terminal.Dollars(m.Price.Input) + " in, " + terminal.Dollars(m.Price.Output) + " out"
			}
			choices = append(choices, choice)
		}
	}
	return currentFirst(choices, c.Settings().Model), err
}

// currentFirst marks the value that is in use and puts it first, so that it is the one that a menu selects.
func currentFirst(choices []Choice, value string) []Choice {
	if value == "" {
		return choices
	}
	current, others := Choice{Value: value}, slices.Clone(choices)
	if at := slices.IndexFunc(others, func(choice Choice) bool { return choice.Value == value }); at >= 0 {
		current = others[at]
		others = slices.Delete(others, at, at+1)
	}
	current.Detail = terminal.JoinParts("in use", current.Detail)
	return append([]Choice{current}, others...)
}
