package window

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/model"
)

// SummaryInstructions are the system prompt of a summary call.
//
//go:embed summary.md
var SummaryInstructions string

// SummaryPrompt asks for the summary so far to be extended by the next part of
// the rendered conversation.
func SummaryPrompt(summary, part string) string {
	prompt := binding.Quote("history", harness.Entry{Origin: "the next part of the conversation", Text: part})
	if summary != "" {
		prompt = binding.Quote("summary", harness.Entry{Origin: "the summary so far", Text: summary}) + prompt
	}
	return prompt + "Write the new summary."
}

// Render writes messages out whole, as plain text. Summary calls read this
// rather than the messages, so no call in them can lose its result.
func Render(messages []model.Message) string {
	var b strings.Builder
	for _, m := range messages {
		fmt.Fprintf(&b, "[%s]\n", strings.TrimSpace(string(m.Role)+" "+m.CallID))
		for _, part := range m.Parts {
			if part.Type == model.TextPart {
				fmt.Fprintln(&b, part.Text)
			} else {
				fmt.Fprintf(&b, "(%s %q, kept as %s)\n", part.Type, part.Name, part.Artifact)
			}
		}
		for _, call := range m.Calls {
			fmt.Fprintf(&b, "call %s: %s %s\n", call.ID, call.Name, call.Arguments)
		}
	}
	return b.String()
}
