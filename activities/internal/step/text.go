package step

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/text/plainjson"
	"github.com/belay/belay/internal/wire"
)

// Text stays in the store, and Temporal's history holds a reference to it with a short
// preview. A reference is one of these prefixes, followed by a position in the
// transcript, the ID of a tool call, or the name of a record.
const (
	entryPrefix = "entry/"
	callPrefix  = "call/"
	textPrefix  = "text/"
)

// These are the names of texts that another package reads back after [Attempt.SaveText].
const (
	// OptionsText is the options of the run's driver.
	OptionsText = "options"
	// ReplyText is a model's reply to a driver.
	ReplyText = "reply"
)

// TextName returns the name of the record in which a step saves a text.
func TextName(step, name string) string { return textPrefix + step + "/" + name }

// EntryRef returns the reference to the text of a transcript entry.
func EntryRef(position int) string { return entryPrefix + strconv.Itoa(position) }

// CallRef returns the reference to the result of a call that no model made.
func CallRef(callID string) string { return callPrefix + callID }

// Private reports whether the run's content must stay out of Temporal's history.
func (a *Attempt) Private() bool { return a.runner.config.Private || a.Run.Private }

// Preview returns content for Temporal's history, or nothing for a private run.
func (a *Attempt) Preview(text string) string {
	if a.Private() {
		return ""
	}
	return text
}

// TextRef returns the form in which text that is stored under ref goes into history.
func (a *Attempt) TextRef(ref, text string) wire.Text {
	if text == "" {
		return wire.Text{}
	}
	return wire.Text{Ref: ref, Preview: a.Preview(clip.Head(text, wire.MaxPreviewBytes))}
}

// SaveText stores text under a name that is unique within the step.
func (a *Attempt) SaveText(ctx context.Context, tx *store.RunTx, name, text string) (wire.Text, error) {
	if text == "" {
		return wire.Text{}, nil
	}
	ref := TextName(a.Step, name)
	return a.TextRef(ref, text), store.Record[string](ref).Put(ctx, tx.Tx, a.Run.Key, text)
}

// SavedAs reports whether a text was stored by [Attempt.SaveText] under a name.
func SavedAs(t wire.Text, name string) bool {
	return strings.HasPrefix(t.Ref, textPrefix) && strings.HasSuffix(t.Ref, "/"+name)
}

// LoadText loads the texts that a workflow refers to, and joins them.
func (a *Attempt) LoadText(ctx context.Context, texts ...wire.Text) (string, error) {
	var loaded []string
	for _, t := range texts {
		text, err := loadText(ctx, a.Store.Reader, a.Run, t)
		if errors.Is(err, store.ErrNotFound) {
			return "", Fail(harness.ReasonHostError, "the driver passed the reference %q, which is not one of this run's", t.Ref)
		} else if err != nil {
			return "", err
		}
		loaded = append(loaded, text)
	}
	return strings.Join(loaded, ""), nil
}

func loadText(ctx context.Context, r store.Reader, run store.Run, t wire.Text) (string, error) {
	switch {
	case t.Ref == "":
		return t.Preview, nil
	case strings.HasPrefix(t.Ref, textPrefix):
		return store.Record[string](t.Ref).Get(ctx, r, run.Key)
	case strings.HasPrefix(t.Ref, callPrefix):
		call, err := r.Call(ctx, run.Key, t.Ref[len(callPrefix):])
		if err != nil || call.Output == nil {
			return "", err
		}
		return ResultText(call.Output.Failure, call.Output.Text), nil
	}
	position, err := strconv.Atoi(strings.TrimPrefix(t.Ref, entryPrefix))
	if err != nil || position < 0 {
		return "", store.ErrNotFound
	}
	entries, err := r.Entries(ctx, run, position, position+1)
	if err != nil {
		return "", err
	}
	if len(entries) == 0 {
		return "", store.ErrNotFound
	}
	return entries[0].Text(), nil
}

// ResultText returns a tool's result as a model reads it: the failure as JSON, if
// there is one, and then the output.
func ResultText(failure *harness.Failure, output string) string {
	if failure == nil {
		return output
	}
	encoded, _ := plainjson.Marshal(failure) // A struct of strings always encodes.
	return strings.TrimSuffix(string(encoded)+"\n"+output, "\n")
}
