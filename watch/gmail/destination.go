package gmail

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	api "google.golang.org/api/gmail/v1"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/mailio"
)

// sendGracePeriod is how long Gmail may still be processing a send whose reply was
// lost.
const sendGracePeriod = 2 * time.Minute

// Destination sends digests from a Gmail mailbox.
//
// Gmail accepts no idempotency key and may replace a Message-ID, so neither can
// prevent a duplicate. Instead, Destination creates a draft and then sends the
// draft. Sending removes the draft, or gives it the label SENT. So a draft that still has
// the label DRAFT later proves that the digest was not sent.
type Destination struct {
	// Mailbox is the sender's address. The token must belong to this account.
	Mailbox string `json:"mailbox"`
	// To is one address, or several with commas between them. The default is
	// Mailbox.
	To string `json:"to,omitempty"`
	// TokenFile names a file with a token that is allowed to send. See
	// [AuthOptions.Send].
	TokenFile string `json:"token_file"`
}

var _ interface {
	watch.Destination
	watch.Reconciler
} = Destination{}

// Type returns "gmail".
func (Destination) Type() string { return "gmail" }

func (d Destination) String() string { return "gmail to " + cmp.Or(d.To, d.Mailbox) }

func (d Destination) envelope() (mailio.Envelope, error) {
	return mailio.ParseEnvelope(d.Mailbox, cmp.Or(d.To, d.Mailbox))
}

// Validate implements [watch.Adapter].
func (d Destination) Validate() error {
	_, err := d.envelope()
	return cmp.Or(validateAccount(d.Mailbox, d.TokenFile), err)
}

// Check implements [watch.Destination].
func (d Destination) Check(ctx context.Context, env watch.Env) error {
	s, err := connect(ctx, env, d.Mailbox, d.TokenFile)
	if err == nil && strings.TrimSpace(s.token.Scope) == api.GmailReadonlyScope {
		return fmt.Errorf("the token in %s may only read: %s, with --send", s.token.Path, s.token.Advice)
	}
	return err
}

// Send implements [watch.Destination].
func (d Destination) Send(ctx context.Context, env watch.Env, delivery watch.Delivery) error {
	s, err := connect(ctx, env, d.Mailbox, d.TokenFile)
	if err != nil {
		return watch.NotSent(err)
	}
	draft := delivery.Note
	if draft == "" {
		if draft, err = d.makeDraft(ctx, s, delivery); err != nil {
			return watch.NotSent(err)
		}
	}
	_, err = s.Drafts.Send(me, &api.Draft{Id: draft}).Context(ctx).Do()
	if err == nil {
		return nil
	}
	// A 4xx status proves that nothing was sent, except for 400 and 404. Gmail gives those
	// for a draft that has been sent already, by an earlier attempt or by hand.
	code, err := status(err), s.explain("send the draft", err)
	if code/100 == 4 && code != http.StatusNotFound && code != http.StatusBadRequest {
		return watch.NotSent(err)
	}
	return err
}

func (d Destination) makeDraft(ctx context.Context, s *connection, delivery watch.Delivery) (string, error) {
	envelope, err := d.envelope()
	if err != nil {
		return "", err
	}
	message, err := envelope.Compose(delivery.Digest, s.env.Now())
	if err != nil {
		return "", err
	}
	draft, err := s.Drafts.Create(me, &api.Draft{Message: &api.Message{Raw: base64.URLEncoding.EncodeToString(message)}}).Context(ctx).Do()
	if err != nil {
		return "", s.explain("make a draft", err)
	}
	return draft.Id, delivery.SaveNote(ctx, draft.Id)
}

// Reconcile implements [watch.Reconciler]. It looks for the draft and, if that is
// gone, for the digest in the sent mail.
func (d Destination) Reconcile(ctx context.Context, env watch.Env, delivery watch.Delivery) error {
	if delivery.Note == "" {
		return watch.NotSent(errors.New("no draft was made"))
	}
	s, err := connect(ctx, env, d.Mailbox, d.TokenFile)
	if err != nil {
		return err
	}
	draft, err := s.Drafts.Get(me, delivery.Note).Format("minimal").Context(ctx).Do()
	has := func(label string) bool {
		return err == nil && draft.Message != nil && slices.Contains(draft.Message.LabelIds, label)
	}
	switch {
	case has("SENT"):
		return nil
	case has("DRAFT") && env.Now().Sub(delivery.Dispatched) < sendGracePeriod:
		return errors.New("its draft is still there, and is sent if that has not changed in two minutes")
	case has("DRAFT"):
		return watch.NotSent(errors.New("its draft is still there"))
	case err != nil && status(err) != http.StatusNotFound:
		return s.explain("look for the draft", err)
	}

	around := fmt.Sprintf("after:%d before:%d", delivery.Dispatched.Add(-time.Hour).Unix(), delivery.Dispatched.Add(time.Hour).Unix())
	sent, err := s.Messages.List(me).LabelIds("SENT").Q(around).MaxResults(pageSize).Context(ctx).Do()
	if err != nil {
		return s.explain("search the sent mail", err)
	}
	for _, listed := range sent.Messages {
		message, err := s.get(ctx, listed.Id)
		if header := headerOf(message); err != nil || header.Get(mailio.DigestHeader) == delivery.ID {
			return err
		}
	}
	return errors.New("its draft is gone, and Gmail's search, which can lag, does not show it as sent; Belay keeps looking")
}
