package acp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	protocol "github.com/coder/acp-go-sdk"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/conversation"
	"github.com/belay/belay/internal/cli/report"
	"github.com/belay/belay/internal/cli/terminal"
)

// requests puts a run's requests to the editor's user. An approval or an unknown effect becomes a
// request for permission. A question becomes text that ends the prompt, and the next prompt answers
// it. It is safe for concurrent use.
type requests struct {
	session    *session
	run        *belay.Run
	translator *translator

	mu sync.Mutex
	// pending holds the requests that wait for a person, oldest first.
	pending []harness.Request
	// offered holds, for each request that the user has been given, the function that withdraws it.
	offered  map[string]context.CancelFunc
	answered map[string]bool
	// asked is closed while a question waits for its answer.
	asked chan struct{}
}

func newRequests(s *session, run *belay.Run, t *translator) *requests {
	return &requests{session: s, run: run, translator: t, offered: map[string]context.CancelFunc{}, answered: map[string]bool{}, asked: make(chan struct{})}
}

// update takes the requests that are now pending.
func (r *requests) update(pending []harness.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	isNew := slices.ContainsFunc(pending, func(request harness.Request) bool { return !contains(r.pending, request.ID) })
	r.pending = pending
	for id, withdraw := range r.offered {
		if !contains(pending, id) {
			withdraw()
			delete(r.offered, id)
		}
	}
	if isNew {
		r.offerLocked()
	}
	r.noteQuestion()
}

func contains(requests []harness.Request, id string) bool {
	return slices.ContainsFunc(requests, func(request harness.Request) bool { return request.ID == id })
}

// offer gives the user the pending requests again that they have dismissed.
func (r *requests) offer() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.offerLocked()
}

func (r *requests) offerLocked() {
	for _, request := range r.pending {
		if r.offered[request.ID] == nil && !r.answered[request.ID] && !isQuestion(request) {
			ctx, withdraw := context.WithCancel(r.session.ctx)
			r.offered[request.ID] = withdraw
			go r.askPermission(ctx, request, r.translator.announceRequest(request))
		}
	}
}

func isQuestion(request harness.Request) bool {
	return request.Kind != harness.ApprovalRequest && request.Kind != harness.EffectRequest
}

// noteQuestion asks the oldest question if it is new, and opens or closes the channel to match.
func (r *requests) noteQuestion() {
	question, waits := r.questionLocked()
	if waits && r.offered[question.ID] == nil {
		r.offered[question.ID] = func() {}
		text := []string{question.Question.Text}
		for i, choice := range question.Question.Choices {
			text = append(text, fmt.Sprintf("%d. %s", i+1, terminal.OneLine(choice)))
		}
		r.session.feed.say(strings.Join(text, "\n\n"))
	}
	select {
	case <-r.asked:
		if !waits {
			r.asked = make(chan struct{})
		}
	default:
		if waits {
			close(r.asked)
		}
	}
}

// question returns the oldest question that has no answer.
func (r *requests) question() (_ harness.Request, waits bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.questionLocked()
}

func (r *requests) questionLocked() (_ harness.Request, waits bool) {
	for _, request := range r.pending {
		if isQuestion(request) && !r.answered[request.ID] {
			return request, true
		}
	}
	return harness.Request{}, false
}

// questionAsked returns a channel that is closed once a question waits for its answer.
func (r *requests) questionAsked() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.asked
}

// markAnswered records that the run has accepted the answer to a request.
func (r *requests) markAnswered(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answered[id] = true
	r.noteQuestion()
}

// permissionOptions returns the answers to a request. The ID of each is the word that a person
// would type in a terminal.
func permissionOptions(request harness.Request) []protocol.PermissionOption {
	if request.Kind == harness.EffectRequest {
		return []protocol.PermissionOption{
			{OptionId: "happened", Name: "It happened, so go on", Kind: protocol.PermissionOptionKindRejectOnce},
			{OptionId: "retry", Name: "It did not happen, so retry it", Kind: protocol.PermissionOptionKindAllowOnce},
			{OptionId: "skip", Name: "Skip it", Kind: protocol.PermissionOptionKindRejectOnce},
		}
	}
	options := []protocol.PermissionOption{{OptionId: "yes", Name: "Allow once", Kind: protocol.PermissionOptionKindAllowOnce}}
	if request.Scope != "" {
		name := "Allow " + terminal.EscapeLine(request.Scope) + " for the session"
		options = append(options, protocol.PermissionOption{OptionId: "always", Name: name, Kind: protocol.PermissionOptionKindAllowAlways})
	}
	return append(options, protocol.PermissionOption{OptionId: "no", Name: "Deny", Kind: protocol.PermissionOptionKindRejectOnce})
}

// askPermission asks the editor, and sends the run its answer. ctx ends if someone else answers.
func (r *requests) askPermission(ctx context.Context, request harness.Request, call protocol.SessionUpdateToolCall) {
	s := r.session
	if request.Kind == harness.EffectRequest {
		call.Title = "Did this happen? " + call.Title
	}
	response, err := s.feed.editor.RequestPermission(ctx, protocol.RequestPermissionRequest{
		SessionId: s.id, Options: permissionOptions(request),
		ToolCall: protocol.ToolCallUpdate{
			ToolCallId: call.ToolCallId, Title: protocol.PatchSet(call.Title), Kind: protocol.PatchSet(call.Kind),
			Content: protocol.PatchSet(call.Content), Locations: protocol.PatchSet(call.Locations), RawInput: protocol.PatchSet(call.RawInput),
		},
	})
	if selected := response.Outcome.Selected; err == nil && selected != nil {
		answer, isAnswer := conversation.Answer(request, string(selected.OptionId))
		if !isAnswer {
			err = fmt.Errorf("%q is not one of the options", selected.OptionId)
		} else if err = answer.Send(s.ctx, r.run); err == nil {
			r.markAnswered(request.ID)
		}
	}
	if err != nil && ctx.Err() == nil {
		s.app.Screen.Print(append([]string{"The request was not answered: " + terminal.OneLine(err.Error()), "The run waits until you answer with:"},
			report.AnswerCommands(s.app, r.run.ID(), request)...)...)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if withdraw := r.offered[request.ID]; withdraw != nil {
		withdraw()
		delete(r.offered, request.ID)
	}
}
