package mailio

import (
	"bytes"
	"cmp"
	netmail "net/mail"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/emersion/go-message/mail"
	"github.com/jhillyerd/enmime/v2"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/charmap"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/pagetext"
)

// The parser believes a part's own label of its character set, and guesses only where there is none.
var parser = enmime.NewParser(
	enmime.DisableCharacterDetection(true), enmime.DisableTextConversion(true),
	enmime.SkipMalformedParts(true), enmime.MultipartWOBoundaryAsSinglePart(true), enmime.SetReadPartErrorPolicy(enmime.AllowCorruptTextPartErrorPolicy),
)

// Event returns an event with the message's From, To, Subject and Date. If the
// Date header is missing or invalid, it uses the time of receipt.
func Event(header mail.Header, received time.Time) watch.Event {
	text := func(key string) string {
		value := header.Get(key)
		// Some senders put bytes of the body's character set straight into a header.
		if !utf8.ValidString(value) {
			encoding, _, _ := charset.DetermineEncoding([]byte(value), header.Get("Content-Type"))
			value, _ = encoding.NewDecoder().String(value)
		}
		return asWindows1252(enmime.DecodeRFC2047(value))
	}
	return watch.Event{From: text("From"), To: text("To"), Subject: text("Subject"), Date: cmp.Or(parseDate(header.Get("Date")), received)}
}

// parseDate returns the zero time for a date that does not say what its zone's offset is.
func parseDate(text string) time.Time {
	text = namedZone.ReplaceAllStringFunc(strings.TrimSpace(text), zoneOffset)
	date, err := netmail.ParseDate(text)
	if err != nil {
		date, _ = time.Parse(time.RFC3339, text)
	}
	if name, offset := date.Zone(); offset == 0 && !slices.Contains([]string{"", "UT", "UTC", "GMT"}, name) && !strings.Contains(text, "0000") {
		return time.Time{}
	}
	return date
}

// Text returns what a mail program shows of a message, or of its start: the plain text or, if that
// is blank, the text of the HTML, or else that of a message that it forwards.
func Text(message []byte) string { return textOf(message, maxForwardings) }

const maxForwardings = 3

func textOf(message []byte, forwardings int) string {
	parsed, err := parser.ReadEnvelope(bytes.NewReader(message))
	if err != nil {
		return ""
	}
	if text := pagetext.Tidy(asWindows1252(parsed.Text)); text != "" && parsed.Root.ContentType != "message/rfc822" {
		return text
	}
	text := pagetext.OfHTML(asWindows1252(parsed.HTML))
	forwarded := parsed.Root.DepthMatchFirst(func(part *enmime.Part) bool { return part.ContentType == "message/rfc822" })
	if text == "" && forwarded != nil && forwardings > 0 {
		return textOf(forwarded.Content, forwardings-1)
	}
	return text
}

// asWindows1252 corrects text that was labelled ISO-8859-1. Mail programs read that label as
// Windows-1252, which has printable characters where ISO-8859-1 has controls.
func asWindows1252(text string) string {
	return strings.Map(func(r rune) rune {
		if 0x80 <= r && r <= 0x9f {
			return charmap.Windows1252.DecodeByte(byte(r))
		}
		return r
	}, text)
}

// namedZone matches the American zones that RFC 5322 lets a date name. Package net/mail would read
// them as UTC.
var namedZone = regexp.MustCompile(` [ECMP][SD]T\b`)

func zoneOffset(name string) string {
	return map[string]string{
		" EDT": " -0400", " EST": " -0500", " CDT": " -0500", " CST": " -0600", " MDT": " -0600", " MST": " -0700", " PDT": " -0700", " PST": " -0800",
	}[name]
}
