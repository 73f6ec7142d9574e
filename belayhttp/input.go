package belayhttp

import (
	"context"
	"encoding/json"
	"net/http"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/offer"
)

// input returns a route that sends its body to a run as an input, and waits until the
// run has accepted or rejected the input.
func input[Body any](send func(context.Context, *belay.Run, Body) error) func(*call) error {
	return bounded(onRun(func(c *call, run *belay.Run) error {
		var body Body
		if err := c.decode(&body); err != nil {
			return err
		}
		if err := send(c.ctx, run, body); err != nil {
			return err
		}
		c.w.WriteHeader(http.StatusNoContent)
		return nil
	}))
}

type approveBody struct {
	ID         string          `json:"id"`
	RequestID  string          `json:"request_id"`
	Hash       string          `json:"hash"`
	Reason     string          `json:"reason"`
	ForSession bool            `json:"for_session"`
	Arguments  json.RawMessage `json:"arguments"`
}

func approve(ctx context.Context, run *belay.Run, body approveBody) error {
	options := []belay.ApproveOption{belay.WithID(body.ID), belay.WithHash(body.Hash), belay.WithReason(body.Reason)}
	if body.ForSession {
		options = append(options, belay.ForSession())
	}
	if body.Arguments != nil && string(body.Arguments) != "null" {
		options = append(options, belay.WithArguments(body.Arguments))
	}
	return run.Approve(ctx, body.RequestID, options...)
}

type denyBody struct {
	ID        string `json:"id"`
	RequestID string `json:"request_id"`
	Hash      string `json:"hash"`
	Reason    string `json:"reason"`
	Final     bool   `json:"final"`
}

func deny(ctx context.Context, run *belay.Run, body denyBody) error {
	options := []belay.DenyOption{belay.WithID(body.ID), belay.WithHash(body.Hash)}
	if body.Final {
		options = append(options, belay.Final())
	}
	return run.Deny(ctx, body.RequestID, body.Reason, options...)
}

type messageBody struct {
	ID          string             `json:"id"`
	Text        string             `json:"text"`
	Attachments []offer.Attachment `json:"attachments"`
}

func steer(ctx context.Context, run *belay.Run, body messageBody) error {
	return run.Steer(ctx, body.Text, belay.WithID(body.ID), belay.WithAttachments(offer.Parts(body.Attachments)...))
}

func followUp(ctx context.Context, run *belay.Run, body messageBody) error {
	return run.FollowUp(ctx, body.Text, belay.WithID(body.ID), belay.WithAttachments(offer.Parts(body.Attachments)...))
}

type replyBody struct {
	ID        string `json:"id"`
	RequestID string `json:"request_id"`
	Text      string `json:"text"`
}

func reply(ctx context.Context, run *belay.Run, body replyBody) error {
	return run.Reply(ctx, body.RequestID, body.Text, belay.WithID(body.ID))
}

type resolveBody struct {
	ID       string             `json:"id"`
	EffectID string             `json:"effect_id"`
	As       harness.Resolution `json:"as"`
	Reason   string             `json:"reason"`
}

func resolve(ctx context.Context, run *belay.Run, body resolveBody) error {
	return run.Resolve(ctx, body.EffectID, body.As, belay.WithID(body.ID), belay.WithReason(body.Reason))
}

func resume(c *call, run *belay.Run) error {
	if err := run.Resume(c.ctx); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func cancel(c *call, run *belay.Run) error {
	if err := run.Cancel(c.ctx); err != nil {
		return err
	}
	c.w.WriteHeader(http.StatusAccepted)
	return nil
}
