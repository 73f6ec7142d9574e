// Package temporalui writes the text that the Temporal UI shows for Belay's workflows and their steps.
package temporalui

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/text/clip"
)

const (
	// maxSummaryBytes leaves room for the payload's metadata within Temporal's limit of 400.
	maxSummaryBytes = 360
	// A task is quoted up to these lengths.
	summaryTaskBytes = 100
	detailsTaskBytes = 256
)

// Run returns the summary and the details of a run's workflow. The harness and the task may be empty.
func Run(key runid.Key, harness, task string) (summary, details string) {
	summary = "Belay run"
	if key.Depth() > 0 {
		summary = "Child of the Belay run " + Escape(clip.Line(key.Root().RunID(), summaryTaskBytes))
	}
	details = fmt.Sprintf("The Belay run %s of the tenant %s", Code(key.RunID()), Code(key.Tenant()))
	if harness != "" {
		details += ", with the harness " + Code(clip.Line(harness, summaryTaskBytes))
	}
	details += ". Its input is in Belay's store, and " + ShowCommand(key) + " shows it."
	if task = clip.Line(task, detailsTaskBytes); task != "" {
		summary = Truncate(summary + ": " + Escape(clip.Line(task, summaryTaskBytes)))
		details += "\n\nThe task begins: " + Code(task)
	}
	return summary, details
}

// ShowCommand returns the command that shows a run.
func ShowCommand(key runid.Key) string {
	return Code("belay show " + key.RunID() + " --tenant " + key.Tenant())
}

// Truncate shortens a summary that is too long for Temporal. Of the form "tool:
// subject", it keeps only the tool.
func Truncate(summary string) string {
	// Temporal measures the summary as JSON, in which a quote or a backslash takes two
	// bytes, and <, > and & take six.
	size := len(summary) + strings.Count(summary, `"`) + strings.Count(summary, `\`)
	for _, c := range []string{"<", ">", "&"} {
		size += 5 * strings.Count(summary, c)
	}
	if size <= maxSummaryBytes {
		return summary
	}
	name, _, _ := strings.Cut(summary, ": ")
	return clip.Line(name, maxSummaryBytes/6)
}

// Escape makes a line appear literally in the Temporal UI, which renders
// Markdown. A line that has any Markdown syntax, or could become a link, is put in a
// code span.
func Escape(line string) string {
	syntax := strings.ContainsFunc(line, func(c rune) bool {
		return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune(` ./-=,'"+;?%()`, c)
	})
	if syntax || strings.Contains(strings.ToLower(line), "www.") {
		return Code(line)
	}
	return line
}

// Code returns a line as a Markdown code span that nothing in the line can close.
func Code(line string) string {
	line = strings.Map(func(c rune) rune {
		if !unicode.IsPrint(c) { // such as a mark that reverses the text
			return unicode.ReplacementChar
		}
		return c
	}, line)
	fence := "`"
	for strings.Contains(line, fence) {
		fence += "`"
	}
	if len(fence) > 1 {
		line = " " + line + " "
	}
	return fence + line + fence
}
