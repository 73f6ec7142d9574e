// Package conversation holds what every front end needs to talk to an agent: the settings of the
// next run, the session's earlier runs, the slash commands, and the meaning of a typed answer.
//
// Each message of the user starts a run, and all those runs share one session.
package conversation

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"sync"

	"github.com/belay/belay"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/providers"
	"github.com/belay/belay/internal/runid"
)

// Conversation is one session at a time. It is safe for concurrent use, but the caller must let
// one message or command finish before it sends the next.
type Conversation struct {
	app   *app.App
	flags *launch.Options
	// only is set if the conversation consists of this one run.
	only *belay.Run
	// commands lists the commands, without those of skills.
	commands []Command
	moreHelp []string

	mu   sync.Mutex
	next nextRun
}

// nextRun describes the run that the next message will start.
type nextRun struct {
	// request has no input.
	request belay.Request
	files   []launch.Attachment
	// forkOf is the run whose conversation the next run branches from, or nil.
	forkOf *belay.Run
}

// Open prepares a conversation in the session that the flags name, or else in a new one. It
// starts no run. It may ask the user about models and MCP servers.
func Open(ctx context.Context, a *app.App, flags *launch.Options) (*Conversation, error) {
	files, err := launch.ReadAttachments(flags.Attachments)
	if err != nil {
		return nil, err
	}
	request, err := launch.Prepare(ctx, a, flags)
	if err != nil {
		return nil, err
	}
	request.Session = cmp.Or(request.Session, runid.New())
	if _, err := a.ConnectToExisting(ctx); err != nil {
		return nil, err
	}
	c := &Conversation{app: a, flags: flags, next: nextRun{request: request, files: files}}
	c.commands = c.builtins()
	return c, nil
}

// Of returns the conversation with one run, in which no other can start.
func Of(ctx context.Context, a *app.App, run *belay.Run) *Conversation {
	settings, _ := run.Settings(ctx) // A reviewer cannot read them, and a child run has none.
	c := &Conversation{app: a, only: run, next: nextRun{request: settings}}
	c.commands = slices.DeleteFunc(c.builtins(), func(command Command) bool { return !command.inSingleRun })
	return c
}

func (c *Conversation) upcoming() nextRun {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.next
}

func (c *Conversation) update(change func(*nextRun)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.next)
}

// Settings returns the request of the next run, without its input.
func (c *Conversation) Settings() belay.Request { return c.upcoming().request }

// Workspace returns the absolute path of the workspace.
func (c *Conversation) Workspace() string {
	workspace, _ := filepath.Abs(c.Settings().Workspace) // Without a working folder, no run starts either.
	return workspace
}

// Heading names the session, its model and its workspace.
func (c *Conversation) Heading() string {
	settings := c.Settings()
	return terminal.JoinParts("session "+settings.Session, providers.Label(settings.Model), c.Workspace())
}

// Send starts the run for a message.
func (c *Conversation) Send(ctx context.Context, text string, files ...launch.Attachment) (*belay.Run, error) {
	next := c.upcoming()
	next.request.Input = text
	start := (*belay.Client).Start
	if from := next.forkOf; from != nil {
		start = func(_ *belay.Client, ctx context.Context, request belay.Request) (*belay.Run, error) {
			info, err := from.Info(ctx)
			if err != nil {
				return nil, err
			}
			return from.Fork(ctx, info.LastSeq, request)
		}
	}
	run, err := launch.StartWith(ctx, c.app, next.request, slices.Concat(next.files, files), start)
	if err == nil {
		c.update(func(next *nextRun) { next.files, next.forkOf = nil, nil })
	}
	return run, err
}
