package chaos

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
	"github.com/belay/belay/test/chaos/check"
)

const (
	// streamTime is long enough for a reply's first deltas to be stored.
	streamTime    = 60 * time.Millisecond
	bytesPerToken = 4
)

var (
	// thinking opens every reply, so that much of the output is in no event.
	thinking = strings.Repeat("Let me see. ", 10)
	// marked matches the messages that the operator sends.
	marked = regexp.MustCompile(`\[said [^\]]+\]`)
	// scriptName matches the name of a script, which starts with the ID of its job.
	scriptName = regexp.MustCompile(`(job-\d+)-script-\d+`)
)

// script says what the model does with a task. The task is just the script's name. Each
// reply states its round, so the model needs no state and gives a retry the same answer.
type script struct {
	// rounds lists an agent's tool calls in each round.
	rounds [][]fakellm.Call
	// orders is the answer of a planner, or the first answer of a team's leader.
	orders string
	// beforeAnswer, if set, is called whenever an agent is asked for a reply after its last round.
	beforeAnswer func()
}

// provider is a model that follows scripts, and fails when the injector says.
type provider struct {
	injector *injector
	// away is set during an outage.
	away atomic.Bool

	mu      sync.Mutex
	scripts map[string]script
	// served holds what has been sent to each job.
	served map[string]check.Served
}

func (p *provider) learn(scripts map[string]script) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for name, s := range scripts {
		p.scripts[name] = s
	}
}

func (p *provider) servedTo(job string) check.Served {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.served[job]
}

// answer replies to one worker.
func (p *provider) answer(worker *process, req fakellm.Request) fakellm.Reply {
	var named []string
	// In some APIs, a workspace's context is a message of its own before the task.
	for i := 0; named == nil && i < len(req.Messages); i++ {
		named = scriptName.FindStringSubmatch(req.Messages[i].Text)
	}
	if named == nil {
		return fakellm.Reply{Status: http.StatusBadRequest, Error: "the task names no script"}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	reply, sent := p.disturb(worker, req, p.scripts[named[0]].reply(named[0], req))
	served := p.served[named[1]]
	served.Requests++
	served.Input += sent.InputTokens
	served.Output += sent.OutputTokens
	p.served[named[1]] = served
	return reply
}

// disturb applies the fault that is due, if any, to a reply. It also returns the tokens
// for which a real provider would bill.
func (p *provider) disturb(worker *process, req fakellm.Request, reply fakellm.Reply) (_ fakellm.Reply, sent model.Usage) {
	if p.away.Load() {
		return fakellm.Reply{Status: http.StatusServiceUnavailable}, sent
	}
	// The tool calls come after the point at which a stream stalls or is cut.
	opening := model.Usage{InputTokens: req.Tokens, OutputTokens: len(reply.Thinking+strings.Join(reply.Text, "")) / bytesPerToken}
	whole := opening
	for _, call := range reply.Calls {
		whole.OutputTokens += len(call.Name+call.Arguments) / bytesPerToken
	}
	if limit := req.MaxOutputTokens; whole.OutputTokens > limit {
		reply = fakellm.Reply{Thinking: strings.Repeat("Hmm ", limit), Length: true}
		opening.OutputTokens, whole.OutputTokens = limit, limit
	}
	held := make(chan struct{})
	reply.Usage, reply.Stall, sent = &whole, held, whole

	switch p.injector.reach(worker, AtRequest) {
	case Answer429:
		return fakellm.Reply{Status: http.StatusTooManyRequests, RetryAfter: time.Second}, model.Usage{}
	case Answer500:
		return fakellm.Reply{Status: http.StatusInternalServerError}, model.Usage{}
	case Stall:
		return reply, opening
	case CutStream:
		reply.Cut, sent = true, opening
	}
	time.AfterFunc(streamTime, func() {
		p.injector.reach(worker, MidStream)
		close(held)
	})
	return reply, sent
}

// reply returns the answer to a request for the named script. An agent's reply and a
// summary both repeat everything that the operator has said.
func (s script) reply(name string, req fakellm.Request) fakellm.Reply {
	first, round := req.Messages[0].Text, nextRound(name, req)
	// After a summary, the first message ends with a reminder of the turn's own input. That is
	// not a second delivery of the input, so it counts only if the input is nowhere else.
	summary, reminder, _ := strings.Cut(first, "the user's request was:")
	said := slices.Compact(slices.Sorted(slices.Values(marked.FindAllString(summary, -1))))
	for _, message := range req.Messages[1:] {
		if message.Role != model.Assistant {
			said = append(said, marked.FindAllString(message.Text, -1)...)
		}
	}
	for _, text := range marked.FindAllString(reminder, -1) {
		if !slices.Contains(said, text) {
			said = append(said, text)
		}
	}

	reply := fakellm.Reply{Thinking: thinking}
	switch {
	case strings.HasSuffix(first, "Write the new summary."):
		round--
	case s.orders != "" && strings.Contains(first, "Report of"):
		reply.Text = []string{`{"answer": "Done."}`}
		return reply
	case s.orders != "":
		reply.Text = []string{s.orders}
		return reply
	case round < len(s.rounds):
		reply.Calls = s.rounds[round]
	case s.beforeAnswer != nil:
		s.beforeAnswer()
	}
	reply.Text = []string{fmt.Sprintf("%s round %d.", name, round)}
	for _, text := range said {
		reply.Text = append(reply.Text, " "+text)
	}
	return reply
}

// nextRound returns the round after the last that a request's replies or summary state.
func nextRound(name string, req fakellm.Request) (next int) {
	stated := regexp.MustCompile(name + ` round (\d+)`)
	for _, message := range req.Messages {
		for _, match := range stated.FindAllStringSubmatch(message.Text, -1) {
			round, _ := strconv.Atoi(match[1]) // It is all digits.
			next = max(next, round+1)
		}
	}
	return next
}
