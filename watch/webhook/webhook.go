// Package webhook posts a watch's digests as JSON, in a form that Slack's
// incoming webhooks accept.
//
// A webhook's path is often its secret, so no error or description shows more of
// a URL than its host.
package webhook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/belay/belay/internal/fielderr"
	"github.com/belay/belay/watch"
)

// Destination is a URL, given by exactly one of three fields.
type Destination struct {
	// URL is stored with the watch. For one that holds a token, prefer URLFile
	// or URLEnv, which the worker reads each time.
	URL     string `json:"url,omitempty"`
	URLFile string `json:"url_file,omitempty"`
	URLEnv  string `json:"url_env,omitempty"`
	// Idempotent says that the receiver drops a request whose Idempotency-Key
	// it has seen, so a digest may be sent again after an unclear result.
	// Slack does not.
	Idempotent bool `json:"idempotent,omitempty"`
}

var _ interface {
	watch.Destination
	watch.Repeater
} = Destination{}

// Payload is the body of a request.
type Payload struct {
	// DigestID is also the Idempotency-Key header.
	DigestID string `json:"digest_id"`
	// Text has &, < and > escaped, so that in Slack it mentions nobody.
	Text string `json:"text"`
	// Events are not escaped.
	Events []watch.Event `json:"events"`
}

var slackEscaper = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// client opens a connection for each request: on a reused one, net/http would
// resend a request that has an Idempotency-Key of its own accord.
var client = &http.Client{
	Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	Timeout:       time.Minute,
}

// Type returns "webhook".
func (Destination) Type() string { return "webhook" }

func (d Destination) String() string {
	if target, err := parse(d.URL); err == nil {
		return "webhook at " + target.Host
	}
	return "webhook named by " + cmp.Or(d.URLFile, "$"+d.URLEnv)
}

// Repeatable implements [watch.Repeater].
func (d Destination) Repeatable() bool { return d.Idempotent }

// Validate implements [watch.Adapter].
func (d Destination) Validate() error {
	if first := cmp.Or(d.URL, d.URLFile, d.URLEnv); first == "" || first != d.URL+d.URLFile+d.URLEnv {
		return errors.New("give exactly one of url, url_file and url_env")
	}
	if strings.Contains(d.URLFile+d.URLEnv, "://") {
		return errors.New("url_file and url_env name where the URL is kept; the URL itself goes in url")
	}
	if _, err := parse(d.URL); d.URL != "" {
		return fielderr.At(err, "url")
	}
	return nil
}

func parse(text string) (*url.URL, error) {
	target, err := url.Parse(strings.TrimSpace(text))
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return nil, errors.New("is not a URL: write it like https://hooks.example.com/path")
	}
	return target, nil
}

func (d Destination) target(env watch.Env) (*url.URL, error) {
	if d.URL != "" {
		return parse(d.URL)
	}
	text, err := env.Secret(d.URLFile, d.URLEnv)
	if err != nil {
		return nil, err
	}
	target, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("what %s holds %w", cmp.Or(d.URLFile, d.URLEnv), err)
	}
	return target, nil
}

// Check reads the URL. It makes no request, since any might be taken for a digest.
func (d Destination) Check(_ context.Context, env watch.Env) error {
	_, err := d.target(env)
	return err
}

// Send implements [watch.Destination].
func (d Destination) Send(ctx context.Context, env watch.Env, delivery watch.Delivery) error {
	target, err := d.target(env)
	if err != nil {
		return watch.NotSent(err)
	}
	body, err := json.Marshal(struct {
		Payload
		// These keep Slack from formatting the text and from fetching its links.
		Markdown    bool `json:"mrkdwn"`
		UnfurlLinks bool `json:"unfurl_links"`
		UnfurlMedia bool `json:"unfurl_media"`
	}{Payload: Payload{delivery.ID, slackEscaper.Replace(delivery.Text()), delivery.Events}})
	if err != nil {
		return watch.NotSent(err)
	}
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target.String(), bytes.NewReader(body))
	if err != nil {
		return watch.NotSent(withoutURL(err))
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", delivery.ID)

	response, err := client.Do(request)
	switch {
	case err != nil && connected.Load():
		return fmt.Errorf("the webhook at %s gave no reply: %w", target.Host, withoutURL(err))
	case err != nil:
		return watch.NotSent(fmt.Errorf("cannot reach the webhook at %s: %w", target.Host, withoutURL(err)))
	}
	defer response.Body.Close()
	return judge(target.Host, response)
}

// judge leaves the body unread, since an error page may repeat the path.
func judge(host string, response *http.Response) error {
	code := response.StatusCode
	err := fmt.Errorf("the webhook at %s answered %d %s", host, code, http.StatusText(code))
	switch {
	case code/100 == 2:
		return nil
	case code == http.StatusTooManyRequests, code == http.StatusServiceUnavailable:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 31)
		return watch.NotSent(&watch.BusyError{Err: err, RetryAfter: time.Duration(seconds) * time.Second})
	case code >= 500, code == http.StatusFound, code == http.StatusSeeOther:
		// Each of these can follow a request that was acted on.
		return err
	}
	return watch.NotSent(fmt.Errorf("%w: check its URL", err))
}

func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
