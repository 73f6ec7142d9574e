// Package webhook posts a watch's digests as JSON, in a form that Slack's incoming
// webhooks accept. Use [Destination] as a watch's Notify; [Payload] describes the
// requests. [Source] receives a watch's events as signed requests.
//
// The path of a webhook URL is often a secret, so errors and descriptions show
// only the URL's host.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/busy"
	"github.com/belay/belay/watch/internal/endpoint"
)

// Destination is a webhook. Set exactly one of URL, URLFile and URLEnv.
type Destination struct {
	// URL is stored with the watch. If the URL contains a token, prefer URLFile or
	// URLEnv, which name a file or an environment variable that the worker reads
	// before each send.
	URL     string `json:"url,omitempty"`
	URLFile string `json:"url_file,omitempty"`
	URLEnv  string `json:"url_env,omitempty"`
	// Idempotent declares that the receiver ignores a request whose Idempotency-Key it
	// has already seen. A digest that may or may not have arrived is then sent again.
	// Slack does not ignore such requests.
	Idempotent bool `json:"idempotent,omitempty"`
	// SecretFile or SecretEnv, if set, names where the secret is kept with which each request is
	// signed, by the Standard Webhooks scheme. The secret is "whsec_" followed by base64.
	SecretFile string `json:"secret_file,omitempty"`
	SecretEnv  string `json:"secret_env,omitempty"`
}

var _ interface {
	watch.Destination
	watch.Repeater
} = Destination{}

// Payload is the body of a request for a digest. That of a notice has the fields of
// [watch.Notice], and "text".
type Payload struct {
	// DigestID is also the Idempotency-Key header.
	DigestID string `json:"digest_id"`
	// Text is the notification, with &, < and > escaped so that it cannot mention
	// anyone in Slack.
	Text string `json:"text"`
	// Events holds the digest's events. Their text is not escaped for Slack.
	Events []watch.Event `json:"events"`
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// client opens a new connection for each request. If a reused connection broke,
// net/http would automatically resend a request that has an Idempotency-Key, and
// the digest could arrive twice.
var client = &http.Client{
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       time.Minute,
}

// Type returns "webhook".
func (Destination) Type() string { return "webhook" }

func (d Destination) String() string { return "webhook " + d.endpoint().String() }

func (d Destination) endpoint() endpoint.Endpoint {
	return endpoint.Endpoint{URL: d.URL, URLFile: d.URLFile, URLEnv: d.URLEnv}
}

// Repeatable implements [watch.Repeater].
func (d Destination) Repeatable() bool { return d.Idempotent }

// Validate implements [watch.Adapter].
func (d Destination) Validate() error {
	return cmp.Or(d.endpoint().Validate(), validateSecret(d.SecretFile, d.SecretEnv))
}

// Check verifies that the URL and any secret can be read and parsed. It makes no request, because
// the receiver might treat any request as a digest.
func (d Destination) Check(_ context.Context, env watch.Env) error {
	if _, err := d.endpoint().Resolve(env); err != nil {
		return err
	}
	return d.sign(http.Header{}, env, "", nil)
}

// Send implements [watch.Destination].
func (d Destination) Send(ctx context.Context, env watch.Env, delivery watch.Delivery) error {
	target, err := d.endpoint().Resolve(env)
	if err != nil {
		return watch.NotSent(err)
	}
	body, err := encode(delivery.Digest)
	if err != nil {
		return watch.NotSent(err)
	}
	// If no connection was ever made, the digest certainly did not arrive.
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return watch.NotSent(endpoint.WithoutURL(err))
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", delivery.ID)
	if err := d.sign(request.Header, env, delivery.ID, body); err != nil {
		return watch.NotSent(err)
	}

	response, err := client.Do(request)
	switch {
	case err != nil && connected.Load():
		return fmt.Errorf("the webhook at %s gave no reply: %w", target.Host, endpoint.WithoutURL(err))
	case err != nil:
		return watch.NotSent(fmt.Errorf("cannot reach the webhook at %s: %w", target.Host, endpoint.WithoutURL(err)))
	}
	defer response.Body.Close()
	return responseError(target.Host, response)
}

// slackOptions stop Slack from formatting the text and from fetching its links.
type slackOptions struct {
	Markdown    bool `json:"mrkdwn"`
	UnfurlLinks bool `json:"unfurl_links"`
	UnfurlMedia bool `json:"unfurl_media"`
}

// encode returns the body of a request.
func encode(digest watch.Digest) ([]byte, error) {
	text := slackEscaper.Replace(digest.Text())
	if digest.Notice != nil {
		return json.Marshal(struct {
			watch.Notice
			Text string `json:"text"`
			slackOptions
		}{Notice: *digest.Notice, Text: text})
	}
	return json.Marshal(struct {
		Payload
		slackOptions
	}{Payload: Payload{digest.ID, text, digest.Events}})
}

// responseError converts a response to the error that Send returns. It does not
// read the body, because an error page may repeat the URL's secret path.
func responseError(host string, response *http.Response) error {
	code := response.StatusCode
	err := fmt.Errorf("the webhook at %s answered %d %s", host, code, http.StatusText(code))
	switch {
	case code/100 == 2:
		return nil
	case code == http.StatusTooManyRequests, code == http.StatusServiceUnavailable:
		return watch.NotSent(busy.Error(err, response.Header))
	case code >= 500, code == http.StatusFound, code == http.StatusSeeOther:
		// The receiver may have acted on the request before it gave one of these statuses,
		// so the error is not marked as NotSent.
		return err
	}
	return watch.NotSent(fmt.Errorf("%w: check its URL", err))
}
