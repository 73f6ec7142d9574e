package modelwire

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/model"
)

const (
	maxDetailBytes = 400
	maxRetryAfter  = 24 * time.Hour
	// Shorter keys are placeholders, and removing them would garble a message.
	minSecretBytes = 6
)

var errWrongAPI = errors.New("wrong API")

// Failure is an error as a server reported it.
type Failure struct {
	// Status is zero for an error within a stream that names none.
	Status              int
	Type, Code, Message string

	structured  bool
	retryAfter  time.Duration
	shouldRetry string
}

func (f *Failure) Error() string { return f.Message }

// ParseFailure reads an error body or event in any vendor's form.
func ParseFailure(body []byte) *Failure {
	type fields struct {
		Type       string          `json:"type"`
		Code       json.RawMessage `json:"code"`
		Message    string          `json:"message"`
		StatusCode int             `json:"status_code"`
		Details    struct {
			ErrorCode string `json:"error_code"`
		} `json:"details"`
	}
	var outer struct {
		fields
		Error  json.RawMessage `json:"error"`
		Detail string          `json:"detail"`
	}
	// Vendors disagree on every field's type, so keep whichever ones decode.
	_ = json.Unmarshal(body, &outer)
	f := outer.fields
	if json.Unmarshal(outer.Error, &f.Message) != nil {
		_ = json.Unmarshal(outer.Error, &f)
	}
	message := cmp.Or(f.Message, outer.Detail)
	failure := &Failure{
		Status:     f.StatusCode,
		Type:       f.Type,
		Code:       cmp.Or(f.Details.ErrorCode, strings.Trim(string(f.Code), `"`)),
		Message:    cmp.Or(message, string(body)),
		structured: message != "",
	}
	if status, err := strconv.Atoi(failure.Code); err == nil && status >= 400 && status < 600 {
		failure.Status = status
	}
	return failure
}

func readFailure(res *http.Response) *Failure {
	defer res.Body.Close()
	// The status is worth reporting even if the body breaks off.
	body, _ := io.ReadAll(io.LimitReader(res.Body, maxErrorBytes))
	f := ParseFailure(body)
	if res.StatusCode >= http.StatusBadRequest {
		f.Status = res.StatusCode
	}
	f.retryAfter = retryAfter(res.Header)
	f.shouldRetry = res.Header.Get("X-Should-Retry")
	return f
}

func retryAfter(h http.Header) time.Duration {
	var seconds float64
	if ms, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64); err == nil && ms > 0 {
		seconds = ms / 1000
	} else if s, err := strconv.ParseFloat(h.Get("Retry-After"), 64); err == nil && s > 0 {
		seconds = s
	} else if at, err := http.ParseTime(h.Get("Retry-After")); err == nil {
		seconds = max(time.Until(at).Seconds(), 0)
	}
	return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
}

func (e Endpoint) classify(name string, err error) *model.Error {
	if classified, ok := errors.AsType[*model.Error](err); ok {
		return classified
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return e.explain(name, f)
	}
	// A url.Error quotes the whole address.
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err
	}
	op, _ := errors.AsType[*net.OpError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	detail := e.redact(err.Error())

	kind, what := model.Transient, fmt.Sprintf("broke off its reply (%s)", detail)
	switch {
	case op != nil && (op.Op == "dial" || op.Op == "proxyconnect"):
		kind, what = model.Unreachable, fmt.Sprintf("cannot be reached (%s): check that it is running, and check %s", e.redact(op.Err.Error()), e.URLSetting)
	case badCertificate || notTLS || errors.Is(err, http.ErrSchemeMismatch):
		kind, what = model.Permanent, fmt.Sprintf("cannot be reached securely (%s): check %s", detail, e.URLSetting)
	case errors.Is(err, errWrongAPI):
		kind, what = model.Permanent, "did not answer as that API does: check "+e.URLSetting
	case errors.Is(err, errStalled):
		what = fmt.Sprintf("sent nothing for %s", e.Idle)
	case errors.Is(err, errTooLarge) || errors.Is(err, bufio.ErrTooLong):
		kind, what = model.Permanent, "sent a reply that is too large to read: lower the limit on output tokens"
	}
	return &model.Error{Kind: kind, Message: fmt.Sprintf("%s at %s %s", e.Name, e.origin(), what)}
}

func (e Endpoint) explain(name string, f *Failure) *model.Error {
	kind, advice := e.judge(f)
	message := fmt.Sprintf("%s failed on model %q", e.Name, name)
	if f.Status != 0 {
		message += fmt.Sprintf(" (HTTP %d)", f.Status)
	}
	if detail := cmp.Or(e.redact(f.Message), http.StatusText(f.Status)); detail != "" {
		message += ": " + detail
	}
	if advice != "" {
		message += " (" + advice + ")"
	}
	return &model.Error{Kind: kind, Message: message, RetryAfter: f.retryAfter}
}

// judge decides what to do about a failure. Order matters: a model's mistake
// quotes its output, which can say anything, and a rate limit can speak of
// tokens and billing.
func (e Endpoint) judge(f *Failure) (kind model.ErrorKind, advice string) {
	code := strings.ToLower(f.Type + " " + f.Code)
	text := code + " " + strings.ToLower(f.Message)
	switch {
	case containsAny(text, "error parsing tool call", "failed to parse tool call", "tool_use_failed"):
		return model.Mistake, ""
	case f.Status == http.StatusPaymentRequired,
		containsAny(code, "insufficient_quota", "spend_limit", "credit_balance", "billing"),
		f.Status == http.StatusBadRequest && containsAny(text, "credit balance", "usage limits"):
		return model.Permanent, "add credit or raise the account's spending limit"
	case f.Status == http.StatusRequestEntityTooLarge,
		strings.Contains(text, "request too large"),
		f.Status != http.StatusTooManyRequests && containsAny(text, overflowPhrases...):
		return model.Overflow, "set --context-window to what the model holds, or shorten the input"
	case f.Status == http.StatusUnauthorized, f.Status == http.StatusForbidden,
		containsAny(code, "authentication", "permission", "invalid_api_key"),
		f.Status == http.StatusBadRequest && strings.Contains(text, "api key"):
		return model.Permanent, "check " + cmp.Or(e.KeySetting, "the server's sign-in")
	case f.Status == http.StatusNotFound, strings.Contains(code, "not_found"):
		return model.Permanent, "check the model's name and " + e.URLSetting
	case strings.Contains(text, "requires more system memory"):
		return model.Permanent, "choose a smaller model or a smaller --context-window"
	case f.shouldRetry == "false":
		return model.Permanent, ""
	case f.shouldRetry == "true",
		f.Status == http.StatusRequestTimeout, f.Status == http.StatusConflict, f.Status == http.StatusTooManyRequests,
		f.Status >= http.StatusInternalServerError && f.Status != http.StatusNotImplemented,
		f.Status == 0 && !containsAny(code, "invalid", "policy", "content_filter"):
		return model.Transient, ""
	}
	return model.Permanent, ""
}

// The APIs share no code for an overflow.
var overflowPhrases = []string{
	"context_length_exceeded", "exceed_context_size", "request_too_large", "prompt is too long", "prompt too long",
	"exceeds the context", "exceeds the available context", "exceed context limit", "maximum context length",
	"maximum prompt length", "longer than the context length", "exceeds the maximum number of tokens",
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// origin is the part of the address that is safe to show.
func (e Endpoint) origin() string {
	u, err := url.Parse(e.URL)
	if err != nil {
		return e.URLSetting
	}
	return u.Scheme + "://" + u.Host
}

// redact returns a server's words as one short line without credentials.
func (e Endpoint) redact(s string) string {
	secrets := []string{e.Key}
	if u, err := url.Parse(e.URL); err == nil {
		password, _ := u.User.Password()
		secrets = append(secrets, u.User.String(), password, u.User.Username())
		for _, values := range u.Query() {
			secrets = append(secrets, values...)
		}
	}
	for _, secret := range secrets {
		if len(secret) >= minSecretBytes {
			s = strings.ReplaceAll(s, secret, "[redacted]")
		}
	}
	return clip.Line(strings.ToValidUTF8(s, "?"), maxDetailBytes)
}
