package activities

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/plainjson"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	eventPreviewBytes = 1024
	maxKindBytes      = 64
	// pagingTool reads long output a page at a time. A page of up to pageBytes is
	// never shortened, even in a small window, because the model could not get the
	// rest.
	pagingTool = "read_output"
	pageBytes  = 8 << 10
)

type toolFunc = func(context.Context, json.RawMessage) (harness.Output, error)

func asFailure(err error) *harness.Failure {
	if failure, ok := errors.AsType[*harness.Failure](err); ok {
		return failure
	}
	return &harness.Failure{Kind: harness.FailTool, Message: err.Error()}
}

// filter prepares a tool's output to be stored. It validates any question, passes
// the text through the middleware, and applies the limits on images.
func (d *dispatcher) filter(ctx context.Context, out harness.Output) harness.Output {
	if out.Question != nil {
		if err := out.Question.Validate(); err != nil {
			return harness.Output{Failure: &harness.Failure{Kind: harness.FailInvalidArguments, Message: err.Error()}}
		}
	}
	var err error
	out.Text, err = d.bound.Filter(ctx, d.call.Name, out.Text)
	if err == nil && out.Failure != nil {
		out.Failure = new(*out.Failure)
		out.Failure.Message, err = d.bound.Filter(ctx, d.call.Name, out.Failure.Message)
	}
	if err != nil {
		return harness.Output{Failure: &harness.Failure{Kind: harness.FailTool, Message: "it ran, but its output was withheld: " + err.Error(), Fatal: true}}
	}
	return d.limitImages(out)
}

// observation returns the text of a result as the model reads it: the failure as
// JSON, if there is one, and then the output.
func observation(failure *harness.Failure, text string) string {
	if failure == nil {
		return text
	}
	encoded, _ := plainjson.Marshal(failure) // A struct of strings cannot fail.
	return strings.TrimSuffix(string(encoded)+"\n"+text, "\n")
}

// fingerprint is a short hash of a call and its result. A driver compares
// fingerprints to notice that a model is repeating itself.
func fingerprint(call store.Call, out harness.Output) string {
	hash := sha256.New()
	_, _ = fmt.Fprintf(hash, "%q %s %s", call.Name, canonical(call.Arguments), observation(out.Failure, out.Text))
	if out.Media != nil {
		for _, image := range out.Media.Images {
			hash.Write(image)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:6])
}

// closeCall records a call's result in the call's row and in the event log and, if a
// model made the call, in the conversation. Long text and images are stored as
// artifacts. It returns the message that the model sees.
func closeCall(ctx context.Context, tx *store.RunTx, call *store.Call, out harness.Output, result wire.ToolResult) (model.Message, error) {
	if f := out.Failure; f != nil {
		out.Failure = &harness.Failure{
			Kind: clip.Line(cmp.Or(f.Kind, harness.FailTool), maxKindBytes), Fatal: f.Fatal,
			Message: clip.Middle(f.Message, maxMessageBytes), Recovery: clip.Middle(f.Recovery, maxMessageBytes),
		}
		result.Failure = out.Failure.Kind
	}
	event := harness.ToolResult{
		CallID: call.ID, Name: call.Name, OK: out.Failure == nil, Error: out.Failure, ExitCode: out.ExitCode,
		Preview: clip.Head(out.Text, eventPreviewBytes), Bytes: len(out.Text),
	}
	if !call.Started {
		event.Summary = subject(call.Arguments)
	}
	if call.Position == 0 && !call.Started {
		event.Arguments = call.Arguments
	}
	out.Text = clip.Middle(out.Text, harness.MaxArtifactBytes)

	shown := out.Text
	if call.Position > 0 && len(shown) > call.OutputLimit && (call.Name != pagingTool || len(shown) > pageBytes) {
		artifact, err := tx.PutArtifact(ctx, tx.Run.Identity, []byte(out.Text))
		if err != nil {
			return model.Message{}, err
		}
		head, tail := clip.Head(shown, call.OutputLimit/2), clip.Tail(shown, call.OutputLimit/2)
		event.Output = artifact.ID
		notice := fmt.Sprintf("%d bytes left out", len(shown)-len(head)-len(tail))
		if call.Pageable {
			notice += fmt.Sprintf(". To read them, call %s with id %q and offset %d", pagingTool, artifact.ID, len(head))
		}
		shown = head + "\n[… " + notice + " …]\n" + tail
	}
	message := model.NewMessage(model.Tool, observation(out.Failure, shown))
	message.CallID, message.Failed = call.ID, out.Failure != nil
	images, err := storeImages(ctx, tx, out.Media)
	if err != nil {
		return message, err
	}
	message.Parts = append(message.Parts, images...)

	if err := tx.Emit(ctx, harness.ToolFinished, event); err != nil {
		return message, err
	}
	call.Result = &result
	if call.Position == 0 {
		call.Output = &out
	} else if err := tx.Fill(ctx, call.Position, store.Entry{Message: message}); err != nil {
		return message, err
	}
	return message, tx.PutCall(ctx, *call)
}

// say appends a message to the conversation. It first closes any open calls, because
// providers refuse a message between a call and its result.
func say(ctx context.Context, tx *store.RunTx, message model.Message) (position int, err error) {
	if err := closeRound(ctx, tx); err != nil {
		return 0, err
	}
	return tx.Append(ctx, store.Entry{Message: message})
}

// closeRound abandons every call of the model's that has no result yet.
func closeRound(ctx context.Context, tx *store.RunTx) error {
	open, err := tx.OpenCalls(ctx, tx.Run.Key)
	if err != nil {
		return err
	}
	return abandon(ctx, tx, slices.DeleteFunc(open, func(call store.Call) bool { return call.Position == 0 }))
}

// abandon closes calls that will never finish. The result of each says whether it
// was denied, never started, or may have been applied.
func abandon(ctx context.Context, tx *store.RunTx, calls []store.Call) error {
	slices.SortFunc(calls, func(a, b store.Call) int { return cmp.Or(a.Position-b.Position, cmp.Compare(a.ID, b.ID)) })
	for _, call := range calls {
		effect, err := store.OrZero(tx.Effect(ctx, effectKey(*tx.Run, call.ID)))
		if err != nil {
			return err
		}
		request, _, err := latestApproval(ctx, tx.Reader, *tx.Run, call.ID)
		if err != nil {
			return err
		}
		failure := &harness.Failure{Kind: harness.FailNotStarted, Message: "The call never started."}
		switch decision := request.Decision; {
		case effect.State != "" && effect.State != store.Prepared, call.Handed != nil && call.Handed.Task != nil:
			failure = possiblyApplied()
		case decision != nil && !decision.Approved:
			failure = &deny(cmp.Or(decision.Reason, "the user said no"), false).Failure
		case call.Started:
			failure.Message = "The call was interrupted before it changed anything."
		}
		if _, err := closeCall(ctx, tx, &call, harness.Output{Failure: failure}, wire.ToolResult{}); err != nil {
			return err
		}
	}
	return nil
}
