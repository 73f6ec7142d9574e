// Package fakellm is a loopback server that speaks the four model APIs and refuses
// what the real servers refuse. A test describes the replies in one form, which
// works for all four APIs:
//
//	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(
//		fakellm.CallTool("shell", `{"command":"ls"}`),
//		fakellm.Say("All ", "done."),
//	))
//	cmd := exec.Command(belay, "run", "--model", "anthropic/fake", "list the files")
//	cmd.Env = append(cmd.Env, llm.Env()...)
//
// To call the server from the test's own process, use [Server.Providers]. If a real
// server would refuse a request as malformed, this one refuses it too, and the
// test fails when it ends.
package fakellm

import (
	"encoding/json"
	"net/http"
	"time"

	"github.com/belay/belay/model"
)

// API is a wire format, named after the provider that uses it.
type API string

// The four APIs.
const (
	Ollama    API = "ollama"
	OpenAI    API = "openai"
	Responses API = "responses"
	Anthropic API = "anthropic"
)

// APIs lists the four APIs, for tests that run against each one.
var APIs = []API{Ollama, OpenAI, Responses, Anthropic}

// Key is the only API key that a server accepts.
const Key = "sk-fake-0123456789"

// Options configures a [Server]. The zero value works.
type Options struct {
	// Service makes OpenAI's two APIs follow the rules of one of [Services]. By
	// default they follow only the rules that all services share.
	Service Service
	// Window is the most input tokens that a request may have. A larger request
	// gets the API's overflow error. Zero means that only Ollama's num_ctx limits
	// it. Models always claim a window of 128,000, so Belay cannot foresee an
	// overflow.
	Window int
	// Models are the names that exist. By default every name exists, and
	// Ollama lists only "fake".
	Models []string
	// OllamaCapabilities defaults to completion, tools, vision and thinking.
	OllamaCapabilities []string
	// RequireReasoning makes Chat Completions require reasoning_content with earlier
	// tool calls, as DeepSeek does. RequireSignatures makes it require each call's
	// thought signature, as Gemini does.
	RequireReasoning, RequireSignatures bool
	// AllowViolations keeps malformed requests from failing the test.
	AllowViolations bool
	// Forget keeps requests out of [Server.Requests], for very long runs.
	Forget bool
}

// Request is a valid request for a reply.
type Request struct {
	API   API
	Model string
	// N counts the earlier requests that reached the answering function.
	N int
	// Round counts the assistant's messages in Messages. A retry has the same
	// round, and compaction lowers it.
	Round        int
	Instructions string
	Messages     []Message
	// Tools are the names of the tools that the model may call.
	Tools           []string
	MaxOutputTokens int
	// Tokens is the size of the input, at one token for every four bytes of text.
	Tokens int
	// Header and Body are the request as it was sent.
	Header http.Header
	Body   json.RawMessage
}

// Last returns the last message.
func (r Request) Last() Message { return r.Messages[len(r.Messages)-1] }

// Message is a user, assistant or tool message.
type Message struct {
	Role model.Role
	Text string
	// Media counts the images and files.
	Media int
	// Thinking counts the pieces of reasoning that were sent back.
	Thinking int
	Calls    []Call
	// CallID is the call that a tool's message answers.
	CallID string
}

// Call is a tool call.
type Call struct {
	// ID defaults to a new ID in a reply. NoID leaves the ID out, as some servers
	// of Ollama's API and of Chat Completions do.
	ID   string
	NoID bool
	Name string
	// Arguments is JSON text, "{}" by default. It may be invalid, in which case
	// Ollama sends its error for a call that it cannot parse.
	Arguments string
	// Thinking comes just before the call, in the APIs that interleave the two:
	// Anthropic and Responses.
	Thinking string
}

// Reply says how to answer. The server streams Thinking and Text, and then waits
// for Stall. After that it fails if Cut or StreamError is set, and otherwise sends
// Calls and the usage.
type Reply struct {
	// Thinking is signed or encrypted where the API does that, and checked when
	// it comes back. Redacted adds Anthropic's redacted block after it.
	Thinking string
	Redacted bool
	// Text is streamed a piece at a time.
	Text  []string
	Calls []Call
	// Length ends the reply as cut off by the limit on output tokens.
	Length bool
	// Usage defaults to a count of the request and the reply. NoUsage reports
	// none.
	Usage   *model.Usage
	NoUsage bool

	// Stall holds the stream open until the channel is closed or the client leaves.
	Stall <-chan struct{}
	// Cut ends the stream without its terminal marker.
	Cut bool
	// StreamError sends an overload error with this message under status 200.
	StreamError string

	// Status, if set, is an HTTP error sent instead of a stream, with Error as
	// its message, Code as its code and RetryAfter in a header.
	Status      int
	Error, Code string
	RetryAfter  time.Duration
}

// Say returns a reply of text, streamed in these pieces.
func Say(pieces ...string) Reply { return Reply{Text: pieces} }

// CallTool returns a reply of one tool call.
func CallTool(name, arguments string) Reply {
	return Reply{Calls: []Call{{Name: name, Arguments: arguments}}}
}

// ByRound answers by [Request.Round], so that a retry gets the same reply. The
// last reply repeats.
func ByRound(replies ...Reply) func(Request) Reply {
	return func(r Request) Reply { return replies[min(r.Round, len(replies)-1)] }
}

// InOrder answers by [Request.N], so that a retry gets the next reply. The last
// reply repeats.
func InOrder(replies ...Reply) func(Request) Reply {
	return func(r Request) Reply { return replies[min(r.N, len(replies)-1)] }
}
