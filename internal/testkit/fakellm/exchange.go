package fakellm

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/belay/belay/model"
)

const bytesPerToken = 4

var toolName = regexp.MustCompile(`^[a-zA-Z0-9_-]{1,64}$`)

// check returns an error if a request breaks a rule that all the APIs share.
func check(req Request) error {
	if req.Model == "" || len(req.Messages) == 0 {
		return errors.New("a model and at least one message are required")
	}
	for i, name := range req.Tools {
		if !toolName.MatchString(name) || slices.Contains(req.Tools[:i], name) {
			return fmt.Errorf("tool name %q is invalid or repeated", name)
		}
	}
	var open []string
	for i, m := range req.Messages {
		if m.Role == model.Tool {
			at := slices.Index(open, m.CallID)
			if at < 0 {
				return fmt.Errorf("message %d is a result for %q, which is no open call", i, m.CallID)
			}
			open = slices.Delete(open, at, at+1)
			continue
		}
		if len(open) > 0 {
			break
		}
		if m.Role != model.User && m.Role != model.Assistant {
			return fmt.Errorf("message %d has the role %q", i, m.Role)
		}
		if m.Text == "" && m.Media+len(m.Calls) == 0 {
			return fmt.Errorf("message %d is empty", i)
		}
		for _, call := range m.Calls {
			if call.ID == "" || !toolName.MatchString(call.Name) || !isObject(call.Arguments) {
				return fmt.Errorf("message %d has a call with an invalid ID, name or arguments: %+v", i, call)
			}
			open = append(open, call.ID)
		}
	}
	if len(open) > 0 {
		return fmt.Errorf("tool call %q has no result directly after it", open[0])
	}
	return nil
}

func isObject(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "{") && json.Valid([]byte(text))
}

// measure sets Round and Tokens. Until then, Tokens holds the size of the tools in
// bytes.
func measure(req *Request) {
	size := req.Tokens + len(req.Instructions)
	for _, m := range req.Messages {
		size += len(m.Text) + callBytes(m.Calls)
		if m.Role == model.Assistant {
			req.Round++
		}
	}
	req.Tokens = size/bytesPerToken + len(req.Messages)
}

func callBytes(calls []Call) (size int) {
	for _, call := range calls {
		size += len(call.Name) + len(call.Arguments)
	}
	return size
}

func withDefaults(req Request, reply Reply) Reply {
	reply.Calls = slices.Clone(reply.Calls)
	for i := range reply.Calls {
		call := &reply.Calls[i]
		call.ID = cmp.Or(call.ID, fmt.Sprintf("call_%d_%d", req.N, i))
		call.Arguments = cmp.Or(call.Arguments, "{}")
		if req.API == Ollama && !isObject(call.Arguments) {
			return Reply{Status: http.StatusInternalServerError, Error: fmt.Sprintf("error parsing tool call: raw='%s'", call.Arguments)}
		}
	}
	if reply.Usage == nil {
		size := len(reply.Thinking) + len(strings.Join(reply.Text, "")) + callBytes(reply.Calls)
		reply.Usage = &model.Usage{InputTokens: req.Tokens, OutputTokens: size/bytesPerToken + 1}
		if req.MaxOutputTokens > 0 {
			reply.Usage.OutputTokens = min(reply.Usage.OutputTokens, req.MaxOutputTokens)
		}
	}
	return reply
}

// sign imitates a provider's signature over these inputs.
func sign(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))[:32]
}

// halves splits a string in two, to stream it in pieces.
func halves(s string) []string {
	runes := []rune(s)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

// content is a string or a list of parts, in either of OpenAI's APIs.
type content struct {
	text  string
	media int
}

func (c *content) UnmarshalJSON(data []byte) error {
	if json.Unmarshal(data, &c.text) == nil {
		return nil
	}
	var parts []struct{ Type, Text string }
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	var texts []string
	for _, part := range parts {
		switch {
		case !strings.HasSuffix(part.Type, "text"):
			c.media++
		case part.Text == "":
			return errors.New("a text part is empty")
		default:
			texts = append(texts, part.Text)
		}
	}
	c.text = strings.Join(texts, "\n")
	return nil
}

// object is a JSON object. The server shares no types with the adapters, so that a
// wrong field name in an adapter is not repeated here.
type object = map[string]any

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client may have disconnected.
}

// output is a streamed reply.
type output struct{ w http.ResponseWriter }

func newOutput(w http.ResponseWriter, api API) *output {
	w.Header().Set("Content-Type", "text/event-stream")
	if api == Ollama {
		w.Header().Set("Content-Type", "application/x-ndjson")
	}
	out := &output{w}
	out.write("")
	return out
}

func (o *output) write(text string) {
	// The client may have disconnected.
	_, _ = o.w.Write([]byte(text))
	_ = http.NewResponseController(o.w).Flush()
}

func (o *output) line(v object) { o.write(encode(v) + "\n") }
func (o *output) data(v object) { o.write("data: " + encode(v) + "\n\n") }

func (o *output) event(name string, v object) {
	v["type"] = name
	o.write("event: " + name + "\ndata: " + encode(v) + "\n\n")
}

func encode(v object) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}
