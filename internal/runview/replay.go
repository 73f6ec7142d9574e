package runview

import (
	"context"
	"errors"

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
	info, err := run.Info(ctx)
	past := Past{Run: run, Info: info, View: New(run.ID())}
	if err != nil {
		return past, err
	}
	err = past.fold(ctx, 0, keep)
	if gap, pruned := errors.AsType[*belay.GapError](err); pruned {
		past.Omitted = true
		err = past.fold(ctx, gap.Earliest, keep)
	}
	return past, err
}

func (p *Past) fold(ctx context.Context, after int64, keep int) error {
	if after >= p.Info.LastSeq {
		return nil
	}
	for event, err := range p.Run.Events(ctx, after) {
		if err != nil {
			return err
		}
		changes, err := p.View.Apply(withFullData(ctx, p.Run, event))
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
		if event.Seq >= p.Info.LastSeq {
			break
		}
	}
	if p.View.Result == nil {
		p.Info.Result = nil // The run ended while its state was being read, so Watch delivers its end.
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
