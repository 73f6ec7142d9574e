package transport

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/model"
)

const (
	maxDetailBytes = 400
	// A key shorter than minSecretBytes is a placeholder, such as "x". Redacting
	// it would garble the message.
	minSecretBytes = 6
)

// The APIs share no error codes, so failures are recognised by these phrases.
var (
	mistakePhrases  = []string{"error parsing tool call", "failed to parse tool call", "tool_use_failed"}
	overflowPhrases = []string{
		"context_length_exceeded", "exceed_context_size", "too_many_prompt_tokens", "prompt is too long", "prompt too long",
		"exceeds the context", "exceeds the available context", "exceed context limit", "maximum context length",
		"maximum prompt length", "longer than the context length", "greater than the context length",
		"exceeds the maximum number of tokens", "with a larger context length", "reduce the length of the messages",
	}
	unknownModelPhrases = []string{
		"invalid model", "invalid_model", "not a valid model", "unknown model", "model not exist", "model not found",
		"model_decommissioned", "no models loaded",
	}
	// refusedContentPhrases come with statuses that otherwise mean a bad key, an
	// unknown model or an outage.
	refusedContentPhrases = []string{"image input", "does not support image", "input was flagged"}
)

// classify turns any error of an exchange about the named model into a
// [*model.Error] that says what to do.
func (e Endpoint) classify(name string, err error) *model.Error {
	if classified, ok := errors.AsType[*model.Error](err); ok {
		return classified
	}
	if f, ok := errors.AsType[*Failure](err); ok {
		return e.explain(name, f)
	}
	// A url.Error quotes the whole address, which may hold a password.
	if u, ok := errors.AsType[*url.Error](err); ok {
		err = u.Err
	}
	op, _ := errors.AsType[*net.OpError](err)
	_, badCertificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	detail := e.redact(err.Error())

	var cause model.Cause
	kind, what := model.Transient, fmt.Sprintf("broke off its reply (%s)", detail)
	switch {
	case op != nil && (op.Op == "dial" || op.Op == "proxyconnect"):
		kind, what = model.Unreachable, fmt.Sprintf("cannot be reached (%s): check that it is running, and check %s", e.redact(op.Err.Error()), e.URLSetting)
	case badCertificate || notTLS || errors.Is(err, http.ErrSchemeMismatch):
		kind, cause, what = model.Permanent, model.BadAddress, fmt.Sprintf("cannot be reached securely (%s): check %s", detail, e.URLSetting)
	case errors.Is(err, errWrongAPI):
		kind, cause, what = model.Permanent, model.BadAddress, "did not answer as that API does: check "+e.URLSetting
	case errors.Is(err, errStalled):
		what = fmt.Sprintf("sent nothing for %s, not counting keep-alives", e.Idle)
	case errors.Is(err, errTooLarge) || errors.Is(err, bufio.ErrTooLong):
		kind, what = model.Permanent, "sent a reply that is too large to read: lower the limit on output tokens"
	}
	return &model.Error{Kind: kind, Cause: cause, Message: fmt.Sprintf("%s at %s %s", e.Name, e.origin(), what)}
}

// explain describes a failure that the server reported.
func (e Endpoint) explain(name string, f *Failure) *model.Error {
	v := e.judge(f)
	message := fmt.Sprintf("%s failed on model %q", e.Name, name)
	if f.Status != 0 {
		message += fmt.Sprintf(" (HTTP %d)", f.Status)
	}
	if detail := cmp.Or(e.redact(f.Message), http.StatusText(f.Status)); detail != "" {
		message += ": " + detail
	}
	if v.advice != "" {
		message += " (" + v.advice + ")"
	}
	return &model.Error{Kind: v.kind, Cause: v.cause, Message: message, RetryAfter: f.retryAfter, Rejected: v.rejected}
}

// verdict says what Belay and the user should do about a failure.
type verdict struct {
	kind     model.ErrorKind
	cause    model.Cause
	advice   string
	rejected bool
}

func mendable(cause model.Cause, advice string) verdict {
	return verdict{kind: model.Permanent, cause: cause, advice: advice}
}

// judge decides what to do about a failure. The order of the cases matters: the
// report of a model's mistake quotes its output, which can say anything, and a
// rate limit can mention tokens and billing.
func (e Endpoint) judge(f *Failure) verdict {
	code, text := strings.ToLower(f.Type+" "+f.Code), f.text()
	badRequest := f.Status == http.StatusBadRequest || f.Status == http.StatusUnprocessableEntity
	tooLarge := f.Status == http.StatusRequestEntityTooLarge || containsAny(text, "request too large", "request_too_large")
	rejected := verdict{kind: model.Permanent, rejected: true}
	switch {
	case containsAny(text, mistakePhrases...):
		return verdict{kind: model.Mistake}
	case f.Status == http.StatusPaymentRequired,
		containsAny(code, "insufficient_quota", "spend_limit", "credit_balance", "billing"),
		badRequest && containsAny(text, "credit balance", "usage limits"):
		return mendable(model.NoCredit, "add credit or raise the account's spending limit")
	case tooLarge && f.sentMedia && !containsAny(text, "token", "context"):
		// The request exceeded a limit in bytes, not tokens. An attached image or file is the
		// likely cause, so report the content as rejected.
		return rejected
	case tooLarge, f.Status != http.StatusTooManyRequests && containsAny(text, overflowPhrases...):
		return verdict{kind: model.Overflow, advice: "set --context-window to what the model holds, or shorten the input"}
	case f.Status != http.StatusTooManyRequests && containsAny(text, refusedContentPhrases...),
		// Local servers report an image that they cannot decode with status 500.
		f.Status == http.StatusInternalServerError && f.sentMedia && strings.Contains(text, "image"):
		return rejected
	case f.Status == http.StatusUnauthorized, f.Status == http.StatusForbidden,
		containsAny(code, "authentication", "permission", "invalid_api_key"),
		badRequest && strings.Contains(text, "api key"):
		return mendable(model.BadKey, "check "+cmp.Or(e.KeySetting, "the server's sign-in"))
	case f.Status == http.StatusNotFound, strings.Contains(code, "not_found"), badRequest && containsAny(text, unknownModelPhrases...):
		return mendable(model.BadModel, "check the model's name and "+e.URLSetting)
	case f.Status == http.StatusMethodNotAllowed, f.Status == http.StatusProxyAuthRequired:
		return mendable(model.BadAddress, "check "+e.URLSetting+" and the proxy")
	case strings.Contains(text, "requires more system memory"):
		return mendable(model.BadModel, "choose a smaller model or a smaller --context-window")
	case strings.Contains(text, "--jinja"):
		return mendable(model.BadModel, "start llama-server with --jinja")
	case containsAny(text, "does not support tools", "jinja", "roles must alternate"):
		// llama.cpp reports a fault of the model's chat template with status 500.
		return verdict{kind: model.Permanent, advice: "choose a model whose chat template supports tool calls"}
	case f.Status == http.StatusTooManyRequests:
		return verdict{kind: model.Transient, cause: model.RateLimited}
	case f.shouldRetry == "true":
		return verdict{kind: model.Transient}
	case badRequest, f.Status == 0 && containsAny(code, "invalid", "policy", "content_filter"):
		return rejected
	case f.shouldRetry == "false":
		return verdict{kind: model.Permanent}
	case f.Status == 0, f.Status == http.StatusRequestTimeout, f.Status == http.StatusConflict,
		f.Status >= http.StatusInternalServerError && f.Status != http.StatusNotImplemented:
		return verdict{kind: model.Transient}
	}
	return verdict{kind: model.Permanent}
}

func containsAny(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(s, part) })
}

// origin returns the part of the address that is safe to show.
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
	return clip.Line(strings.ToValidUTF8(Redact(s, secrets), "?"), maxDetailBytes)
}

// Redact replaces each of the secrets in a text.
func Redact(text string, secrets []string) string {
	for _, secret := range secrets {
		if len(secret) >= minSecretBytes {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}
