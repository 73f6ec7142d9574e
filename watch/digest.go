package watch

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/belay/belay/internal/text/clip"
)

// Digest is one notification, which covers a batch of the oldest pending events.
// Its events never change once it has been created.
type Digest struct {
	// ID is 32 hexadecimal digits, and serves as the idempotency key.
	ID string
	// Watch is the watch's ID.
	Watch  string
	Events []Event
	// Urgent is set if any of the events is.
	Urgent bool
	// Answer is the text that the [Triage] agent wrote, if there is any.
	Answer string
	// Notice is set, and Watch and Events are not, if the digest is a notice about a run or a watch. Answer
	// then holds the notice's text.
	Notice *Notice
}

// Title returns a one-line summary. It contains no text from the events, so it is
// safe to use in a mail header.
func (d Digest) Title() string {
	if d.Notice != nil {
		return d.Notice.title()
	}
	title := fmt.Sprintf("%s: %d new messages", d.Watch, len(d.Events))
	if len(d.Events) == 1 {
		title = d.Watch + ": 1 new message"
	}
	if d.Urgent {
		return "Urgent, " + title
	}
	return title
}

// Text returns the notification as plain text. That is the Answer if there is one,
// and otherwise a list of the events. A destination that treats any characters as
// markup must escape them.
func (d Digest) Text() string {
	if d.Answer != "" {
		return printable(d.Answer)
	}
	const mostWithSnippets = 10
	var text strings.Builder
	text.WriteString(d.Title())
	for _, event := range d.Events {
		fmt.Fprintf(&text, "\n• %s: %s", clip.Line(cmp.Or(event.From, "(no sender)"), 100), clip.Line(cmp.Or(event.Subject, "(no subject)"), 250))
		if event.Snippet != "" && len(d.Events) <= mostWithSnippets {
			fmt.Fprintf(&text, "\n    %s", clip.Line(event.Snippet, 300))
		}
		if event.URL != "" {
			fmt.Fprintf(&text, "\n    %s", clip.Line(event.URL, 500))
		}
	}
	return text.String()
}
