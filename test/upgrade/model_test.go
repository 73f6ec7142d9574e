package upgrade

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"github.com/belay/belay/internal/testkit/fakellm"
)

// taskName matches the name of a script in the first message of a conversation.
var taskName = regexp.MustCompile(`task:([\w.-]+\w)`)

// scriptedModel answers each conversation from the script that its task names. It keeps no position
// in a script, so a repeated call gets the same reply, whichever worker makes it.
type scriptedModel struct {
	mu      sync.Mutex
	scripts map[string][]fakellm.Reply
	calls   map[turn][]fakellm.Request
}

// turn is a position in a script.
type turn struct {
	script string
	index  int
}

// learn adds a script, and returns the task that names it.
func (m *scriptedModel) learn(name string, replies ...fakellm.Reply) (task string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.scripts == nil {
		m.scripts, m.calls = map[string][]fakellm.Reply{}, map[turn][]fakellm.Request{}
	}
	m.scripts[name] = replies
	return "task:" + name
}

func (m *scriptedModel) answer(req fakellm.Request) fakellm.Reply {
	at, named := turnOf(req)
	if !named {
		return fakellm.Say("Hello.") // This is the doctor's call.
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls[at] = append(m.calls[at], req)
	if at.index >= len(m.scripts[at.script]) {
		return fakellm.Reply{Status: http.StatusBadRequest, Error: fmt.Sprint("no reply for ", at)}
	}
	return m.scripts[at.script][at.index]
}

func turnOf(req fakellm.Request) (_ turn, named bool) {
	first := req.Messages[0].Text
	name := taskName.FindStringSubmatch(first)
	if name == nil {
		return turn{}, false
	}
	// A team's leader gets a single message, which gains a report in each round.
	return turn{name[1], req.Round + strings.Count(first, "Report of ")}, true
}

// requests returns the calls that have been made at a position in a script.
func (m *scriptedModel) requests(script string, index int) []fakellm.Request {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.calls[turn{script, index}]
}

// repeated returns the positions that were asked for again although their replies were complete.
func (m *scriptedModel) repeated() (turns []turn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for at, calls := range m.calls {
		if script := m.scripts[at.script]; len(calls) > 1 && (at.index >= len(script) || script[at.index].Stall == nil) {
			turns = append(turns, at)
		}
	}
	return turns
}

func shell(command string) fakellm.Reply {
	return fakellm.CallTool("shell", fmt.Sprintf(`{"command":%q}`, command))
}
