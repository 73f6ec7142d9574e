package trace

import (
	"bytes"
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

const slowestShown = 5

//go:embed page.html
var pageSource string

// WritePage writes a trace as one web page. The page has no script, and its content
// security policy forbids every request.
func WritePage(w io.Writer, root *Step) error {
	page, err := template.New("trace").Parse(pageSource)
	if err != nil {
		return err
	}
	return page.Execute(w, newPage(root))
}

type page struct {
	Root     Row
	Rows     []Row
	Slowest  []Row
	Problems int
	// Axis labels the quarters of the timeline.
	Axis []string
	// Context holds a bar for each model call, whose height shows the call's input
	// tokens.
	Context     []column
	PeakContext string
}

// Row is a step as a page shows it.
type Row struct {
	*Step
	Mark, Title, Facts, Duration string
	Depth                        int
	Problem                      bool
	// Left and Width place the step on the timeline, in percent.
	Left, Width string
	Fields      []field
}

type field struct{ Name, Value string }

type column struct {
	Seq    int64
	Height string
	Label  string
}

// Rows returns the steps below a step, in order, each placed on that step's timeline.
func Rows(root *Step) (rows []Row) {
	for s, depth := range root.all() {
		if s != root {
			rows = append(rows, newRow(s, root, depth-1))
		}
	}
	return rows
}

func newPage(root *Step) page {
	p := page{Root: newRow(root, root, 0), Rows: Rows(root)}
	peak := 0
	for _, r := range p.Rows {
		s := r.Step
		if r.Problem {
			p.Problems++
		}
		if len(s.Steps) == 0 && s.DurationMS > 0 {
			p.Slowest = append(p.Slowest, r)
		}
		if s.Model != nil {
			peak = max(peak, s.Model.Usage.InputTokens)
		}
	}
	slices.SortStableFunc(p.Slowest, func(a, b Row) int { return cmp.Compare(b.DurationMS, a.DurationMS) })
	p.Slowest = p.Slowest[:min(len(p.Slowest), slowestShown)]

	p.PeakContext = humanize.Comma(int64(peak))
	for _, r := range p.Rows {
		if r.Model != nil && r.Model.Usage.InputTokens > 0 {
			tokens := r.Model.Usage.InputTokens
			p.Context = append(p.Context, column{r.Seq, percent(tokens, peak), english.Plural(tokens, "token", "")})
		}
	}
	for quarter := range time.Duration(4) {
		p.Axis = append(p.Axis, cmp.Or(span(root.duration()*quarter/4), "0"))
	}
	return p
}

func newRow(s, root *Step, depth int) Row {
	return Row{
		Step: s, Mark: s.mark(), Title: s.title(), Facts: strings.Join(s.facts(), " · "), Duration: span(s.duration()),
		Depth:   depth,
		Problem: s.State == Failed || s.State == Unfinished || s.Kind == WarningStep || s.Model != nil && len(s.Model.Retries) > 0,
		Left:    percent(s.Start.Sub(root.Start), root.duration()), Width: percent(s.duration(), root.duration()),
		Fields: s.fields(),
	}
}

// fields returns the details that the page shows when a step's row is opened.
func (s *Step) fields() []field {
	fields := []field{{"ID", s.ID}, {"started", s.Start.UTC().Format("2006-01-02 15:04:05.000 UTC")}}
	text := "text"
	switch {
	case s.Run != nil:
		text = "answer"
		fields = append(fields, field{"workspace", s.Run.Workspace}, field{"fork of", s.Run.ForkOf}, field{"task", s.Run.Task})
	case s.Model != nil:
		fields = append(fields, field{"model", s.Name}, field{"usage", strings.Join(s.facts(), " · ")}, field{"stop", s.Outcome},
			field{"retries", strings.Join(s.Model.Retries, "\n")})
	case s.Tool != nil:
		text = "output, " + english.Plural(s.Tool.OutputBytes, "byte", "")
		var arguments bytes.Buffer
		_ = json.Indent(&arguments, s.Tool.Arguments, "", "  ") // The buffer stays empty if the call has no arguments.
		fields = append(fields, field{"permission", strings.TrimSuffix(s.Tool.Permission+": "+s.Reason, ": ")}, field{"arguments", arguments.String()})
	default:
		fields = append(fields, field{"about", s.Summary}, field{"reason", s.Reason})
	}
	fields = append(fields, field{"error", s.Error}, field{text, s.Text})
	return slices.DeleteFunc(fields, func(f field) bool { return f.Value == "" })
}

func percent[T int | time.Duration](part, whole T) string {
	return fmt.Sprintf("%.2f", 100*min(max(float64(part)/float64(max(whole, 1)), 0), 1))
}
