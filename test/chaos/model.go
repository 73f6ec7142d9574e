package chaos

import (
	"encoding/json"
	"fmt"
	"hash/maphash"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

const (
	// streamTime is long enough for a reply's first deltas to be stored.
	streamTime = 60 * time.Millisecond
	// maxFaultsPerRequest keeps a provider's failures temporary. A run would be right to
	// give up on a provider that never answers.
	maxFaultsPerRequest = 3
)

var (
	usage = model.Usage{InputTokens: 100, OutputTokens: 20}
	// marked matches the messages that the operator sends.
	marked = regexp.MustCompile(`\[said [^\]]+\]`)
	// Every script names its job.
	jobID = regexp.MustCompile(`job-\d+`)
)

// script lists the tool calls that the model makes in each round. It is sent as the
// run's task, so the model needs no state and gives a retry the same answer.
type script [][]fakellm.Call

func (s script) String() string { return encode(s) }

// provider is a model that follows scripts, and fails when the injector says.
type provider struct {
	injector *injector
	seed     maphash.Seed

	mu     sync.Mutex
	faults map[uint64]int
	// requests counts the requests of each job.
	requests map[string]int
}

func (p *provider) count(req fakellm.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[jobID.FindString(req.Messages[0].Text)]++
}

func (p *provider) requestsOf(job string) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests[job]
}

// answer replies to one worker.
func (p *provider) answer(worker *process, req fakellm.Request) fakellm.Reply {
	p.count(req)
	reply := fakellm.Reply{Text: []string{fmt.Sprintf("Round %d.", req.Round)}, Usage: &usage}
	for _, message := range req.Messages {
		if said := marked.FindAllString(message.Text, -1); len(said) > 0 && message.Role != model.Assistant {
			reply.Text = append(reply.Text, " "+strings.Join(said, " "))
		}
	}
	var rounds script
	if err := json.NewDecoder(strings.NewReader(req.Messages[0].Text)).Decode(&rounds); err != nil {
		return fakellm.Reply{Status: http.StatusBadRequest, Error: "the task is no script: " + err.Error()}
	}
	if req.Round < len(rounds) {
		reply.Calls = rounds[req.Round]
	}

	held := make(chan struct{})
	reply.Stall = held
	switch p.fault(worker, req) {
	case Answer429:
		return fakellm.Reply{Status: http.StatusTooManyRequests, RetryAfter: time.Second}
	case Answer500:
		return fakellm.Reply{Status: http.StatusInternalServerError}
	case Stall:
		return reply
	case CutStream:
		reply.Cut = true
	}
	time.AfterFunc(streamTime, func() {
		p.injector.reach(worker, MidStream)
		close(held)
	})
	return reply
}

func (p *provider) fault(worker *process, req fakellm.Request) (kind Kind) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if id := maphash.String(p.seed, fmt.Sprint(req.Round, req.Messages[0].Text)); p.faults[id] < maxFaultsPerRequest {
		kind = p.injector.reach(worker, AtRequest)
		if kind != "" {
			p.faults[id]++
		}
	}
	return kind
}
