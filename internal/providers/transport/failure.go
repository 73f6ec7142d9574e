package transport

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const maxRetryAfter = 24 * time.Hour

// Failure is an error as a server reported it.
type Failure struct {
	// Status is the HTTP status. It is zero for an error within a stream, unless
	// that error names a status itself.
	Status              int
	Type, Code, Message string

	// param is the field of the request that the server objected to.
	param string
	// structured is set if the body was JSON with a message in it.
	structured bool
	// beforeStream is set if the failure was the whole response.
	beforeStream bool
	// sentMedia is set if the request held an image or a file.
	sentMedia   bool
	retryAfter  time.Duration
	shouldRetry string
}

func (f *Failure) Error() string { return f.Message }

// text returns everything that the server said, in lower case, for matching.
func (f *Failure) text() string {
	return strings.ToLower(f.Type + " " + f.Code + " " + f.param + " " + f.Message)
}

// errorFields are the fields of an error, wherever a vendor puts them.
type errorFields struct {
	Type       string          `json:"type"`
	Code       json.RawMessage `json:"code"`
	Param      string          `json:"param"`
	Message    json.RawMessage `json:"message"`
	Detail     json.RawMessage `json:"detail"`
	StatusCode int             `json:"status_code"`
	Details    struct {
		ErrorCode string `json:"error_code"`
	} `json:"details"`
	// OpenRouter's own message is generic. The upstream provider's is in Raw.
	Metadata struct {
		Raw string `json:"raw"`
	} `json:"metadata"`
}

// ParseFailure reads an error body or an error event in any vendor's form.
func ParseFailure(body []byte) *Failure {
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) > 0 {
		body = list[0] // Gemini wraps its error in a list.
	}
	var outer struct {
		errorFields
		Error json.RawMessage `json:"error"`
	}
	// Vendors disagree on every field's type, so keep whichever fields decode.
	_ = json.Unmarshal(body, &outer)
	fields := outer.errorFields
	if json.Unmarshal(outer.Error, &fields) != nil && errorText(outer.Error) != "" {
		fields.Message = outer.Error
	}
	message := cmp.Or(errorText(fields.Message), errorText(fields.Detail))
	if raw := fields.Metadata.Raw; raw != "" {
		message += ": " + ParseFailure([]byte(raw)).Message
	}
	failure := &Failure{
		Status:     fields.StatusCode,
		Type:       fields.Type,
		Code:       cmp.Or(fields.Details.ErrorCode, strings.Trim(string(fields.Code), `"`)),
		Message:    cmp.Or(message, string(body)),
		param:      fields.Param,
		structured: message != "",
	}
	if status, err := strconv.Atoi(failure.Code); err == nil && status >= 400 && status < 600 {
		failure.Status = status
	}
	return failure
}

// errorText reads a message. It is usually a string, but servers that are built on
// Pydantic, such as Mistral's, send a list of the fields that they refused.
func errorText(message json.RawMessage) string {
	var text string
	if json.Unmarshal(message, &text) == nil {
		return text
	}
	var wrapper struct{ Detail json.RawMessage }
	if json.Unmarshal(message, &wrapper) == nil {
		return errorText(wrapper.Detail)
	}
	var faults []struct {
		Loc []any
		Msg string
	}
	_ = json.Unmarshal(message, &faults) // Any other form has no text.
	var texts []string
	for _, fault := range faults {
		texts = append(texts, fmt.Sprintf("%v: %s", fault.Loc, fault.Msg))
	}
	return strings.Join(texts, "; ")
}

// readFailure reads a response that is an error, and closes its body.
func readFailure(res *http.Response) *Failure {
	defer res.Body.Close()
	// The status is worth reporting even if the body breaks off.
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes))
	f := ParseFailure(body)
	if res.StatusCode >= http.StatusBadRequest {
		f.Status = res.StatusCode
	}
	f.beforeStream = true
	f.retryAfter = retryAfter(res.Header, body)
	f.shouldRetry = res.Header.Get("X-Should-Retry")
	return f
}

// Gemini gives the delay in the body of its error, and not in a header.
var retryDelayField = regexp.MustCompile(`"retryDelay":\s*"([\d.]+)s"`)

func retryAfter(h http.Header, body []byte) time.Duration {
	delay := h.Get("Retry-After")
	if field := retryDelayField.FindSubmatch(body); field != nil {
		delay = cmp.Or(delay, string(field[1]))
	}
	var seconds float64
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil && ms > 0 {
		seconds = ms / 1000
	} else if s, err := strconv.ParseFloat(delay, 64); err == nil && s > 0 {
		seconds = s
	} else if at, err := http.ParseTime(delay); err == nil {
		seconds = max(time.Until(at).Seconds(), 0)
	}
	return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
}
