package workercmd

import (
	"fmt"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// minMemory catches a size whose unit is missing or wrong. No shell starts in less.
const minMemory = 16 << 20

// byteSize is an amount of memory, written like "2GiB", "2Gi" or "500 MB".
type byteSize int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *byteSize) UnmarshalText(text []byte) error {
	// The parser drops commas, and so would read "1,5 GB" as 15 GB.
	size, err := humanize.ParseBytes(strings.TrimSpace(string(text)))
	if err != nil || size < minMemory || size > math.MaxInt64 || strings.Contains(string(text), ",") {
		return fmt.Errorf("%q is not a size of at least 16MiB: write it like 512MiB or 1.5GiB", text)
	}
	*s = byteSize(size)
	return nil
}
