package acp

import (
	"context"
	"path/filepath"
	"sync"

	protocol "github.com/coder/acp-go-sdk"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
)

// session is a session that the editor has open.
type session struct {
	id protocol.SessionId
	// ctx ends when the session is closed.
	ctx  context.Context
	stop context.CancelFunc
	// app prints into the feed, so the user sees its notes and warnings.
	app          *app.App
	feed         *feed
	conversation *conversation.Conversation

	// mu is held while a prompt is being handed to a run.
	mu sync.Mutex
	// turn follows the session's last run, and is nil before the first.
	turn *turn
	// supersede tells the prompt that is waiting for the turn that a newer one has taken over.
	supersede context.CancelFunc
}

func (a *agent) newSession(id protocol.SessionId) *session {
	a.mu.Lock()
	defer a.mu.Unlock()
	ctx, stop := context.WithCancel(a.ctx)
	feed := &feed{ctx: ctx, editor: a.editor, session: id}
	return &session{
		id: id, ctx: ctx, stop: stop, feed: feed, supersede: func() {},
		app: &app.App{Terminal: terminal.New(nil, feed, feed), Program: a.app.Program, Tenant: a.app.Tenant, User: a.app.User},
	}
}

// open prepares the conversation. last is the session's last run, or nil if the session is new.
func (s *session) open(ctx context.Context, flags launch.Options, workspace string, servers []protocol.McpServer, last *belay.Summary) (err error) {
	if !filepath.IsAbs(workspace) {
		return exit.Usagef("the folder %q is not an absolute path", workspace)
	}
	flags.Given.Workspace, flags.Given.Session = workspace, string(s.id)
	if last != nil {
		if err := launch.ResumeAfter(ctx, s.app, &flags, *last); err != nil {
			return err
		}
	}
	if len(servers) > 0 {
		if err := launch.AddEditorServers(s.app, &flags, mcpConfig(servers)); err != nil {
			return err
		}
	}
	if s.conversation, err = conversation.Open(ctx, s.app, &flags); err != nil {
		return err
	}
	// The editor has its own controls for these.
	s.conversation.Remove("approve", "new", "sessions", "fork", "detach", "quit")
	return nil
}

func (s *session) close() {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turn != nil {
		<-s.turn.done
	}
	s.app.Close()
}

// replay sends the session so far. If its last run is still going, the session follows that once
// the request, whose context this is, has been answered.
func (s *session) replay(request context.Context) error {
	history, err := s.conversation.History(request, loadedEntries)
	if err != nil {
		return err
	}
	if history.Omitted {
		s.feed.say("Earlier messages are not shown.")
	}
	for _, past := range history.Runs {
		t := s.newTurn(past.Run, past.View)
		for _, entry := range past.Entries {
			t.translator.replay(entry)
		}
		if past.Info.Result != nil {
			continue
		}
		for _, entry := range past.View.Open {
			t.translator.replay(entry)
		}
		s.turn = t
		afterResponse(request, func() {
			s.feed.releaseNotes()
			t.follow(past.Info.LastSeq)
		})
	}
	return nil
}

// start follows a run that a prompt has started.
func (s *session) start(run *belay.Run) {
	s.turn = s.newTurn(run, runview.New(run.ID()))
	go s.turn.follow(0)
}

// going returns the turn whose run has not ended, or nil. The caller must hold mu.
func (s *session) going() *turn {
	if s.turn == nil || s.turn.hasEnded() {
		return nil
	}
	return s.turn
}

func (s *session) cancel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.going(); t != nil {
		err := app.Cancel(s.ctx, t.run)
		t.cancelled = err == nil
		if err != nil {
			report.CancelFailed(s.app, t.run, err)
		}
	}
}

func (s *session) modes() *protocol.SessionModeState {
	state := &protocol.SessionModeState{CurrentModeId: protocol.SessionModeId(s.conversation.Mode())}
	for _, mode := range conversation.Modes {
		state.AvailableModes = append(state.AvailableModes, protocol.SessionMode{Id: protocol.SessionModeId(mode.Value), Name: mode.Value, Description: &mode.Detail})
	}
	return state
}

func (s *session) setMode(mode approvals.Mode) error {
	if err := s.conversation.SetMode(mode); err != nil {
		return exit.Usage(err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.going() != nil {
		s.app.Screen.Note("The mode %s applies from your next message on. The work under way keeps its own.", mode)
	}
	return nil
}

func (s *session) announceCommands() {
	var commands []protocol.AvailableCommand
	for _, command := range s.conversation.Commands() {
		available := protocol.AvailableCommand{Name: command.Name, Description: command.Summary}
		if command.Argument != "" {
			available.Input = &protocol.AvailableCommandInput{Unstructured: &protocol.UnstructuredCommandInput{Hint: command.Argument}}
		}
		commands = append(commands, available)
	}
	s.feed.send(protocol.SessionUpdate{AvailableCommandsUpdate: &protocol.SessionAvailableCommandsUpdate{AvailableCommands: commands}})
}
