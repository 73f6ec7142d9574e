package trace

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
)

// Read returns the trace of a run so far. It does not wait for the run to end.
func Read(ctx context.Context, client *belay.Client, id string) (*Step, error) {
	run, err := client.Run(ctx, id)
	if err != nil {
		return nil, err
	}
	info, err := run.Info(ctx)
	if err != nil {
		return nil, err
	}
	// Read the root's events. LastSeq may belong to any run in the tree, and a
	// child's reader would skip that event and keep waiting.
	rootID, _, _ := strings.Cut(id, "/")
	root, err := client.Run(ctx, rootID)
	if err != nil {
		return nil, err
	}

	b := newBuilder(id, func(artifact string) ([]byte, error) { return run.Artifact(ctx, artifact) })
	for event, err := range root.Events(ctx, 0) {
		if _, gap := errors.AsType[*belay.GapError](err); gap {
			return nil, fmt.Errorf("run %s cannot be traced: %w", id, err)
		} else if err != nil {
			return nil, err
		}
		if err := b.add(event); err != nil {
			return nil, err
		}
		if event.Seq >= info.LastSeq || event.RunID == id && event.Type == harness.RunFinished {
			break
		}
	}
	trace := b.finish(time.Now())
	if trace == nil {
		return nil, fmt.Errorf("run %s cannot be traced: its events are no longer kept", id)
	}
	return trace, nil
}
