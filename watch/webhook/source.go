package webhook

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/pagetext"
)

// Source takes each signed request to a worker's endpoint for webhooks as an event.
type Source struct {
	// Scheme is "standard" for Standard Webhooks, which is the default, or "github".
	Scheme string `json:"scheme,omitempty"`
	// SecretFile or SecretEnv names where the secret is kept.
	SecretFile string `json:"secret_file,omitempty"`
	SecretEnv  string `json:"secret_env,omitempty"`
}

var _ interface {
	watch.Source
	watch.Receiver
} = Source{}

// noCursor stands for the cursor of a source that has nothing to read.
const noCursor = "none"

// Type returns "webhook".
func (Source) Type() string { return "webhook" }

func (s Source) String() string { return "webhook (" + s.scheme() + ")" }

func (s Source) scheme() string {
	return cmp.Or(strings.ToLower(strings.TrimSpace(s.Scheme)), "standard")
}

// Validate implements [watch.Adapter].
func (s Source) Validate() error {
	switch {
	case s.scheme() != "standard" && s.scheme() != "github":
		return fielderr.At(fmt.Errorf("%.40q is not a scheme: use standard or github", s.Scheme), "scheme")
	case s.SecretFile == "" && s.SecretEnv == "":
		return fielderr.At(errors.New("is required, or secret_env: a watch takes only signed requests"), "secret_file")
	}
	return validateSecret(s.SecretFile, s.SecretEnv)
}

// Start implements [watch.Source].
func (s Source) Start(ctx context.Context, env watch.Env) (watch.Position, error) {
	page, err := s.Read(ctx, env, noCursor)
	return watch.Position{Cursor: page.Cursor}, err
}

// Read only checks that the secret can be read. The watch keeps every ID, because a request in
// GitHub's scheme can be replayed at any time.
func (s Source) Read(_ context.Context, env watch.Env, _ string) (watch.Page, error) {
	if _, err := s.authenticate(env, http.Header{}, nil); !errors.Is(err, watch.ErrNotAuthentic) {
		return watch.Page{}, err
	}
	return watch.Page{Cursor: noCursor, KeepIDs: true}, nil
}

// Receive implements [watch.Receiver].
func (s Source) Receive(env watch.Env, header http.Header, body []byte) (watch.Event, error) {
	identity, err := s.authenticate(env, header, body)
	if err != nil {
		return watch.Event{}, err
	}
	var kind string
	if s.scheme() == "github" {
		kind = header.Get("X-GitHub-Event")
		// By default, GitHub sends its JSON as a field of a form.
		if form, err := url.ParseQuery(string(body)); err == nil && form.Has("payload") && !json.Valid(body) {
			body = []byte(form.Get("payload"))
		}
	}
	event := watch.Event{ID: fmt.Sprintf("%.16x", sha256.Sum256(identity)), From: "webhook", Date: env.Now().UTC(), Text: string(body), Snippet: pagetext.Snippet(string(body))}
	if !json.Valid(body) {
		return event, nil
	}
	event.Data = watch.JSON(body)
	// These are the fields that the two schemes' senders use to say what has happened.
	var about struct {
		Type, Action string
		Repository   struct {
			FullName string `json:"full_name"`
		}
	}
	_ = json.Unmarshal(body, &about) // A field of another type is left empty.
	event.From = cmp.Or(about.Repository.FullName, event.From)
	event.Subject = strings.TrimSpace(cmp.Or(kind, about.Type) + " " + about.Action)
	return event, nil
}

// authenticate checks a request's signature. It returns a part of the request that the signature
// covers, and that is the same only if the request is repeated.
func (s Source) authenticate(env watch.Env, header http.Header, body []byte) (identity []byte, _ error) {
	if s.scheme() == "standard" {
		signer, err := readSigner(env, s.SecretFile, s.SecretEnv)
		if err != nil {
			return nil, err
		}
		if err := signer.Verify(body, header); err != nil {
			return nil, fmt.Errorf("%w: %w", watch.ErrNotAuthentic, err)
		}
		return []byte(header.Get(standardwebhooks.HeaderWebhookID)), nil
	}
	secret, err := env.Secret(s.SecretFile, s.SecretEnv)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	if !hmac.Equal([]byte(header.Get("X-Hub-Signature-256")), fmt.Appendf(nil, "sha256=%x", mac.Sum(nil))) {
		return nil, fmt.Errorf("%w: X-Hub-Signature-256 does not match", watch.ErrNotAuthentic)
	}
	// GitHub signs only the body, so whoever replays a request can give it a new delivery ID.
	return body, nil
}
