package watch

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/expr"
	"github.com/belay/belay/internal/yamlfile"
)

// Event is one new thing at a source. Its text is written by strangers: it is
// data wherever it goes.
type Event struct {
	// ID is the same whenever the source reports this event. It is printable
	// text of at most 256 bytes.
	ID string `json:"id"`
	// Thread names the conversation, if there is one.
	Thread  string    `json:"thread"`
	From    string    `json:"from"`
	To      string    `json:"to"`
	Subject string    `json:"subject"`
	Date    time.Time `json:"date"`
	Snippet string    `json:"snippet"`
}

// Clean returns the event as a watch keeps it: each field one line of printable
// text, and the longest fields cut until it takes at most maxBytes as JSON.
func (e Event) Clean(maxBytes int) Event {
	if _, err := e.Date.MarshalJSON(); err != nil {
		e.Date = time.Time{}
	}
	e.Thread = clip.Line(printable(e.Thread), 128)
	fields := []*string{&e.From, &e.To, &e.Subject, &e.Snippet}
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
	return e
}

// printable blanks what could command a terminal or reorder the text around it.
// Bytes that are not UTF-8 become U+FFFD.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) {
			return ' '
		}
		return r
	}, text)
}

// Filter decides which events are announced.
type Filter struct{ program *expr.Program }

// CompileFilter checks a [Definition.Filter].
func CompileFilter(source string) (Filter, error) {
	if strings.TrimSpace(source) == "" {
		return Filter{}, nil
	}
	program, err := expr.CompileBool(source, "event")
	if err != nil {
		return Filter{}, err
	}
	// CEL does not know an event's fields, or that each is text.
	for _, use := range fieldUse.FindAllStringSubmatch(source, -1) {
		if use[1] != "" && !slices.Contains(eventFields, use[1]) {
			return Filter{}, fmt.Errorf("an event has no field %.40q: %s", use[1], yamlfile.Suggest(use[1], eventFields))
		}
	}
	_, err = program.Bool(context.Background(), expr.Vars{"event": Event{}})
	if err != nil && (strings.Contains(err.Error(), "no such overload") || strings.Contains(err.Error(), "not true or false")) {
		return Filter{}, fmt.Errorf("%w; every field of an event is text", err)
	}
	return Filter{program}, nil
}

var (
	eventFields = []string{"id", "thread", "from", "to", "subject", "date", "snippet"}
	// fieldUse also matches quoted text, so as to pass over it.
	fieldUse = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\bevent\.(\w+)`)
)

// Match reports whether an event passes. One on which the condition fails
// passes, with the error, so that a faulty filter hides nothing.
func (f Filter) Match(ctx context.Context, event Event) (bool, error) {
	if f.program == nil {
		return true, nil
	}
	match, err := f.program.Bool(ctx, expr.Vars{"event": event})
	return match || err != nil, err
}
