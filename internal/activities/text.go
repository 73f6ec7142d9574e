package activities

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/wire"
)

// A reference is one of these prefixes and a position, a call's ID or the name
// of a record.
const (
	entryRef = "entry/"
	callRef  = "call/"
	textRef  = "text/"
)

// refer returns the form in which stored text goes into history.
func (o *op) refer(ref, text string) wire.Text {
	if text == "" {
		return wire.Text{}
	}
	return wire.Text{Ref: ref, Preview: o.preview(clip.Head(text, wire.MaxPreviewBytes))}
}

func (o *op) private() bool { return o.config.Private || o.run.Private }

// preview returns user content if history may show it.
func (o *op) preview(text string) string {
	if o.private() {
		return ""
	}
	return text
}

// keep stores text under a name within the step.
func (o *op) keep(ctx context.Context, tx *store.RunTx, name, text string) (wire.Text, error) {
	if text == "" {
		return wire.Text{}, nil
	}
	ref := textRef + o.step + "/" + name
	return o.refer(ref, text), store.Record[string](ref).Put(ctx, tx.Tx, o.run.Key, text)
}

// text loads texts and joins them.
func (o *op) text(ctx context.Context, texts ...wire.Text) (string, error) {
	var joined strings.Builder
	for _, t := range texts {
		text, err := o.load(ctx, t)
		if errors.Is(err, store.ErrNotFound) {
			return "", fail(harness.ReasonHostError, "the driver passed the reference %q, which is not one of this run's", t.Ref)
		} else if err != nil {
			return "", err
		}
		joined.WriteString(text)
	}
	return joined.String(), nil
}

func (o *op) load(ctx context.Context, t wire.Text) (string, error) {
	switch {
	case t.Ref == "":
		return t.Preview, nil
	case strings.HasPrefix(t.Ref, textRef):
		return store.Record[string](t.Ref).Get(ctx, o.store.Reader, o.run.Key)
	case strings.HasPrefix(t.Ref, callRef):
		call, err := o.store.Call(ctx, o.run.Key, t.Ref[len(callRef):])
		if err != nil || call.Output == nil {
			return "", err
		}
		return observation(call.Output.Failure, call.Output.Text), nil
	}
	position, err := strconv.Atoi(strings.TrimPrefix(t.Ref, entryRef))
	if err != nil || position < 0 {
		return "", store.ErrNotFound
	}
	entries, err := o.store.Entries(ctx, o.run, position, position+1)
	if err != nil {
		return "", err
	}
	if len(entries) == 0 {
		return "", store.ErrNotFound
	}
	return entries[0].Text(), nil
}

func (o *op) referEntry(position int, text string) wire.Text {
	return o.refer(fmt.Sprint(entryRef, position), text)
}

// read brings text into the workflow, and so into its history.
func (o *op) read(ctx context.Context, t wire.Text) (string, error) {
	// The driver's options are part of the harness, not of what a user or a model said.
	options := strings.HasPrefix(t.Ref, textRef) && strings.HasSuffix(t.Ref, "/options")
	if o.private() && !options {
		return "", fail(harness.ReasonHostError, "the driver reads a text into Temporal's history, which private mode forbids: "+
			"use another driver, or a payload codec in place of private mode")
	}
	text, err := o.text(ctx, t)
	if len(text) > harness.MaxInputBytes {
		return "", fail(harness.ReasonHostError, "the driver reads %d bytes; the limit is %d", len(text), harness.MaxInputBytes)
	}
	return text, err
}
