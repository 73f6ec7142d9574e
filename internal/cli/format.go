package cli

import (
	"bytes"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/dustin/go-humanize/english"

	"github.com/belay/belay/internal/text/plainjson"
)

// printJSON writes a value to standard output, indented.
func (a *app) printJSON(value any) error { return a.writeJSON(value, "  ") }

// printJSONLine writes a value to standard output as one line.
func (a *app) printJSONLine(value any) error { return a.writeJSON(value, "") }

// writeJSON escapes what JSON allows and a terminal would act on.
func (a *app) writeJSON(value any, indent string) error {
	encoded, err := plainjson.MarshalIndent(value, indent)
	if err != nil {
		return err
	}
	var safe bytes.Buffer
	for _, r := range string(encoded) + "\n" {
		if !isControl(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err = safe.WriteTo(a.stdout)
	return err
}

// printTable writes rows to standard output in columns. Cells may hold any text.
func (a *app) printTable(rows [][]string) error {
	var table bytes.Buffer
	columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = oneLine(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	if err := columns.Flush(); err != nil {
		return err
	}
	_, err := table.WriteTo(a.stdout)
	return err
}

// duration rounds a time to what a person cares to read.
func duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

// ago says roughly how long before now a moment was.
func ago(moment, now time.Time) string {
	switch since := now.Sub(moment); {
	case since < time.Minute:
		return "just now"
	case since < time.Hour:
		return english.Plural(int(since/time.Minute), "minute", "") + " ago"
	case since < 48*time.Hour:
		return english.Plural(int(since/time.Hour), "hour", "") + " ago"
	default:
		return english.Plural(int(since/(24*time.Hour)), "day", "") + " ago"
	}
}
