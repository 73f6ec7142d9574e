// Package mailio holds the code that the Gmail, IMAP and SMTP adapters share.
// [Event] and [Text] read a message, [Envelope.Compose] writes a digest as a
// message, and [Server.Dial] connects to a mail server.
package mailio

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/emersion/go-message/mail"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/watch"
)

// DigestHeader is the mail header that holds a digest's ID. Sources use it to
// recognise and ignore Belay's own digests.
const DigestHeader = "X-Belay-Digest"

// ParseAddress parses one email address, with or without a display name.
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

// Envelope holds the sender and the recipients of a digest.
type Envelope struct {
	From *mail.Address
	To   []*mail.Address
}

// ParseEnvelope parses a sender and a comma-separated list of recipients. An error
// names the option at fault, which is "from" or "to".
func ParseEnvelope(from, to string) (envelope Envelope, err error) {
	if envelope.From, err = ParseAddress(from); err != nil {
		return envelope, fielderr.At(err, "from")
	}
	if envelope.To, err = mail.ParseAddressList(to); err != nil || len(envelope.To) == 0 {
		return envelope, fielderr.At(fmt.Errorf("%.80q is not a list of email addresses: write it like me@example.com, you@example.com", to), "to")
	}
	return envelope, nil
}

// Compose writes a digest as a plain-text message. The same digest always gets the
// same Message-ID. Text from the events appears only in the body, never in a
// header.
func (e Envelope) Compose(digest watch.Digest, now time.Time) ([]byte, error) {
	var header mail.Header
	header.SetAddressList("From", []*mail.Address{e.From})
	header.SetAddressList("To", e.To)
	header.SetSubject(digest.Title())
	header.SetDate(now)
	header.SetMessageID(digest.ID + e.From.Address[strings.LastIndexByte(e.From.Address, '@'):])
	header.Set(DigestHeader, digest.ID)
	header.Set("Auto-Submitted", "auto-generated") // This asks autoresponders not to reply.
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
