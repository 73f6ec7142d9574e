package store

import (
	"context"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/wire"
)

// LauncherRecord names the workflow that has stored a run and will start the run's own workflow.
// For as long as it is open, the run is not abandoned, however long the workers have been away.
const LauncherRecord Record[wire.Workflow] = "launcher"

// ClaimRecord holds the call to which one attempt of a calling workflow has given a run.
func ClaimRecord(caller string) Record[string] { return Record[string]("claim/" + caller) }

// Claim gives a run to one of a caller's calls. It reports false if another of them has it.
func (s *Store) Claim(ctx context.Context, key runid.Key, caller, call string) (claimed bool, err error) {
	err = s.UpdateRun(ctx, key, func(tx *RunTx) error {
		holder, err := OrZero(ClaimRecord(caller).Get(ctx, tx.Reader, key))
		claimed = holder == "" || holder == call
		if err != nil || holder != "" {
			return err
		}
		return ClaimRecord(caller).Put(ctx, tx.Tx, key, call)
	})
	return claimed, err
}
