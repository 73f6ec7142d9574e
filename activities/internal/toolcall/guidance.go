package toolcall

import (
	"context"
	"strconv"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/binding"
	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/clip"
)

// loadGuidance asks the run's sources what they have about the paths of a model's call, such as
// the instructions in a subfolder.
func (c *call) loadGuidance(ctx context.Context) {
	if c.FromModel() {
		c.guidance = c.env.LoadFor(ctx, c.intent.Paths)
	}
}

// remember stores the memo of a result, and returns the guidance that the model has not seen yet.
func (c *call) remember(ctx context.Context, tx *store.RunTx, out harness.Output) (guidance string, _ error) {
	if !c.FromModel() || out.Failure != nil {
		return "", nil
	}
	if out.Memo != nil {
		if err := tx.PutMemo(ctx, c.Position, *out.Memo); err != nil {
			return "", err
		}
	}
	for _, entry := range c.guidance {
		// An entry is shown again after a compaction, which may have dropped it.
		shown := harness.Memo{Key: "source/" + entry.Origin, Value: strconv.Itoa(tx.Run.Cut)}
		if last, err := tx.Memo(ctx, *tx.Run, shown.Key); err != nil {
			return "", err
		} else if last == shown.Value {
			continue
		}
		if err := tx.PutMemo(ctx, c.Position, shown); err != nil {
			return "", err
		}
		entry.Text = clip.Middle(entry.Text, c.OutputLimit/len(c.guidance))
		guidance += binding.Quote("source", entry)
	}
	return guidance, nil
}
