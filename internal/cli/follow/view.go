package follow

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/terminal"
)

const (
	// outputLines is how much of a command's output a terminal shows and keeps.
	outputLines = 12
	// tailBytes is how much of the end of a stream is kept for display.
	tailBytes = 16 << 10
)

// view shows the events of one run to a person.
//
// On a terminal, a call in progress is drawn in the screen's live area, and is printed
// permanently only when it ends. The text of a failed attempt can therefore be erased.
type view struct {
	screen *terminal.Screen
	run    *belay.Run
	// quietStart leaves out the run's heading.
	quietStart bool

	active []*activity
	// held is the last reply of the root run, which is not printed yet. If nothing follows it,
	// it is the answer, and goes to standard output instead.
	held string
	// failure is the most recent failure of a model call.
	failure failure
	// paused holds the reason of each run that is paused, by its ID.
	paused map[string]string
	// resumeCommand is the command that has the run try again at once.
	resumeCommand string
}

// failure identifies a model call, and the last of its errors that was shown.
type failure struct{ call, told string }

// activity is a model call or a tool call that is under way.
type activity struct {
	event harness.Event
	id    string
	// heading is empty for a model call.
	heading string
	doing   string

	stripper terminal.Stripper
	// text is the end of the output. dropped counts the earlier lines that were discarded.
	text    string
	dropped int
}

type renderer func(*view, harness.Event) error

// decoded turns a function that takes an event's decoded data into a renderer.
func decoded[T any](render func(v *view, event harness.Event, data T)) renderer {
	return func(v *view, event harness.Event) error {
		var data T
		if err := event.Decode(&data); err != nil {
			return fmt.Errorf("read event %d of run %s: %w", event.Seq, event.RunID, err)
		}
		render(v, event, data)
		return nil
	}
}

func (v *view) show(event harness.Event) error {
	if render := renderers[event.Type]; render != nil {
		return render(v, event)
	}
	return nil
}

// print prints lines about an event, with the run's name in front if it is a child run.
// The caller must clean the lines.
func (v *view) print(event harness.Event, lines ...string) { v.screen.Print(v.mark(event, lines)...) }

// remark prints one line in a style, and cleans it.
func (v *view) remark(event harness.Event, look terminal.Style, format string, args ...any) {
	v.print(event, v.screen.Paint(look, terminal.OneLine(fmt.Sprintf(format, args...))))
}

func (v *view) mark(event harness.Event, lines []string) []string {
	child, ok := strings.CutPrefix(event.RunID, v.run.ID()+"/")
	if !ok {
		return lines
	}
	return terminal.Indent(v.screen.Paint(terminal.Cyan, "["+terminal.OneLine(child)+"] "), lines)
}

func (v *view) isRoot(event harness.Event) bool { return event.RunID == v.run.ID() }

// release prints the held reply, once it is known not to be the answer.
func (v *view) release() {
	held := v.held
	v.held = ""
	v.screen.Print(terminal.Lines(held)...)
}

// activity returns the activity that an event is about, and adds it if it is new.
func (v *view) activity(event harness.Event, id string) *activity {
	at := slices.IndexFunc(v.active, func(a *activity) bool { return a.id == id && a.event.RunID == event.RunID })
	if at < 0 {
		at, v.active = len(v.active), append(v.active, &activity{event: event, id: id, doing: "Working"})
	}
	return v.active[at]
}

// end removes an activity and returns it.
func (v *view) end(event harness.Event, id string) *activity {
	ended := v.activity(event, id)
	v.active = slices.DeleteFunc(v.active, func(a *activity) bool { return a == ended })
	return ended
}

func (a *activity) add(delta string) {
	a.text += a.stripper.Strip(delta)
	if cut := len(a.text) - tailBytes; cut > 0 {
		a.dropped += strings.Count(a.text[:cut], "\n")
		a.text = strings.ToValidUTF8(a.text[cut:], "")
	}
}

// toolRows returns a tool call's heading and the end of its output.
func (v *view) toolRows(a *activity) []string {
	output := terminal.Lines(a.text)
	if skip := max(0, len(output)-outputLines); skip+a.dropped > 0 {
		output = append([]string{"… " + english.Plural(skip+a.dropped, "line", "") + " before"}, output[skip:]...)
	}
	width, _ := v.screen.Size()
	rows := []string{a.heading}
	for _, line := range output {
		rows = append(rows, "  "+v.screen.Paint(terminal.Dim, ansi.Truncate(line, 4*width, "…")))
	}
	return rows
}

// liveRows returns the rows of the live area, which show the calls in progress.
func (v *view) liveRows() (rows []string) {
	width, _ := v.screen.Size()
	wrap := func(text string) []string {
		text = strings.ToValidUTF8(text[max(0, len(text)-tailBytes):], "")
		return terminal.Lines(ansi.Wrap(strings.ReplaceAll(text, "\t", "    "), width-1, ""))
	}
	rows = wrap(v.held)
	for _, a := range v.active {
		if a.heading != "" {
			rows = append(rows, v.mark(a.event, v.toolRows(a))...)
		} else if text := wrap(a.text); v.isRoot(a.event) {
			rows = append(rows, text...)
		} else {
			rows = append(rows, v.mark(a.event, text[max(0, len(text)-1):])...)
		}
	}
	return rows
}

// doing says in a few words what the run is doing, and for how long.
func (v *view) doing() string {
	if len(v.paused) > 0 && !v.isWorking() {
		return "Paused (" + slices.Min(slices.Collect(maps.Values(v.paused))) + ")"
	}
	if len(v.active) == 0 {
		return "Working"
	}
	latest := v.active[len(v.active)-1]
	return fmt.Sprintf("%s %v", latest.doing, max(0, time.Since(latest.event.Time)).Truncate(time.Second))
}
