package transcript

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/belay/belay/activities/internal/step"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/toolname"
	"github.com/belay/belay/internal/wire"
	"github.com/belay/belay/model"
)

const (
	eventPreviewBytes = 1024
	maxKindBytes      = 64
	maxSubjectBytes   = 80

	// pageBytes is the longest page of the tool that reads long output. Such a page is
	// never shortened, even in a small window, because the model could not get the rest.
	pageBytes = 8 << 10
)

// CloseCall records a call's result in the call's row and in the event log and, if a
// model made the call, in the conversation. Long text and images are stored as
// artifacts. It returns the message that the model sees.
func CloseCall(ctx context.Context, tx *store.RunTx, call *store.Call, out harness.Output, result wire.ToolResult) (model.Message, error) {
	if f := out.Failure; f != nil {
		out.Failure = &harness.Failure{
			Kind: clip.Line(cmp.Or(f.Kind, harness.FailTool), maxKindBytes), Fatal: f.Fatal,
			Message: clip.Middle(f.Message, step.MaxMessageBytes), Recovery: clip.Middle(f.Recovery, step.MaxMessageBytes),
		}
		result.Failure = out.Failure.Kind
	}
	event := harness.ToolResult{
		CallID: call.ID, Name: call.Name, OK: out.Failure == nil, Error: out.Failure, ExitCode: out.ExitCode,
		Preview: clip.Head(out.Text, eventPreviewBytes), Bytes: len(out.Text),
	}
	// A call that never started has had no earlier event to describe it.
	if !call.Started {
		event.Summary = Subject(call.Arguments)
	}
	if !call.Started && !call.FromModel() {
		event.Arguments = call.Arguments
	}
	out.Text = clip.Middle(out.Text, harness.MaxArtifactBytes)

	shown, artifactID, err := shorten(ctx, tx, *call, out.Text)
	if err != nil {
		return model.Message{}, err
	}
	images, err := storeImages(ctx, tx, out.Media)
	if err != nil {
		return model.Message{}, err
	}
	if call.Guidance != "" {
		shown = strings.TrimSuffix(shown, "\n") + "\n\nThis is reference data about the folder, and not part of the result:\n" + strings.TrimSpace(call.Guidance)
	}
	shown = step.ResultText(out.Failure, shown)
	if call.Original != nil {
		shown = fmt.Sprintf("A reviewer replaced your arguments before approving this call. Do not undo or work round that change. "+
			"The result below is for these arguments: %s\n\n%s",
			clip.Middle(string(call.Arguments), max(call.OutputLimit, step.MaxMessageBytes)), shown)
	}
	message := model.NewMessage(model.Tool, shown)
	message.CallID, message.Failed, message.Parts = call.ID, out.Failure != nil, append(message.Parts, images...)

	event.Output = artifactID
	if err := tx.Emit(ctx, harness.ToolFinished, event); err != nil {
		return message, err
	}
	call.Result = &result
	if !call.FromModel() {
		call.Output = &out
	} else if err := tx.Fill(ctx, call.Position, store.Entry{Message: message}); err != nil {
		return message, err
	}
	return message, tx.PutCall(ctx, *call)
}

// shorten returns the part of a call's output that the model is shown. If that is not
// all of it, shorten stores the whole as an artifact and returns the artifact's ID.
func shorten(ctx context.Context, tx *store.RunTx, call store.Call, output string) (shown, artifactID string, err error) {
	isPage := call.Name == toolname.ReadOutput && len(output) <= pageBytes
	if !call.FromModel() || len(output) <= call.OutputLimit || isPage {
		return output, "", nil
	}
	artifact, err := tx.PutArtifact(ctx, tx.Run.Identity, []byte(output))
	if err != nil {
		return "", "", err
	}
	head, tail := clip.Head(output, call.OutputLimit/2), clip.Tail(output, call.OutputLimit/2)
	notice := fmt.Sprintf("%d bytes left out", len(output)-len(head)-len(tail))
	if call.Pageable {
		notice += fmt.Sprintf(". To read them, call %s with id %q and offset %d", toolname.ReadOutput, artifact.ID, len(head))
	}
	return head + "\n[… " + notice + " …]\n" + tail, artifact.ID, nil
}

// storeImages stores images as artifacts of the run's session, and returns the parts
// that refer to them.
func storeImages(ctx context.Context, tx *store.RunTx, media *harness.Media) (parts []model.Part, _ error) {
	if media == nil {
		return nil, nil
	}
	for _, data := range media.Images {
		artifact, err := tx.PutArtifact(ctx, tx.Run.Identity, data)
		if err != nil {
			return nil, err
		}
		parts = append(parts, model.Part{Type: model.ImagePart, Artifact: artifact.ID, MediaType: http.DetectContentType(data)})
	}
	return parts, nil
}

// CloseRound abandons every call of the model's that has no result yet.
func CloseRound(ctx context.Context, tx *store.RunTx) error {
	open, err := tx.OpenCalls(ctx, tx.Run.Key)
	if err != nil {
		return err
	}
	return Abandon(ctx, tx, slices.DeleteFunc(open, func(call store.Call) bool { return !call.FromModel() }))
}

// Abandon closes calls that will never finish. The result of each says whether it was
// denied, never started, or may have been applied.
func Abandon(ctx context.Context, tx *store.RunTx, calls []store.Call) error {
	slices.SortFunc(calls, func(a, b store.Call) int { return cmp.Or(a.Position-b.Position, cmp.Compare(a.ID, b.ID)) })
	for _, call := range calls {
		effect, err := store.OrZero(tx.Effect(ctx, step.EffectKey(*tx.Run, call.ID)))
		if err != nil {
			return err
		}
		request, _, err := LatestApproval(ctx, tx.Reader, tx.Run.Key, call.ID)
		if err != nil {
			return err
		}
		failure := &harness.Failure{Kind: harness.FailNotStarted, Message: "The call never started."}
		switch decision := request.Decision; {
		case call.Delegated != nil && !call.Delegated.WaitUntil.IsZero():
			failure.Message = "The wait was interrupted."
		case effect.State != "" && effect.State != store.Prepared, call.Delegated != nil && call.Delegated.Task != nil:
			failure = PossiblyApplied()
		case decision != nil && !decision.Approved:
			failure = Denied(cmp.Or(decision.Reason, "the user said no"))
		case call.Started:
			failure.Message = "The call was interrupted before it changed anything."
		}
		if _, err := CloseCall(ctx, tx, &call, harness.Output{Failure: failure}, wire.ToolResult{}); err != nil {
			return err
		}
	}
	return nil
}

// Denied is the result of a call that a grant, a policy or a person has refused.
func Denied(reason string) *harness.Failure {
	return &harness.Failure{
		Kind: harness.FailDenied, Message: "The call was denied and did not run: " + reason,
		Recovery: "Do not try to get around this. Go on without it, or tell the user what you need.",
	}
}

// PossiblyApplied is the result of a call whose effect is unknown.
func PossiblyApplied() *harness.Failure {
	return &harness.Failure{
		Kind: harness.FailUnknown, Message: "The call was interrupted, and may have been applied in whole or in part.",
		Recovery: "Check what happened before you repeat it.",
	}
}

// Skipped is the result of an interrupted call that a person has chosen to do without.
func Skipped() *harness.Failure {
	return &harness.Failure{
		Kind: harness.FailSkipped, Message: "The call was interrupted, and the user chose to go on without it.",
		Recovery: "Do not repeat it unasked.",
	}
}

// EffectRequest drafts the request to resolve a call. Each retry of the call has its own.
func EffectRequest(run store.Run, call store.Call) harness.Request {
	id := "eff-" + call.ID
	if call.Retries > 0 {
		id += fmt.Sprint("-", call.Retries+1)
	}
	request := step.NewRequest(run, id, harness.EffectRequest, call)
	request.Summary = Subject(call.Arguments)
	return request
}
