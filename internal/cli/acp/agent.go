// Package acp lets an editor talk to Belay through the Agent Client Protocol.
//
// A session of the protocol is a Belay session, and each prompt starts a run. Only the
// notification session/cancel cancels a run. If the editor goes away, the run goes on, and
// loading the session picks it up.
package acp

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	protocol "github.com/coder/acp-go-sdk"

	"github.com/belay/belay"
	"github.com/belay/belay/approvals"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/exit"
	"github.com/belay/belay/internal/cli/launch"
	"github.com/belay/belay/internal/runid"
)

const (
	// loadedEntries is how much of a session is sent when it is loaded.
	loadedEntries = 2000
	// listedSessions is how many sessions the editor is told of.
	listedSessions = 200
)

// Serve speaks the protocol on standard input and output, until the editor closes it or ctx ends.
// flags holds the settings of every session.
func Serve(ctx context.Context, a *app.App, flags launch.Options, version string) error {
	if _, err := a.OpenStore(ctx); err != nil {
		return err
	}
	// Without this, writing to an editor that has gone would kill the process, perhaps while it starts a run.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	serving, stop := context.WithCancel(ctx)
	defer stop()
	server := &agent{ctx: serving, app: a, flags: flags, version: version, sessions: map[protocol.SessionId]*session{}}
	server.mu.Lock() // The connection starts to call the agent at once.
	server.editor = protocol.NewAgentSideConnection(server, a.Stdout, a.Stdin)
	server.editor.SetLogger(slog.New(slog.NewTextHandler(a.Screen, &slog.HandlerOptions{Level: slog.LevelWarn})))
	server.mu.Unlock()
	select {
	case <-server.editor.Done():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// agent answers the editor's requests.
type agent struct {
	ctx     context.Context
	app     *app.App
	flags   launch.Options
	version string

	mu       sync.Mutex
	editor   *protocol.AgentSideConnection
	sessions map[protocol.SessionId]*session
}

var _ protocol.AgentLoader = (*agent)(nil)

// forEditor returns an error whose message an editor shows to its user.
func forEditor(err error) error {
	const invalidParams, internalError = -32602, -32603
	switch {
	case err == nil:
		return nil
	case exit.ForError(err) == exit.BadUsage:
		return protocol.NewRequestError(invalidParams, err.Error(), nil)
	}
	return protocol.NewRequestError(internalError, err.Error(), nil)
}

// Initialize implements [protocol.Agent].
func (a *agent) Initialize(context.Context, protocol.InitializeRequest) (protocol.InitializeResponse, error) {
	return protocol.InitializeResponse{
		ProtocolVersion: protocol.ProtocolVersionNumber,
		AgentInfo:       &protocol.Implementation{Name: "belay", Title: new("Belay"), Version: a.version},
		AuthMethods:     []protocol.AuthMethod{},
		AgentCapabilities: protocol.AgentCapabilities{
			LoadSession:         true,
			PromptCapabilities:  protocol.PromptCapabilities{Image: true, EmbeddedContext: true},
			McpCapabilities:     protocol.McpCapabilities{Http: true, Sse: true},
			SessionCapabilities: protocol.SessionCapabilities{List: &protocol.SessionListCapabilities{}, Close: &protocol.SessionCloseCapabilities{}},
		},
	}, nil
}

// NewSession implements [protocol.Agent].
func (a *agent) NewSession(ctx context.Context, request protocol.NewSessionRequest) (protocol.NewSessionResponse, error) {
	s := a.newSession(protocol.SessionId(runid.New()))
	if err := s.open(ctx, a.flags, request.Cwd, request.McpServers, nil); err != nil {
		s.close()
		return protocol.NewSessionResponse{}, forEditor(err)
	}
	a.add(s)
	afterResponse(ctx, s.announceCommands)
	return protocol.NewSessionResponse{SessionId: s.id, Modes: s.modes()}, nil
}

// LoadSession implements [protocol.AgentLoader].
func (a *agent) LoadSession(ctx context.Context, request protocol.LoadSessionRequest) (protocol.LoadSessionResponse, error) {
	// Belay stores a session only with its first run, so an unknown one may just be empty.
	var last *belay.Summary
	switch found, err := a.app.LastRunOf(ctx, string(request.SessionId)); {
	case err == nil:
		last = &found
	case !exit.IsUsage(err) || request.SessionId == "":
		return protocol.LoadSessionResponse{}, forEditor(err)
	}
	a.remove(request.SessionId)
	s := a.newSession(request.SessionId)
	err := s.open(ctx, a.flags, request.Cwd, request.McpServers, last)
	if err == nil {
		err = s.replay(ctx)
	}
	if err != nil {
		s.close()
		return protocol.LoadSessionResponse{}, forEditor(err)
	}
	a.add(s)
	afterResponse(ctx, s.announceCommands)
	return protocol.LoadSessionResponse{Modes: s.modes()}, nil
}

// afterResponse calls f once the response to a request has been sent, which ends the request's
// context. Until then, an editor may ignore what it is told about the session.
func afterResponse(request context.Context, f func()) { context.AfterFunc(request, f) }

// ListSessions implements [protocol.Agent].
func (a *agent) ListSessions(ctx context.Context, request protocol.ListSessionsRequest) (protocol.ListSessionsResponse, error) {
	response := protocol.ListSessionsResponse{Sessions: []protocol.SessionInfo{}}
	client, err := a.app.OpenOwnRuns(ctx)
	if err != nil {
		return response, forEditor(err)
	}
	var options belay.ListOptions
	if request.Cwd != nil {
		options.Workspace = filepath.Clean(*request.Cwd)
	}
	for listed, err := range client.Sessions(ctx, options) {
		if err != nil || len(response.Sessions) == listedSessions {
			return response, forEditor(err)
		}
		if last := listed.LastRun; last.Workspace != "" {
			response.Sessions = append(response.Sessions, protocol.SessionInfo{
				SessionId: protocol.SessionId(listed.ID), Cwd: last.Workspace, Title: &listed.Title, UpdatedAt: new(last.CreatedAt.Format(time.RFC3339)),
			})
		}
	}
	return response, nil
}

// Prompt implements [protocol.Agent].
func (a *agent) Prompt(ctx context.Context, request protocol.PromptRequest) (protocol.PromptResponse, error) {
	s, err := a.find(request.SessionId)
	if err != nil {
		return protocol.PromptResponse{}, err
	}
	reason, err := s.prompt(ctx, request.Prompt)
	return protocol.PromptResponse{StopReason: reason}, forEditor(err)
}

// Cancel implements [protocol.Agent].
func (a *agent) Cancel(_ context.Context, request protocol.CancelNotification) error {
	s, err := a.find(request.SessionId)
	if err == nil {
		s.cancel()
	}
	return err
}

// SetSessionMode implements [protocol.Agent].
func (a *agent) SetSessionMode(_ context.Context, request protocol.SetSessionModeRequest) (protocol.SetSessionModeResponse, error) {
	s, err := a.find(request.SessionId)
	if err != nil {
		return protocol.SetSessionModeResponse{}, err
	}
	return protocol.SetSessionModeResponse{}, forEditor(s.setMode(approvals.Mode(request.ModeId)))
}

// CloseSession implements [protocol.Agent]. A run that is going goes on.
func (a *agent) CloseSession(_ context.Context, request protocol.CloseSessionRequest) (protocol.CloseSessionResponse, error) {
	a.remove(request.SessionId)
	return protocol.CloseSessionResponse{}, nil
}

func (a *agent) find(id protocol.SessionId) (*session, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.sessions[id]; s != nil {
		return s, nil
	}
	return nil, forEditor(exit.Usagef("the session %q is not open: load it first", id))
}

func (a *agent) add(s *session) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.sessions[s.id] = s
}

func (a *agent) remove(id protocol.SessionId) {
	a.mu.Lock()
	s := a.sessions[id]
	delete(a.sessions, id)
	a.mu.Unlock()
	if s != nil {
		s.close()
	}
}
