package transcript

import (
	"context"
	"fmt"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// ApprovalState identifies a call's latest request for approval.
//
// Only a reviewer can change a call's arguments, but what they lead to can change by itself: while a request waits, a
// path may become a link to another file. So an approval covers only the paths, command
// and hosts that it asked about, and a call can have several requests in turn.
type ApprovalState struct {
	// Repeats counts the call's requests before the latest.
	Repeats int `json:"repeats,omitempty"`
	// ReachHash is empty if an earlier release of Belay opened the request.
	ReachHash string `json:"reach_hash"`
}

// edited stands for the reach of a call that a reviewer has edited, until the call is inspected
// again. To a worker of an earlier release it is a reach that has changed, so that one asks again.
const edited = "edited"

// IsEdited reports whether the call has been edited since it was last inspected.
func (s ApprovalState) IsEdited() bool { return s.ReachHash == edited }

// MarkEdited records that a reviewer has edited a call of the transaction's run.
func MarkEdited(ctx context.Context, tx *store.RunTx, callID string) error {
	state, err := store.OrZero(ApprovalRecord(callID).Get(ctx, tx.Reader, tx.Run.Key))
	if err != nil {
		return err
	}
	state.ReachHash = edited
	return ApprovalRecord(callID).Put(ctx, tx.Tx, tx.Run.Key, state)
}

// ApprovalRecord holds a call's [ApprovalState].
func ApprovalRecord(callID string) store.Record[ApprovalState] {
	return store.Record[ApprovalState]("approval/" + callID)
}

// RequestID returns the ID of the request that the state describes.
func (s ApprovalState) RequestID(callID string) string {
	if s.Repeats == 0 {
		return "req-" + callID
	}
	return fmt.Sprintf("req-%s-%d", callID, s.Repeats+1)
}

// LatestApproval returns a call's latest request for approval, or the zero value if
// nobody has been asked.
func LatestApproval(ctx context.Context, r store.Reader, run runid.Key, callID string) (store.Request, ApprovalState, error) {
	var state ApprovalState
	first, err := store.OrZero(r.Request(ctx, run, state.RequestID(callID)))
	if err != nil || first.ID == "" {
		return first, state, err
	}
	state, err = store.OrZero(ApprovalRecord(callID).Get(ctx, r, run))
	if err != nil || state.Repeats == 0 {
		return first, state, err
	}
	latest, err := r.Request(ctx, run, state.RequestID(callID))
	return latest, state, err
}
