package transcript

import (
	"context"
	"fmt"

	"github.com/belay/belay/internal/runid"
	"github.com/belay/belay/internal/store"
)

// ApprovalState identifies a call's latest request for approval.
//
// A call's arguments never change, but what they lead to can: while a request waits, a
// path may become a link to another file. So an approval covers only the paths, command
// and hosts that it asked about, and a call can have several requests in turn.
type ApprovalState struct {
	// Repeats counts the call's requests before the latest.
	Repeats int `json:"repeats,omitempty"`
	// ReachHash is empty if an earlier release of Belay opened the request.
	ReachHash string `json:"reach_hash"`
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
