package imap

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	gomessage "github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"
	"github.com/emersion/go-message/textproto"
	"golang.org/x/net/html"

	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/mailio"
)

const snippetBytes = 200

type message struct {
	uid      imap.UID
	received time.Time
	event    watch.Event
	// ignored is true of drafts, deleted messages and Belay's own digests.
	ignored bool
}

// fetch returns the given messages in UID order, leaving out any that no longer
// exist.
func fetch(client *imapclient.Client, numbers imap.NumSet) ([]message, error) {
	fetched, err := client.Fetch(numbers, &imap.FetchOptions{UID: true, Flags: true, InternalDate: true,
		BodySection: []*imap.FetchItemBodySection{
			{Peek: true, Specifier: imap.PartSpecifierText, Partial: &imap.SectionPartial{Size: 16 << 10}},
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
	event.Snippet = clip.Line(snippet(header.Header, body), snippetBytes)

	// The ID is a hash of several headers. A UID would change if the folder were
	// renumbered, and a Message-ID alone may be missing or used twice.
	id := header.Get("Message-ID")
	event.ID = hash(cmp.Or(id, item.InternalDate.UTC().String()+string(body)), header.Get("From"), header.Get("To"), header.Get("Subject"), header.Get("Date"))
	event.Thread = event.ID
	if ancestors := strings.Fields(header.Get("References") + " " + header.Get("In-Reply-To") + " " + id); len(ancestors) > 0 {
		event.Thread = hash(ancestors[0])
	}
	return message{uid: item.UID, received: item.InternalDate, event: event,
		ignored: header.Has(mailio.DigestHeader) || slices.Contains(item.Flags, imap.FlagDraft) || slices.Contains(item.Flags, imap.FlagDeleted)}
}

func hash(parts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}

// snippet returns the text of the first plain-text or HTML part of a body. Only
// the start of the body is fetched, so read errors are expected and ignored.
func snippet(header gomessage.Header, body []byte) string {
	entity, _ := gomessage.New(header, bytes.NewReader(body))
	for parts := mail.NewReader(entity); ; {
		part, _ := parts.NextPart()
		if part == nil {
			return ""
		}
		inline, ok := part.Header.(*mail.InlineHeader)
		if !ok {
			continue
		}
		switch kind, _, _ := inline.ContentType(); kind {
		case "text/plain", "":
			text, _ := io.ReadAll(part.Body)
			return strings.TrimSpace(string(text))
		case "text/html":
			return visibleText(part.Body)
		}
	}
}

func visibleText(page io.Reader) string {
	var words []string
	hidden := false
	for tokens := html.NewTokenizer(page); tokens.Next() != html.ErrorToken; {
		token := tokens.Token()
		if token.Type == html.TextToken && !hidden {
			words = append(words, strings.Fields(token.Data)...)
		}
		hidden = token.Type == html.StartTagToken && slices.Contains([]string{"style", "script", "title"}, token.Data)
	}
	return strings.Join(words, " ")
}
