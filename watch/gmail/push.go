package gmail

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"google.golang.org/api/idtoken"
	"google.golang.org/api/option"
)

// PushOptions says which pushes to trust. Both fields are required, and must match
// the settings of the Pub/Sub push subscription.
type PushOptions struct {
	// Audience is the audience that each push's token must have. By default, Pub/Sub
	// uses the endpoint's public URL.
	Audience string `json:"audience"`
	// ServiceAccount is the email address of the service account that Pub/Sub
	// authenticates as.
	ServiceAccount string `json:"service_account"`
}

// Validate reports a missing option.
func (o PushOptions) Validate() error {
	if o.Audience == "" || o.ServiceAccount == "" {
		return errors.New("a push endpoint needs the audience and the service_account of its Pub/Sub subscription")
	}
	return nil
}

// PushHandler returns the endpoint for a Pub/Sub push subscription. For each push
// that Google signed for the given audience and account, it calls wake with the
// mailbox's address in lower case. If wake fails, the response tells Pub/Sub to
// try again. Nothing else in the push is used.
//
// Most programs should use belay.Client.GmailPushHandler, which supplies wake.
func PushHandler(options PushOptions, wake func(ctx context.Context, mailbox string) error) (http.Handler, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	keys, err := url.Parse(baseURL("https://www.googleapis.com"))
	if err != nil {
		return nil, errors.New("GMAIL_BASE_URL is not a URL")
	}
	validator, err := idtoken.NewValidator(context.Background(), option.WithHTTPClient(&http.Client{Transport: keyHost{keys}, Timeout: 10 * time.Second}))
	if err != nil {
		return nil, err
	}
	return &pushHandler{options, validator, wake}, nil
}

// keyHost is a transport that sends every request to one host. It lets
// GMAIL_BASE_URL redirect the validator's requests for Google's public keys.
type keyHost struct{ *url.URL }

func (h keyHost) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host, request.Host = h.Scheme, h.Host, h.Host
	return http.DefaultTransport.RoundTrip(request)
}

type pushHandler struct {
	PushOptions
	validator *idtoken.Validator
	wake      func(ctx context.Context, mailbox string) error
}

func (h *pushHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost {
		w.Header().Set("Allow", http.MethodPost)
		http.Error(w, "Pub/Sub pushes with POST", http.StatusMethodNotAllowed)
		return
	}
	if !h.authentic(r) {
		http.Error(w, "the token is not Google's for this audience and service account", http.StatusUnauthorized)
		return
	}
	var push struct {
		Message struct {
			Data string `json:"data"`
		} `json:"message"`
	}
	var notice struct {
		Mailbox string `json:"emailAddress"`
	}
	if json.NewDecoder(http.MaxBytesReader(w, r.Body, 64<<10)).Decode(&push) != nil || decodeSegment(push.Message.Data, &notice) != nil || notice.Mailbox == "" {
		http.Error(w, "the body is not a Gmail notification", http.StatusBadRequest)
		return
	}
	if h.wake(r.Context(), strings.ToLower(notice.Mailbox)) != nil {
		http.Error(w, "the watch could not be woken", http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}

func (h *pushHandler) authentic(r *http.Request) bool {
	token, bearer := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	// Accept only RS256. The validator would also accept ES256 tokens, which it checks
	// against the keys of a different Google service.
	var header struct {
		Algorithm string `json:"alg"`
	}
	if first, _, _ := strings.Cut(token, "."); !bearer || decodeSegment(first, &header) != nil || header.Algorithm != "RS256" {
		return false
	}
	claims, err := h.validator.Validate(r.Context(), token, h.Audience)
	if err != nil {
		return false
	}
	email, _ := claims.Claims["email"].(string)
	verified, _ := claims.Claims["email_verified"].(bool)
	return strings.TrimPrefix(claims.Issuer, "https://") == "accounts.google.com" && verified && strings.EqualFold(email, h.ServiceAccount)
}

// toURLAlphabet lets decodeSegment accept both base64 alphabets, because Gmail
// documents the URL-safe one and Pub/Sub the standard one.
var toURLAlphabet = strings.NewReplacer("+", "-", "/", "_", "=", "")

func decodeSegment(text string, v any) error {
	data, err := base64.RawURLEncoding.DecodeString(toURLAlphabet.Replace(text))
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}
