package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runid"
)

// maxChoices is how many sessions or runs a command offers.
const maxChoices = 200

var errNoRuns = errors.New("this session has no messages yet")

func (c *Conversation) newSession(context.Context, string, *belay.Run) (Outcome, error) {
	c.update(func(next *nextRun) { next.request.Session, next.forkOf = runid.New(), nil })
	return Outcome{Switched: true}, nil
}

// reopen goes on with another session as --continue would, with the settings of its last run.
func (c *Conversation) reopen(ctx context.Context, session string, _ *belay.Run) (Outcome, error) {
	if session == "" {
		if others, err := c.sessions(ctx); err != nil || len(others) == 0 {
			return Outcome{}, cmp.Or(err, errors.New("this workspace has no other session"))
		}
		return c.choose("sessions")
	}
	last, err := c.app.LastRunOf(ctx, session)
	if err != nil {
		return Outcome{}, err
	}
	if last.Workspace != c.Workspace() {
		return Outcome{}, fmt.Errorf("that session works in %s: open it with %s", last.Workspace, c.app.ShellCommand("sessions", session))
	}
	flags := *c.flags
	if err := launch.ResumeAfter(ctx, c.app, &flags, last); err != nil {
		return Outcome{}, err
	}
	request, err := launch.Request(c.app, &flags)
	if err != nil {
		return Outcome{}, err
	}
	c.update(func(next *nextRun) { next.request, next.forkOf = request, nil })
	return Outcome{Switched: true}, nil
}

// sessions lists the workspace's other sessions.
func (c *Conversation) sessions(ctx context.Context) (choices []Choice, err error) {
	client, err := c.app.OpenOwnRuns(ctx)
	if err != nil {
		return nil, err
	}
	for session, err := range client.Sessions(ctx, belay.ListOptions{Workspace: c.Workspace()}) {
		if err != nil || len(choices) == maxChoices {
			return choices, err
		}
		if session.ID != c.Settings().Session {
			choices = append(choices, Choice{Value: session.ID, Title: session.Title, Detail: describe(session.LastRun)})
		}
	}
	return choices, nil
}

// describe says when a run started, and whether it is still going.
func describe(run belay.Summary) string {
	when := terminal.Ago(run.CreatedAt, time.Now())
	if run.Status.Finished() {
		return when
	}
	return terminal.JoinParts(string(run.Status), when)
}

// fork moves to a new session, whose first message will branch off after a run of this one.
func (c *Conversation) fork(ctx context.Context, runID string, _ *belay.Run) (Outcome, error) {
	old := c.Settings().Session
	for run, err := range c.runs(ctx) {
		if err != nil {
			return Outcome{}, err
		}
		if runID == "" || run.ID() == runID {
			c.update(func(next *nextRun) { next.request.Session, next.forkOf = runid.New(), run })
			c.app.Screen.Note("Your next message starts a new session with the conversation up to the end of run %s. "+
				"Files stay as they are. To go back: /sessions %s", run.ID(), old)
			return Outcome{Switched: true}, nil
		}
	}
	if runID != "" {
		return Outcome{}, fmt.Errorf("this session has no run %q", runID)
	}
	return Outcome{}, errNoRuns
}

// forkPoints lists the session's runs.
func (c *Conversation) forkPoints(ctx context.Context) (choices []Choice, err error) {
	for info, err := range c.infos(ctx) {
		if err != nil || len(choices) == maxChoices {
			return choices, err
		}
		choices = append(choices, Choice{Value: info.ID, Title: info.Title, Detail: describe(info.Summary)})
	}
	return choices, nil
}

func (c *Conversation) compact(ctx context.Context, _ string, _ *belay.Run) (Outcome, error) {
	for _, err := range c.runs(ctx) {
		if err != nil {
			return Outcome{}, err
		}
		run, err := launch.StartWith(ctx, c.app, c.Settings(), nil, (*belay.Client).Compact)
		return Outcome{Started: run}, err
	}
	return Outcome{}, errNoRuns
}
