package model_test

import (
	"bytes"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/providers/transport"
	"github.com/belay/belay/internal/testkit/fakellm"
	"github.com/belay/belay/model"
)

var keyedAPIs = []fakellm.API{fakellm.OpenAI, fakellm.Responses, fakellm.Anthropic}

func TestFailuresAreClassifiedAndNeverRetried(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		partial := []string{"Half an "}
		for _, c := range []struct {
			reply fakellm.Reply
			kind  model.ErrorKind
		}{
			{fakellm.Reply{Status: 429, Error: "Too many tokens. See your billing page.", RetryAfter: 7 * time.Second}, model.Transient},
			{fakellm.Reply{Status: 500, Error: "two\nlines"}, model.Transient},
			{fakellm.Reply{Status: 529}, model.Transient},
			{fakellm.Reply{Status: 402}, model.Permanent},
			{fakellm.Reply{Status: 400, Error: "no such field"}, model.Permanent},
			{fakellm.Reply{Status: 413}, model.Overflow},
			{fakellm.Reply{Status: 500, Error: "error parsing tool call: raw='prompt is too long'"}, model.Mistake},
			{fakellm.Reply{Text: partial, StreamError: "Overloaded"}, model.Transient},
			{fakellm.Reply{Text: partial, StreamError: "error parsing tool call"}, model.Mistake},
			{fakellm.Reply{Text: partial, Cut: true}, model.Transient},
		} {
			p, server := serve(t, api, fakellm.Options{}, c.reply)
			reply, _, err := generate(t, p, ask("go"))
			e := failure(t, err, c.kind)
			assert.Equal(t, c.reply.RetryAfter, e.RetryAfter)
			assert.Contains(t, e.Message, strings.ReplaceAll(c.reply.Error+c.reply.StreamError, "\n", " "))
			assert.Zero(t, reply.Message)
			assert.Len(t, server.Requests(), 1)
		}
	})
}

func TestAFailureThatTimeOrAPersonCanMendHasACause(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		for status, cause := range map[int]model.Cause{
			http.StatusUnauthorized:      model.BadKey,
			http.StatusForbidden:         model.BadKey,
			http.StatusPaymentRequired:   model.NoCredit,
			http.StatusNotFound:          model.BadModel,
			http.StatusMethodNotAllowed:  model.BadAddress,
			http.StatusProxyAuthRequired: model.BadAddress,
			http.StatusTooManyRequests:   model.RateLimited,
			http.StatusBadRequest:        "",
		} {
			p, _ := serve(t, api, fakellm.Options{}, fakellm.Reply{Status: status})
			_, _, err := generate(t, p, ask("go"))
			var refusal *model.Error
			require.ErrorAs(t, err, &refusal)
			assert.Equal(t, cause, refusal.Cause, "status %d", status)
		}
	})
}

func TestASpentQuotaIsNotARateLimit(t *testing.T) {
	forAPIs(t, keyedAPIs, func(t *testing.T, api fakellm.API) {
		for _, code := range []string{"insufficient_quota", "credit_balance_exhausted", "enforced_spend_limit_reached"} {
			p, _ := serve(t, api, fakellm.Options{}, fakellm.Reply{Status: 429, Code: code})
			_, _, err := generate(t, p, ask("go"))
			assert.Contains(t, failure(t, err, model.Permanent).Message, "add credit")
		}
	})
}

func TestOverflowAndAMissingModelSayWhatToDo(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		p, server := serve(t, api, fakellm.Options{Window: 100, Models: []string{"fake"}}, fakellm.Say("ok"))
		_, _, err := generate(t, p, ask(strings.Repeat("word ", 200)))
		assert.Contains(t, failure(t, err, model.Overflow).Message, "--context-window")
		assert.Equal(t, 1, server.Overflows())

		req := ask("go")
		req.Model = "absent"
		_, _, err = generate(t, p, req)
		assert.Regexp(t, `ollama pull absent|"absent".*check the model's name`, failure(t, err, model.Permanent).Message)
	})
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	forAPIs(t, keyedAPIs, func(t *testing.T, api fakellm.API) {
		_, server := serve(t, api, fakellm.Options{AllowViolations: true}, fakellm.Say("ok"))
		for _, key := range []string{"sk-wrong-secret", "sk-two\nsecret"} {
			_, _, err := generate(t, connect(api, settings{url: server.URL, key: key}), ask("go"))
			message := failure(t, err, model.Permanent).Message
			assert.NotContains(t, message, "secret")
			assert.Contains(t, message, "_API_KEY")
		}
		_, _, err := generate(t, connect(api, settings{url: server.URL, key: fakellm.Key + "\r\n"}), ask("go"))
		assert.NoError(t, err, "a key as it is read from a file")
	})
}

func TestAWrongAddressNamesItsSetting(t *testing.T) {
	closed := httptest.NewServer(nil)
	closed.Close()
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>Sign in")) }))
	t.Cleanup(page.Close)
	moved := httptest.NewServer(http.RedirectHandler(closed.URL, http.StatusTemporaryRedirect))
	t.Cleanup(moved.Close)
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		for url, kind := range map[string]model.ErrorKind{
			strings.Replace(closed.URL, "//", "//me:secret@", 1): model.Unreachable,
			strings.Replace(page.URL, "http", "https", 1):        model.Permanent,
			moved.URL:             model.Permanent,
			page.URL:              model.Permanent,
			"me:secret@127.0.0.1": model.Permanent,
			"http://me:secret@[":  model.Permanent,
		} {
			_, _, err := generate(t, connect(api, settings{url: url}), ask("go"))
			message := failure(t, err, kind).Message
			assert.Regexp(t, "_BASE_URL|OLLAMA_HOST", message)
			assert.NotContains(t, message, "secret")
		}
	})
}

func TestAStalledStreamTimesOut(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		_, server := serve(t, api, fakellm.Options{}, fakellm.Reply{Text: []string{"a"}, Stall: make(chan struct{})})
		_, _, err := generate(t, connect(api, settings{url: server.URL, idle: 200 * time.Millisecond}), ask("go"))
		assert.Contains(t, failure(t, err, model.Transient).Message, "sent nothing for 200ms")
	})
}

func TestTextArrivesAtOnceAndCancellingEndsTheCall(t *testing.T) {
	forAPIs(t, fakellm.APIs, func(t *testing.T, api fakellm.API) {
		p, _ := serve(t, api, fakellm.Options{}, fakellm.Reply{Text: []string{"a"}, Stall: make(chan struct{})})
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := p.Generate(ctx, ask("go"), func(string) { cancel() })
		assert.Equal(t, context.Canceled, err)
	})
}

func TestAnEndlessReplyIsRefused(t *testing.T) {
	comment := ":" + strings.Repeat("x", 1<<20) + "\n\n"
	wire := &canned{status: http.StatusOK, body: bytes.Repeat([]byte(comment), transport.MaxReplyBytes>>20+1)}
	for _, api := range keyedAPIs {
		_, _, err := generate(t, wire.provider(api), ask("go"))
		assert.Contains(t, failure(t, err, model.Permanent).Message, "too large")
	}
	wire.body = bytes.Repeat([]byte("x"), 9<<20)
	_, _, err := generate(t, wire.provider(fakellm.Ollama), ask("go"))
	assert.Contains(t, failure(t, err, model.Permanent).Message, "too large")
}

func TestRetryAfterIsReadInEachForm(t *testing.T) {
	for want, header := range map[time.Duration]http.Header{
		time.Second:            {"Retry-After": {"1"}, "Retry-After-Ms": {"0"}},
		250 * time.Millisecond: {"Retry-After": {"1"}, "Retry-After-Ms": {"250"}},
		24 * time.Hour:         {"Retry-After": {time.Now().AddDate(1, 0, 0).UTC().Format(http.TimeFormat)}},
		0:                      {"Retry-After": {"NaN"}},
	} {
		wire := &canned{status: http.StatusTooManyRequests, header: header}
		_, _, err := generate(t, wire.provider(fakellm.OpenAI), ask("go"))
		assert.Equal(t, want, failure(t, err, model.Transient).RetryAfter)
	}
}

// These bodies are made up, after the vendors' descriptions.
func TestAFailureUnderStatus200IsAFailure(t *testing.T) {
	wire := sse(`{"type":"response.failed","response":{"error":{"code":"server_error","message":"It broke."},"usage":{"input_tokens":9}}}`)
	reply, _, err := generate(t, wire.provider(fakellm.Responses), ask("go"))
	assert.Contains(t, failure(t, err, model.Transient).Message, "It broke.")
	require.NotNil(t, reply.Usage)
	assert.Equal(t, 9, reply.Usage.InputTokens)

	wire.header, wire.body = http.Header{"Content-Type": {"application/json"}}, []byte(`{"error":{"code":402,"message":"No credit."}}`)
	_, _, err = generate(t, wire.provider(fakellm.OpenAI), ask("go"))
	assert.Contains(t, failure(t, err, model.Permanent).Message, "No credit.")
}

func sse(events ...string) *canned {
	return &canned{status: http.StatusOK, body: []byte("data: " + strings.Join(events, "\r\n\r\ndata: "))}
}

// These bodies are made up, in the forms that each service uses.
func TestEachServicesErrorIsReadAndSorted(t *testing.T) {
	for _, c := range []struct {
		status          int
		body, says      string
		kind            model.ErrorKind
		image, rejected bool
	}{
		{status: 400, body: `{"error":{"message":"Image is too wide."}}`, says: "too wide", kind: model.Permanent, rejected: true},
		{status: 422, body: `{"message":{"detail":[{"loc":["body","x"],"msg":"Bad.","input":"private"}]}}`, says: ": [body x]: Bad.", kind: model.Permanent, rejected: true},
		{status: 413, body: `{"error":{"type":"request_too_large"}}`, image: true, kind: model.Permanent, rejected: true},
		{status: 413, body: `{"error":{"message":"Request too large: 9000 tokens"}}`, image: true, kind: model.Overflow},
		{status: 500, body: `{"error":{"message":"image input is not supported"}}`, kind: model.Permanent, rejected: true},
		{status: 404, body: `{"error":{"message":"No endpoints support image input"}}`, kind: model.Permanent, rejected: true},
		{status: 500, body: `{"error":{"message":"tools need the --jinja flag"}}`, says: "start llama-server", kind: model.Permanent},
		{status: 400, body: `[{"error":{"code":400,"message":"API key not valid."}}]`, says: ": API key not valid. (check", kind: model.Permanent},
		{status: 400, body: `{"message":"Invalid model: x"}`, says: "model's name", kind: model.Permanent},
		{status: 400, body: `{"error":{"message":"Your credit balance is low."}}`, says: "add credit", kind: model.Permanent},
		{status: 400, body: `{"error":{"message":"Too long.","type":"too_many_prompt_tokens"}}`, kind: model.Overflow},
		{status: 400, body: `{"error":"n_keep is greater than the context length"}`, kind: model.Overflow},
		{status: 429, body: `{"error":{"message":"Failed","metadata":{"raw":"Busy upstream."}}}`, says: "Failed: Busy upstream.", kind: model.Transient},
		{status: 400, body: `{"error":{"message":"Failed","metadata":{"raw":"{\"error\":{\"message\":\"prompt is too long\"}}"}}}`, kind: model.Overflow},
	} {
		req := ask("go")
		if c.image {
			req.Messages[0].Parts = append(req.Messages[0].Parts, model.Part{Type: model.ImagePart, Data: []byte("x")})
		}
		wire := &canned{status: c.status, body: []byte(c.body)}
		_, _, err := generate(t, wire.provider(fakellm.OpenAI), req)
		e := failure(t, err, c.kind)
		assert.Contains(t, e.Message, c.says)
		assert.Equal(t, c.rejected, e.Rejected, c.body)
	}
}

func TestGeminisRetryDelayIsReadFromTheBody(t *testing.T) {
	wire := &canned{status: 429, body: []byte(`[{"error":{"code":429,"message":"Quota.","details":[{"retryDelay": "31s"}]}}]`)}
	_, _, err := generate(t, wire.provider(fakellm.OpenAI), ask("go"))
	assert.Equal(t, 31*time.Second, failure(t, err, model.Transient).RetryAfter)
}

func TestARefusalKeepsItsReason(t *testing.T) {
	wire := sse(`{"type":"message_delta","delta":{"stop_reason":"refusal","stop_details":{"category":"bio","explanation":"No."}}}`, `{"type":"message_stop"}`)
	reply, _, err := generate(t, wire.provider(fakellm.Anthropic), ask("go"))
	require.NoError(t, err)
	assert.Equal(t, model.Refused, reply.Stop)
	assert.Contains(t, strings.Join(reply.Warnings, ""), "bio: No.")
}

func TestRefusedContentIsNotMistakenForABadKeyOrAnOutage(t *testing.T) {
	for _, c := range []struct {
		status   int
		says     string
		rejected bool
	}{
		{403, `This model requires moderation. Your input was flagged for "violence"`, true},
		{403, "Forbidden", false},
		{500, "failed to process inputs: image: unknown format", true},
		{500, "out of memory", false},
	} {
		req := ask("go")
		req.Messages[0].Parts = append(req.Messages[0].Parts, model.Part{Type: model.ImagePart, Data: []byte("x")})
		wire := &canned{status: c.status, body: []byte(c.says)}
		_, _, err := generate(t, wire.provider(fakellm.OpenAI), req)
		var got *model.Error
		require.ErrorAs(t, err, &got)
		assert.Equal(t, c.rejected, got.Rejected, c.says)
	}
}
