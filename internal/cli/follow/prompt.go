package follow

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
)

var resolutions = []harness.Resolution{harness.Happened, harness.Retry, harness.Skip}

// DescribeRequest returns everything that a person needs to answer a request. A line down
// the left side marks the model's text, so that the model cannot imitate Belay's own.
func DescribeRequest(s *terminal.Screen, request harness.Request) []string {
	heading, body := "The agent asks:", terminal.Lines(terminal.Clean(request.Question.Text))
	for i, choice := range request.Question.Choices {
		body = append(body, fmt.Sprintf("  %d. %s", i+1, terminal.OneLine(choice)))
	}
	switch request.Kind {
	case harness.ApprovalRequest:
		heading, body = "Approval needed: "+subject(request), callDetail(s, request)
	case harness.EffectRequest:
		heading, body = "Did this happen? "+subject(request), callDetail(s, request)
	}
	rows := append([]string{s.Paint(terminal.Yellow, "? ") + s.Paint(terminal.Bold, heading)}, terminal.Indent(s.Paint(terminal.Yellow, "│ "), body)...)
	if request.Reason != "" {
		rows = append(rows, s.Paint(terminal.Dim, "  "+terminal.EscapeLine(request.Reason)))
	}
	return rows
}

func subject(request harness.Request) string {
	return strings.TrimSpace(terminal.EscapeLine(request.Tool + " " + request.Summary))
}

func callDetail(s *terminal.Screen, request harness.Request) []string {
	detail := request.Detail
	if indented := new(bytes.Buffer); detail == "" && json.Indent(indented, request.Arguments, "", "  ") == nil {
		detail = indented.String()
	}
	rows := terminal.Lines(terminal.EscapeInvisible(detail))
	if !strings.HasPrefix(detail, "--- ") {
		return rows
	}
	for i, row := range rows {
		switch {
		case i < 2, strings.HasPrefix(row, "@@"):
			rows[i] = s.Paint(terminal.Dim, row)
		case strings.HasPrefix(row, "+"):
			rows[i] = s.Paint(terminal.Green, row)
		case strings.HasPrefix(row, "-"):
			rows[i] = s.Paint(terminal.Red, row)
		}
	}
	return rows
}

// AnswerCommands returns the commands that answer a request, ready to paste.
func AnswerCommands(a *app.App, runID string, request harness.Request) []string {
	var commands []string
	switch request.Kind {
	case harness.ApprovalRequest:
		commands = []string{a.ShellCommand("approve", runID, request.ID), a.ShellCommand("deny", runID, request.ID)}
	case harness.EffectRequest:
		for _, as := range resolutions {
			commands = append(commands, a.ShellCommand("resolve", runID, request.ID, "--as", string(as)))
		}
	default:
		commands = []string{a.ShellCommand("reply", runID, "--request", request.ID, "your answer")}
	}
	return terminal.Indent("  ", commands)
}

// choices returns the lines that say what can be typed at a request.
func choices(s *terminal.Screen, request harness.Request) []string {
	switch request.Kind {
	case harness.ApprovalRequest:
		rows := []string{s.Paint(terminal.Bold, "Allow? ") + "[y]es, [n]o, or no and a reason"}
		if request.Scope != "" {
			rows = append(rows, "       [a]lways: allow "+terminal.EscapeLine(request.Scope)+" for the session")
		}
		return rows
	case harness.EffectRequest:
		return []string{s.Paint(terminal.Bold, "What now? ") + "it [h]appened, [r]etry it, or [s]kip it"}
	}
	return []string{s.Paint(terminal.Bold, "Type your answer.")}
}

// delivery sends something that the user typed to a run.
type delivery func(context.Context, *belay.Run) error

var denial = regexp.MustCompile(`(?is)^(?:n|no)(?:$|[\s,:.!]+(.*))`)

// parseAnswer returns the answer that a typed line gives to a request, or nil if it gives
// none. Only a whole word approves, so a sentence that the user was typing when the prompt
// appeared cannot approve by accident.
func parseAnswer(request harness.Request, line string) delivery {
	word := strings.ToLower(strings.TrimSpace(line))
	approve := func(options ...belay.ApproveOption) delivery {
		return func(ctx context.Context, run *belay.Run) error {
			return run.Approve(ctx, request.ID, append(options, belay.WithHash(request.Hash))...)
		}
	}
	switch request.Kind {
	case harness.ApprovalRequest:
		if word == "y" || word == "yes" {
			return approve()
		}
		if (word == "a" || word == "always") && request.Scope != "" {
			return approve(belay.ForSession())
		}
		if match := denial.FindStringSubmatch(line); match != nil {
			return func(ctx context.Context, run *belay.Run) error { return run.Deny(ctx, request.ID, match[1]) }
		}
	case harness.EffectRequest:
		for _, as := range resolutions {
			if word == string(as) || word == string(as[:1]) {
				return func(ctx context.Context, run *belay.Run) error { return run.Resolve(ctx, request.ID, as) }
			}
		}
	default:
		if _, err := request.Question.Match(line); err != nil {
			if n, _ := strconv.Atoi(word); 1 <= n && n <= len(request.Question.Choices) {
				line = request.Question.Choices[n-1]
			}
		}
		return func(ctx context.Context, run *belay.Run) error { return run.Reply(ctx, request.ID, line) }
	}
	return nil
}
