package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/cli/app"
	"github.com/belay/belay/internal/cli/terminal"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/invisible"
)

// Resolutions lists the answers to a request about an unknown effect.
var Resolutions = []harness.Resolution{harness.Happened, harness.Retry, harness.Skip}

// Request returns everything that a person needs to answer a request. A line down
// the left side marks the model's text, so that the model cannot imitate Belay's own.
func Request(s *terminal.Screen, request harness.Request) []string {
	heading, body := "The agent asks:", terminal.Lines(terminal.Clean(request.Question.Text))
	for i, choice := range request.Question.Choices {
		body = append(body, fmt.Sprintf("  %d. %s", i+1, terminal.OneLine(choice)))
	}
	switch request.Kind {
	case harness.ApprovalRequest:
		heading, body = "Approval needed: "+Subject(request), callDetail(s, request)
	case harness.EffectRequest:
		heading, body = "Did this happen? "+Subject(request), callDetail(s, request)
	}
	// Every row of a long line gets the mark, or its second row could pass for Belay's own text.
	var rows []string
	mark := "? "
	add := func(line string) {
		for _, row := range s.Fit(line, 2) {
			rows = append(rows, s.Paint(terminal.Yellow, mark)+row)
			mark = "│ "
		}
	}
	add(s.Paint(terminal.Bold, heading))
	for _, line := range body {
		add(line)
	}
	if request.Reason != "" {
		rows = append(rows, s.Paint(terminal.Dim, "  "+terminal.EscapeLine(request.Reason)))
	}
	if who := runview.Approvers(request); who != "" {
		rows = append(rows, s.Paint(terminal.Yellow, "  "+who))
	}
	return rows
}

// Subject names the call that a request is about, on one line.
func Subject(request harness.Request) string {
	return strings.TrimSpace(terminal.EscapeLine(request.Tool + " " + request.Summary))
}

func callDetail(s *terminal.Screen, request harness.Request) []string {
	detail := runview.RequestDetail(request)
	if runview.IsDiff(detail) {
		return Diff(s, detail)
	}
	return terminal.Lines(invisible.Escape(detail))
}

// AnswerCommands returns the commands that answer a request, ready to paste.
func AnswerCommands(a *app.App, runID string, request harness.Request) []string {
	// A command that lets the call run may have to come from another user.
	approver := &app.App{Program: a.Program, Tenant: a.Tenant, User: a.User}
	if at := slices.IndexFunc(request.Approvers, request.MayApprove); !request.MayApprove(a.User) && at >= 0 {
		approver.User = request.Approvers[at]
	} else if !request.MayApprove(a.User) {
		approver.User = "REVIEWER"
	}
	var commands []string
	switch request.Kind {
	case harness.ApprovalRequest:
		commands = []string{approver.ShellCommand("approve", runID, request.ID), a.ShellCommand("deny", runID, request.ID)}
	case harness.EffectRequest:
		for _, as := range Resolutions {
			by := a
			if as == harness.Retry {
				by = approver
			}
			commands = append(commands, by.ShellCommand("resolve", runID, request.ID, "--as", string(as)))
		}
	default:
		commands = []string{a.ShellCommand("reply", runID, "--request", request.ID, "your answer")}
	}
	return terminal.Indent("  ", commands)
}
