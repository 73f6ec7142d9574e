package imap

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	gomessage "github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"
	"github.com/emersion/go-message/textproto"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/eventid"
	"github.com/belay/belay/watch/internal/mailio"
	"github.com/belay/belay/watch/internal/pagetext"
)

const (
	// firstBytes is how much of each body is fetched at first, and maxBytes how much if that has no text.
	firstBytes = 256 << 10
	maxBytes   = 32 << 20
	// idBytes is how much of the body identifies a message that has no Message-ID.
	idBytes = 16 << 10
)

type message struct {
	uid      imap.UID
	received time.Time
	event    watch.Event
	// head holds the headers that were fetched, and body the start of the body.
	head, body []byte
	// ignored is true of drafts, deleted messages and Belay's own digests.
	ignored bool
}

// fetch returns the given messages in UID order, leaving out any that no longer
// exist.
func fetch(client *imapclient.Client, numbers imap.NumSet) ([]message, error) {
	fetched, err := client.Fetch(numbers, &imap.FetchOptions{UID: true, Flags: true, InternalDate: true,
		BodySection: []*imap.FetchItemBodySection{
			{Peek: true, Specifier: imap.PartSpecifierText, Partial: &imap.SectionPartial{Size: firstBytes}},
			{Peek: true, Specifier: imap.PartSpecifierHeader, Partial: &imap.SectionPartial{Size: 128 << 10}, HeaderFields: []string{
				"From", "To", "Subject", "Date", "Message-ID", "References", "In-Reply-To",
				"Content-Type", "Content-Transfer-Encoding", mailio.DigestHeader}},
		}}).Collect()
	if err != nil {
		return nil, fmt.Errorf("fetch messages: %w", err)
	}
	var messages []message
	for _, item := range fetched {
		// A server may include unrequested updates about the flags of other messages.
		// Those have no body section.
		if len(item.BodySection) > 0 {
			messages = append(messages, parse(item))
		}
	}
	slices.SortFunc(messages, func(a, b message) int { return cmp.Compare(a.uid, b.uid) })
	return messages, nil
}

// parse extracts as much as it can from a message. It never fails, even if the
// message is malformed.
func parse(item *imapclient.FetchMessageBuffer) message {
	var head, body []byte
	for _, section := range item.BodySection {
		if section.Section.Specifier == imap.PartSpecifierText {
			body = section.Bytes
		} else {
			head = section.Bytes
		}
	}
	fields, _ := textproto.ReadHeader(bufio.NewReader(bytes.NewReader(head)))
	header := mail.Header{Header: gomessage.Header{Header: fields}}
	event := mailio.Event(header, item.InternalDate)

	// The ID is a hash of several headers. A UID would change if the folder were
	// renumbered, and a Message-ID alone may be missing or used twice.
	id := header.Get("Message-ID")
	event.ID = eventid.Of(cmp.Or(id, item.InternalDate.UTC().String()+string(body[:min(len(body), idBytes)])), header.Get("From"), header.Get("To"), header.Get("Subject"), header.Get("Date"))
	event.Thread = event.ID
	if ancestors := strings.Fields(header.Get("References") + " " + header.Get("In-Reply-To") + " " + id); len(ancestors) > 0 {
		event.Thread = eventid.Of(ancestors[0])
	}
	return message{uid: item.UID, received: item.InternalDate, event: event, head: head, body: body,
		ignored: header.Has(mailio.DigestHeader) || slices.Contains(item.Flags, imap.FlagDraft) || slices.Contains(item.Flags, imap.FlagDeleted)}
}

// withText returns the message's event with its snippet and, if it is wanted, its whole text.
func (m message) withText(client *imapclient.Client, wantsText bool) (watch.Event, error) {
	text := mailio.Text(slices.Concat(m.head, m.body))
	// The text may come after a large attachment.
	if text == "" && len(m.body) == firstBytes {
		whole := &imap.FetchItemBodySection{Peek: true, Partial: &imap.SectionPartial{Size: maxBytes}}
		fetched, err := client.Fetch(imap.UIDSetNum(m.uid), &imap.FetchOptions{BodySection: []*imap.FetchItemBodySection{whole}}).Collect()
		if err != nil {
			return m.event, fmt.Errorf("fetch a message: %w", err)
		}
		for _, item := range fetched {
			for _, section := range item.BodySection {
				text = mailio.Text(section.Bytes)
			}
		}
	}
	m.event.Snippet = pagetext.Snippet(text)
	if wantsText {
		m.event.Text = text
	}
	return m.event, nil
}
