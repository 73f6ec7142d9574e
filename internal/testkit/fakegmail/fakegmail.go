// Package fakegmail is a strict fake of one Gmail mailbox over HTTP, with the
// OAuth and key endpoints that go with it. It follows Google's documents and
// users' reports, not observation of the real service.
package fakegmail

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Mailbox is the fake's address.
const Mailbox = "me@example.com"

// Server is the fake. Set GMAIL_BASE_URL to its URL.
type Server struct {
	URL string

	mu sync.Mutex
	// skew is how far Advance has moved the fake's clock.
	skew      time.Duration
	historyID uint64
	// forgotten is the lowest history ID from which the history can still be listed.
	forgotten       uint64
	messages        []*message // in the order of their addition
	byID            map[string]*message
	drafts          map[string]*message
	searchLag       time.Duration
	keepsSentDrafts bool
	topic           string
	faults          map[string][]Fault
	calls           map[string]int
	oauth
}

// Mail is a message to add to the mailbox.
type Mail struct {
	From, Subject, Snippet, Body, Thread string
	// Labels default to INBOX.
	Labels []string
	// Headers holds any further headers.
	Headers map[string]string
}

type message struct {
	Mail
	id       string
	added    uint64
	modified uint64
	received time.Time
	// firstLabels are the labels that the message had when it was added. The history
	// reports these.
	firstLabels []string
	deleted     bool
	raw         []byte
}

// Fault describes how one API call fails.
type Fault struct {
	// Status and Reason are the HTTP status and the reason with which the call is
	// refused.
	Status int
	Reason string
	// RetryAfter is the value of the Retry-After header.
	RetryAfter string
	// LoseRequest drops the connection before the call takes effect, and
	// LoseReply after.
	LoseRequest, LoseReply bool
}

// New starts a fake that ends with the test.
func New(t testing.TB) *Server {
	s := &Server{historyID: 1000, byID: map[string]*message{}, drafts: map[string]*message{}, faults: map[string][]Fault{}, calls: map[string]int{}}
	mux := http.NewServeMux()
	for _, route := range []struct {
		name, pattern, scope string
		serve                func(*http.Request) (any, *Fault)
	}{
		{"getProfile", "GET /profile", "", s.profile},
		{"labels.list", "GET /labels", ReadScope, s.labels},
		{"history.list", "GET /history", ReadScope, s.history},
		{"messages.list", "GET /messages", ReadScope, s.list},
		{"messages.get", "GET /messages/{id}", ReadScope, s.get},
		{"drafts.create", "POST /drafts", ComposeScope, s.createDraft},
		{"drafts.get", "GET /drafts/{id}", "", s.getDraft},
		{"drafts.send", "POST /drafts/send", ComposeScope, s.sendDraft},
		{"watch", "POST /watch", ReadScope, s.watch},
		{"stop", "POST /stop", ReadScope, s.stop},
	} {
		mux.HandleFunc(strings.Replace(route.pattern, " ", " /gmail/v1/users/me", 1), func(w http.ResponseWriter, r *http.Request) {
			s.call(w, r, route.name, route.scope, route.serve)
		})
	}
	s.routeOAuth(mux)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func (s *Server) call(w http.ResponseWriter, r *http.Request, name, scope string, serve func(*http.Request) (any, *Fault)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls[name]++
	var fault Fault
	if queue := s.faults[name]; len(queue) > 0 {
		fault, s.faults[name] = queue[0], queue[1:]
	}
	if fault.LoseRequest {
		panic(http.ErrAbortHandler)
	}
	var reply any
	refusal := s.authorize(r, scope)
	if fault.Status != 0 {
		refusal = &fault
	}
	if refusal == nil {
		reply, refusal = serve(r)
	}
	if fault.LoseReply {
		panic(http.ErrAbortHandler)
	}
	w.Header().Set("Content-Type", "application/json")
	if refusal != nil {
		if refusal.RetryAfter != "" {
			w.Header().Set("Retry-After", refusal.RetryAfter)
		}
		w.WriteHeader(refusal.Status)
		reply = object{"error": object{"code": refusal.Status, "message": http.StatusText(refusal.Status) + ": " + refusal.Reason,
			"errors": []object{{"domain": "global", "reason": refusal.Reason}}}}
	}
	_ = json.NewEncoder(w).Encode(reply)
}

// object is JSON written by hand, so that the fake shares no types with the
// client under test.
type object = map[string]any

func (s *Server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *Server) now() time.Time { return time.Now().Add(s.skew) }

// Now returns the fake's time.
func (s *Server) Now() (now time.Time) {
	s.locked(func() { now = s.now() })
	return now
}

// Advance moves the fake's clock.
func (s *Server) Advance(d time.Duration) { s.locked(func() { s.skew += d }) }

// Add adds a message and returns its ID.
func (s *Server) Add(mail Mail) (id string) {
	s.locked(func() { id = s.add(mail).id })
	return id
}

func (s *Server) add(mail Mail) *message {
	s.historyID += 3 // Real ones have gaps.
	m := &message{Mail: mail, id: fmt.Sprintf("%016x", s.historyID*0x9e3779b97f4a7c15), added: s.historyID, modified: s.historyID, received: s.now()}
	if m.Labels == nil {
		m.Labels = []string{"INBOX"}
	}
	m.Thread, m.From, m.firstLabels = cmp.Or(m.Thread, m.id), cmp.Or(m.From, "Ada <ada@example.org>"), m.Labels
	s.messages, s.byID[m.id] = append(s.messages, m), m
	return m
}

// Delete removes a message for good. The history still lists its addition.
func (s *Server) Delete(id string) { s.locked(func() { s.byID[id].deleted = true }) }

// Relabel changes a message's labels.
func (s *Server) Relabel(id string, labels ...string) {
	s.locked(func() {
		s.historyID++
		s.byID[id].Labels, s.byID[id].modified = labels, s.historyID
	})
}

// ForgetHistory expires every history ID issued so far.
func (s *Server) ForgetHistory() {
	s.locked(func() {
		s.historyID++
		s.forgotten = s.historyID
	})
}

// DelaySearch hides each message from searches until it is that old.
func (s *Server) DelaySearch(d time.Duration) { s.locked(func() { s.searchLag = d }) }

// Fail sets the faults for the next calls of a method, such as "messages.get", one for
// each call. A zero Fault lets its call succeed.
func (s *Server) Fail(method string, faults ...Fault) { s.locked(func() { s.faults[method] = faults }) }

// Calls counts the calls of a method.
func (s *Server) Calls(method string) (n int) {
	s.locked(func() { n = s.calls[method] })
	return n
}

// Topic returns the topic to which the mailbox publishes, if any.
func (s *Server) Topic() (topic string) {
	s.locked(func() { topic = s.topic })
	return topic
}

// Sent returns the messages that were sent through the API.
func (s *Server) Sent() (sent [][]byte) {
	s.locked(func() {
		for _, m := range s.messages {
			if m.raw != nil && slices.Contains(m.Labels, "SENT") {
				sent = append(sent, m.raw)
			}
		}
	})
	return sent
}

// KeepSentDrafts makes a draft keep its ID when it is sent, as Gmail sometimes does. The draft then
// has the label SENT, and sending it again is refused.
func (s *Server) KeepSentDrafts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepsSentDrafts = true
}
