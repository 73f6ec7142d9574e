package runview

import (
	"context"
	"errors"
	"strings"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
)

// Past is what has happened in a run so far.
type Past struct {
	Run *belay.Run
	// Info is the state of the run. The view holds the events up to its LastSeq, so [Watch] can go
	// on from there.
	Info belay.Info
	View *View
	// Entries holds the last entries that have closed, without the discarded ones.
	Entries []*Entry
	// Omitted is set if there were earlier entries.
	Omitted bool
}

// Replay folds the stored events of a root run, and keeps at most this many entries. It does not
// wait for new events.
func Replay(ctx context.Context, run *belay.Run, keep int) (Past, error) {
	return replay(ctx, run, run, keep)
}

// Read is like [Replay], for a run of the client's that may be a child.
func Read(ctx context.Context, client *belay.Client, run *belay.Run, keep int) (_ Past, err error) {
	root := run
	if rootID, _, isChild := strings.Cut(run.ID(), "/"); isChild {
		if root, err = client.Run(ctx, rootID); err != nil {
			return Past{}, err
		}
	}
	return replay(ctx, root, run, keep)
}

// replay reads the root's events. The newest may belong to any run of the tree, and a child's own
// reader would skip that event and keep waiting.
func replay(ctx context.Context, root, run *belay.Run, keep int) (Past, error) {
	info, err := run.Info(ctx)
	past := Past{Run: run, Info: info, View: New(run.ID())}
	if err != nil {
		return past, err
	}
	err = past.fold(ctx, root, 0, keep)
	if gap, pruned := errors.AsType[*belay.GapError](err); pruned {
		past.Omitted = true
		err = past.fold(ctx, root, gap.Earliest, keep)
	}
	return past, err
}

func (p *Past) fold(ctx context.Context, root *belay.Run, after int64, keep int) error {
	if after >= p.Info.LastSeq {
		return nil
	}
	for event, err := range root.Events(ctx, after) {
		if err != nil {
			return err
		}
		if strings.HasPrefix(event.RunID+"/", p.Run.ID()+"/") {
			if err := p.apply(withFullData(ctx, p.Run, event), keep); err != nil {
				return err
			}
		}
		if event.Seq >= p.Info.LastSeq || p.View.Result != nil {
			break
		}
	}
	if p.View.Result == nil {
		p.Info.Result = nil // The run ended while its state was being read, so Watch delivers its end.
	}
	return nil
}

func (p *Past) apply(event harness.Event, keep int) error {
	changes, err := p.View.Apply(event)
	if err != nil {
		return err
	}
	for _, change := range changes {
		if change.Step == Closes && !change.Entry.Discarded {
			p.Entries = append(p.Entries, change.Entry)
		}
	}
	if extra := len(p.Entries) - keep; extra > 0 {
		p.Entries, p.Omitted = p.Entries[extra:], true
	}
	return nil
}

// TaskOf returns the whole message that started a run. It returns "" if the run has not begun.
func TaskOf(ctx context.Context, run *belay.Run) (string, error) {
	if info, err := run.Info(ctx); err != nil || info.LastSeq == 0 {
		return "", err
	}
	var start harness.RunStart
	for event, err := range run.Events(ctx, 0) {
		if err == nil && event.Type == harness.RunStarted {
			err = withFullData(ctx, run, event).Decode(&start)
		}
		return start.Task, err
	}
	return "", nil
}
