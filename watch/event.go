package watch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/belay/belay/internal/config/expr"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/suggest"
)

// Event is one new item at a source, such as a mail message. Its text comes from
// strangers, so never treat it as instructions or markup.
type Event struct {
	// ID must be the same every time the source reports this event. It is printable
	// text of at most 256 bytes.
	ID string `json:"id"`
	// Thread names the conversation, if there is one.
	Thread  string    `json:"thread"`
	From    string    `json:"from"`
	To      string    `json:"to"`
	Subject string    `json:"subject"`
	Date    time.Time `json:"date"`
	Snippet string    `json:"snippet"`
	// URL is the link of a feed's entry.
	URL string `json:"url,omitempty"`

	// Text is the whole text, and Data is the body of a webhook's request if that is JSON. Filters,
	// triage that may read them, and runs see these two. They are in no notification.
	Text string `json:"text,omitempty"`
	Data JSON   `json:"data,omitempty"`
}

// MaxBodyBytes limits [Event.Text] and [Event.Data].
const MaxBodyBytes = 256 << 10

// JSON is the encoding of a JSON value. It is a string so that events stay comparable.
type JSON string

// MarshalJSON implements [json.Marshaler].
func (j JSON) MarshalJSON() ([]byte, error) { return []byte(cmp.Or(j, "null")), nil }

// UnmarshalJSON implements [json.Unmarshaler].
func (j *JSON) UnmarshalJSON(data []byte) error {
	*j = JSON(data)
	return nil
}

// Clean returns the event in the form in which a watch stores it. Each text field
// becomes one line of printable text, and the longest fields are shortened until
// the event's JSON is at most maxBytes long. Text and Data are apart from that: Text keeps its
// lines and is cut to [MaxBodyBytes], and Data is dropped if it is longer or not valid.
func (e Event) Clean(maxBytes int) Event {
	text, data := clip.Head(printable(e.Text), MaxBodyBytes), e.Data
	if len(data) > MaxBodyBytes || !json.Valid([]byte(data)) || !utf8.ValidString(string(data)) {
		data = ""
	}
	e.Text, e.Data = "", ""
	if _, err := e.Date.MarshalJSON(); err != nil {
		e.Date = time.Time{}
	}
	e.Thread = clip.Line(printable(e.Thread), 128)
	fields := []*string{&e.From, &e.To, &e.Subject, &e.Snippet, &e.URL}
	for _, field := range fields {
		*field = printable(*field)
	}
	for limit := maxBytes; limit > len("…"); limit = limit * 7 / 8 {
		for _, field := range fields {
			*field = clip.Line(*field, limit)
		}
		if data, _ := json.Marshal(e); len(data) <= maxBytes {
			break
		}
	}
	e.Text, e.Data = text, data
	return e
}

// printable replaces control characters, other than newlines, with spaces, because
// they could send commands to a terminal or reorder the surrounding text. Bytes
// that are not valid UTF-8 become U+FFFD.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return ' '
		}
		return r
	}, text)
}

// Filter decides which events a watch reports. The zero value accepts every event.
type Filter struct{ program *expr.Program }

// CompileFilter checks and compiles the condition in [Definition.Filter].
func CompileFilter(source string) (Filter, error) {
	if strings.TrimSpace(source) == "" {
		return Filter{}, nil
	}
	program, err := expr.CompileBool(source, "event")
	if err != nil {
		return Filter{}, err
	}
	// CEL sees the event as an untyped value, so it cannot catch a misspelt field or a
	// type error. Check the field names here, and then find type errors by evaluating
	// the filter on an empty event.
	for _, use := range fieldUse.FindAllStringSubmatch(source, -1) {
		if use[1] != "" && !slices.Contains(eventFields, use[1]) {
			return Filter{}, fmt.Errorf("an event has no field %.40q: %s", use[1], suggest.For(use[1], eventFields))
		}
	}
	_, err = program.Bool(context.Background(), filterVars(Event{}))
	if err != nil && (strings.Contains(err.Error(), "no such overload") || strings.Contains(err.Error(), "not true or false")) {
		return Filter{}, fmt.Errorf("%w; every field of an event is text, except data", err)
	}
	return Filter{program}, nil
}

var (
	eventFields = []string{"id", "thread", "from", "to", "subject", "date", "snippet", "url", "text", "data"}
	// fieldUse captures NAME in event.NAME. It also matches string literals, without a
	// capture, so that text inside them is skipped.
	fieldUse = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\bevent\.(\w+)`)
)

// Match reports whether the filter accepts the event. If evaluating the filter
// fails, Match returns true together with the error, so that a faulty filter never
// hides an event.
func (f Filter) Match(ctx context.Context, event Event) (bool, error) {
	if f.program == nil {
		return true, nil
	}
	match, err := f.program.Bool(ctx, filterVars(event))
	return match || err != nil, err
}

// filterVars gives a filter the event with all its fields, even those that JSON leaves out when empty.
func filterVars(event Event) expr.Vars {
	return expr.Vars{"event": struct {
		Event
		URL  string `json:"url"`
		Text string `json:"text"`
		Data JSON   `json:"data"`
	}{event, event.URL, event.Text, cmp.Or(event.Data, "{}")}}
}
