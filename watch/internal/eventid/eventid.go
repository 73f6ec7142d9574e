// Package eventid makes IDs for the events of sources that give none that is short and stable.
package eventid

import (
	"crypto/sha256"
	"fmt"
)

// Of returns the ID of the event that some texts identify. Stores hold these IDs, so the format must not change.
func Of(parts ...string) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}
