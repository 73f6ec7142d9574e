package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/belay/belay/harness"
)

// maxMemoRuns bounds how many earlier runs of a conversation are searched for a memo.
const maxMemoRuns = 100

// memo is the value of a [harness.Memo], with the place in the conversation of the result that set it.
type memo struct {
	Value    string `json:"value"`
	Position int    `json:"position"`
}

// memoRecord hashes the key, because a record's name must be valid text.
func memoRecord(key string) Record[memo] {
	return Record[memo](fmt.Sprintf("memo/%x", sha256.Sum256([]byte(key))))
}

// PutMemo stores a memo of the tool result at a position in the run's conversation.
func (tx *RunTx) PutMemo(ctx context.Context, position int, m harness.Memo) error {
	return memoRecord(m.Key).Put(ctx, tx.Tx, tx.Run.Key, memo{m.Value, position})
}

// Memo answers as [harness.Memos] does.
func (r Reader) Memo(ctx context.Context, run Run, key string) (string, error) {
	found, err := memoRecord(key).Get(ctx, r, run.Key)
	for n := 0; errors.Is(err, ErrNotFound) && run.Base != "" && n < maxMemoRuns; n++ {
		shared := run.BaseLength
		if run, err = r.Run(ctx, run.Base); err != nil {
			break
		}
		run.BaseLength = min(run.BaseLength, shared)
		if found, err = memoRecord(key).Get(ctx, r, run.Key); err == nil && found.Position >= shared {
			found.Value = harness.MemoOutdated
		}
	}
	return OrZero(found.Value, err)
}
