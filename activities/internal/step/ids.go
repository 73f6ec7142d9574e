package step

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"math/big"

	"github.com/belay/belay/internal/store"
	"github.com/belay/belay/internal/text/plainjson"
)

// StableID returns the ID of something that the step creates. Every attempt gets the
// same ID for the same part. It has nine letters and digits, which is the only form
// of tool call ID that every provider accepts.
func (a *Attempt) StableID(part string) string {
	sum := digest(a.Run, a.Step+"/"+part)
	id := new(big.Int).SetBytes(sum[:]).Text(62)
	return id[len(id)-9:]
}

// EffectKey returns the idempotency key of a tool call, under which the journal
// records its effect.
func EffectKey(run store.Run, callID string) string {
	sum := digest(run, "call/"+callID)
	return hex.EncodeToString(sum[:16])
}

// digest hashes a name within a run. It includes the run's creation time, because a
// removed run, or one in another store, may have had the same ID.
func digest(run store.Run, name string) [sha256.Size]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%s\x00%d\x00%s", run.Key, run.CreatedAt.UnixMicro(), name))
}

// CallHash identifies a call by its owner, run, tool and arguments. An approval or a
// journal entry that carries this hash applies to no other call.
func CallHash(run store.Run, call store.Call) string {
	id := run.Identity
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %s",
		id.Tenant, id.User, run.Key.RunID(), call.Name, Canonical(call.Arguments))))
}

// Canonical returns JSON with its keys sorted and its white space removed.
func Canonical(data json.RawMessage) []byte {
	var value any
	if plainjson.Decode(data, &value) != nil {
		return data
	}
	sorted, _ := json.Marshal(value)
	return sorted
}
