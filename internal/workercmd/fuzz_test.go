package workercmd

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func FuzzAnAcceptedSizeIsEnoughForAShellAndReadsBack(f *testing.F) {
	for _, seed := range []string{"2GiB", " 500 MB ", "1.5Gi", "1,5 GB", "8EiB", "7.99EiB", "-1G", "16777216", "9223372036854775807"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var size, again byteSize
		if size.UnmarshalText([]byte(text)) != nil {
			t.Skip()
		}
		assert.GreaterOrEqual(t, size, byteSize(minMemory))
		require.NoError(t, again.UnmarshalText(fmt.Append(nil, int64(size))))
		assert.Equal(t, size, again)
	})
}
