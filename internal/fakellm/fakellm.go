// Package fakellm is a loopback server that speaks the four model APIs at the
// wire and refuses what the real servers refuse. A test says what to answer, in
// terms that are the same for all four:
//
//	llm := fakellm.Start(t, fakellm.Options{}, fakellm.ByRound(
//		fakellm.CallTool("shell", `{"command":"ls"}`),
//		fakellm.Say("All ", "done."),
//	))
//	cmd := exec.Command(belay, "run", "--model", "anthropic/fake", "list the files")
//	cmd.Env = append(cmd.Env, llm.Env()...)
//
// In process, use [Server.Providers]. A request that a real server would refuse
// as malformed gets that refusal, and fails the test when it ends.
package fakellm

import (
	"encoding/json"
	"time"

	"github.com/belay/belay/model"
)

// API is a wire format, named as the provider that speaks it.
type API string

// The four APIs.
const (
	Ollama    API = "ollama"
	OpenAI    API = "openai"
	Responses API = "responses"
	Anthropic API = "anthropic"
)

// APIs lists them, for tests that run against each.
var APIs = []API{Ollama, OpenAI, Responses, Anthropic}

// Key is the only API key that a server accepts.
const Key = "sk-fake-0123456789"

// Options configures a [Server]. The zero value works.
type Options struct {
	// Window is the most input tokens that a request may have; one with more
	// gets the API's overflow error. Zero means no limit but Ollama's num_ctx.
	// Models claim a window of 128,000 whatever it is, so that an overflow
	// comes as a surprise.
	Window int
	// Models are the names that exist. By default any does, and Ollama lists
	// one, "fake".
	Models []string
	// OllamaCapabilities defaults to completion, tools, vision and thinking.
	OllamaCapabilities []string
	// RequireReasoning makes Chat Completions act as DeepSeek, which wants
	// reasoning_content back with tool calls, and RequireSignatures as Gemini,
	// which wants each call's thought signature.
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
	// Round counts the assistant's messages in Messages. It is the same for a
	// retry, and falls after compaction.
	Round        int
	Instructions string
	Messages     []Message
	// Tools are the names of the tools that the model may call.
	Tools           []string
	MaxOutputTokens int
	// Tokens is the size of the input: a token for four bytes of text.
	Tokens int
	// Body is the request as it was sent.
	Body json.RawMessage
}

// Last returns the last message.
func (r Request) Last() Message { return r.Messages[len(r.Messages)-1] }

// Message is a user's, the assistant's or a tool's message.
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
	// ID defaults to a new one in a reply. NoID leaves it out, in the APIs
	// where servers do: Ollama and Chat Completions.
	ID   string
	NoID bool
	Name string
	// Arguments is JSON text, "{}" by default. It may be broken, which Ollama
	// turns into its error for an unparsable call.
	Arguments string
	// Thinking comes just before the call, in the APIs that interleave the two:
	// Anthropic and Responses.
	Thinking string
}

// Reply says how to answer. A stream holds Thinking and Text, then waits for
// Stall, and then either fails by Cut or StreamError or ends with Calls and
// usage.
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

	// Stall holds the stream open until it is closed or the client leaves.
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
