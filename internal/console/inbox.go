package console

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/runview"
	"github.com/belay/belay/internal/text/clip"
)

const (
	itemsPerPage = 25
	// An approval's context is the agent's last reply, if that is among the last contextEvents.
	contextEvents   = 20
	maxContextBytes = 1500
)

// requestCard is a request, with the forms that answer it.
type requestCard struct {
	links
	harness.Request
	// Title and Context are set in the inbox, where the run's conversation is not at hand.
	Title, Context string
	// Viewer is the user who is looking.
	Viewer string
}

// Detail returns the whole command, diff or arguments.
func (r requestCard) Detail() string { return runview.RequestDetail(r.Request) }

// IsDiff reports whether the detail is a diff.
func (r requestCard) IsDiff() bool { return runview.IsDiff(r.Detail()) }

// CanAnswer reports whether the viewer may answer a question, or may approve anything else.
func (r requestCard) CanAnswer() bool {
	if r.Kind == harness.QuestionRequest {
		return r.Viewer == r.User
	}
	return r.MayApprove(r.Viewer)
}

type inboxItem struct {
	belay.InboxItem
	Card *requestCard
}

type inboxView struct {
	links
	User  string
	Items []inboxItem
	Total int
	// Previous and Next are the numbers of the pages beside this one, or zero.
	Previous, Next int
}

func inboxPage(c *call) error {
	items, err := c.runs.Inbox(c.ctx)
	if err != nil {
		return err
	}
	view := inboxView{links: c.links(), User: c.who.User, Total: len(items)}
	var onPage []belay.InboxItem
	onPage, view.Previous, view.Next = pageOf(c, items, itemsPerPage)
	for _, item := range onPage {
		shown := inboxItem{InboxItem: item}
		if item.Request != nil {
			shown.Card = &requestCard{links: c.links(), Request: *item.Request, Title: item.Title, Context: c.lastReply(item), Viewer: c.who.User}
		}
		view.Items = append(view.Items, shown)
	}
	title := "Inbox"
	if len(items) > 0 {
		title = "(" + strconv.Itoa(len(items)) + ") Inbox"
	}
	return c.render(http.StatusOK, "inbox", title, view)
}

// lastReply returns what the agent said just before a request, or "" if that cannot be found.
func (c *call) lastReply(item belay.InboxItem) (text string) {
	run, err := c.runs.Run(c.ctx, item.RunID)
	if err != nil {
		return ""
	}
	info, err := run.Info(c.ctx)
	if err != nil {
		return ""
	}
	for event, err := range run.Events(c.ctx, info.LastSeq-contextEvents) {
		var reply harness.ModelReply
		if event.Type == harness.ModelFinished && event.RunID == item.Request.RunID && event.Decode(&reply) == nil {
			text = reply.Text
		}
		if err != nil || event.Seq >= info.LastSeq {
			break
		}
	}
	return clip.Middle(text, maxContextBytes)
}

// text returns a field of the form that a person has typed, with its line ends as they typed them.
func (c *call) text(name string) string {
	return strings.TrimSpace(strings.ReplaceAll(c.r.PostFormValue(name), "\r\n", "\n"))
}

// answer answers a request. The form's hash ties the answer to the request that the user saw.
func answer(c *call, run *belay.Run) error {
	request, reason := c.text("request"), c.text("reason")
	if request == "" {
		return &failure{http.StatusBadRequest, "The form names no request."}
	}
	choice := c.text("choice")
	if (choice == "approve" || choice == "session") && c.text("arguments") != c.text("shown") {
		return &failure{http.StatusBadRequest, `You have edited the arguments, so nothing was approved. Press "Approve with these arguments", or reload the page to drop your edit.`}
	}
	id, hash := belay.WithID(c.text("id")), belay.WithHash(c.text("hash"))
	approve := func(ctx context.Context, options ...belay.ApproveOption) error {
		return run.Approve(ctx, request, append(options, id, hash, belay.WithReason(reason))...)
	}
	var (
		err     error
		message = "Approved."
	)
	switch choice {
	case "approve":
		err = approve(c.ctx)
	case "session":
		err = approve(c.ctx, belay.ForSession())
	case "edit":
		err, message = approve(c.ctx, belay.WithArguments(json.RawMessage(c.text("arguments")))), "Approved with your arguments. The policy judges them again."
	case "deny":
		err, message = run.Deny(c.ctx, request, reason, id, hash), "Denied."
	case "reply":
		err, message = run.Reply(c.ctx, request, c.text("text"), id), "Answered."
	default:
		err, message = run.Resolve(c.ctx, request, harness.Resolution(choice), id, hash, belay.WithReason(reason)), "Resolved."
	}
	if err != nil {
		return err
	}
	return c.done(message, c.Base+"/")
}
