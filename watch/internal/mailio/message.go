// Package mailio holds what the mail adapters share: reading headers, writing a
// digest as a message, and reaching a server.
package mailio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"mime"
	"strings"
	"time"

	"github.com/emersion/go-message/charset"
	"github.com/emersion/go-message/mail"

	"github.com/belay/belay/internal/fielderr"
	"github.com/belay/belay/watch"
)

// DigestHeader marks Belay's own digests, and holds the digest's ID.
const DigestHeader = "X-Belay-Digest"

// Event reads the four headers that an event holds. The date is the sender's,
// or else the time of receipt.
func Event(header mail.Header, received time.Time) watch.Event {
	decoder := mime.WordDecoder{CharsetReader: charset.Reader}
	text := func(key string) string {
		if decoded, err := decoder.DecodeHeader(header.Get(key)); err == nil {
			return decoded
		}
		return header.Get(key)
	}
	event := watch.Event{From: text("From"), To: text("To"), Subject: text("Subject"), Date: received}
	if date, err := header.Date(); err == nil && !date.IsZero() {
		event.Date = date
	}
	return event
}

// ParseAddress reads one address, with or without a name.
func ParseAddress(text string) (*mail.Address, error) {
	if text == "" {
		return nil, errors.New("is required: give an email address")
	}
	address, err := mail.ParseAddress(text)
	if err != nil {
		return nil, fmt.Errorf("%.80q is not one email address: write it like me@example.com", text)
	}
	return address, nil
}

// Envelope is whom a digest is from and for.
type Envelope struct {
	From *mail.Address
	To   []*mail.Address
}

// ParseEnvelope reads a sender and a comma-separated list of recipients. Its
// errors are placed at the options "from" and "to".
func ParseEnvelope(from, to string) (envelope Envelope, err error) {
	if envelope.From, err = ParseAddress(from); err != nil {
		return envelope, fielderr.At(err, "from")
	}
	if envelope.To, err = mail.ParseAddressList(to); err != nil || len(envelope.To) == 0 {
		return envelope, fielderr.At(fmt.Errorf("%.80q is not a list of email addresses: write it like me@example.com, you@example.com", to), "to")
	}
	return envelope, nil
}

// Compose writes a digest as a plain-text message, with the same Message-ID each
// time. No header holds any text of an event.
func (e Envelope) Compose(digest watch.Digest, now time.Time) ([]byte, error) {
	var header mail.Header
	header.SetAddressList("From", []*mail.Address{e.From})
	header.SetAddressList("To", e.To)
	header.SetSubject(digest.Title())
	header.SetDate(now)
	header.SetMessageID(digest.ID + e.From.Address[strings.LastIndexByte(e.From.Address, '@'):])
	header.Set(DigestHeader, digest.ID)
	header.Set("Auto-Submitted", "auto-generated") // asks autoresponders to keep quiet
	header.SetContentType("text/plain", map[string]string{"charset": "utf-8"})

	var message bytes.Buffer
	body, err := mail.CreateSingleInlineWriter(&message, header)
	if err != nil {
		return nil, err
	}
	_, err = io.WriteString(body, digest.Text()+"\n")
	err = errors.Join(err, body.Close())
	return message.Bytes(), err
}
