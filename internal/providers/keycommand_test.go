package providers

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAKeyIsReusedUntilItExpires(t *testing.T) {
	file := filepath.Join(t.TempDir(), "key")
	synctest.Test(t, func(t *testing.T) {
		command := newKeyCommand("work", []string{"cat", file}, nil)
		keyWhileCommandPrints := func(printed string) string {
			require.NoError(t, os.WriteFile(file, []byte(printed+"\r\n"), 0o600))
			key, err := command.key(t.Context(), "")
			require.NoError(t, err)
			return key
		}
		assert.Equal(t, "first", keyWhileCommandPrints("first"))
		time.Sleep(5*time.Minute - time.Second)
		assert.Equal(t, "first", keyWhileCommandPrints("second"))
		time.Sleep(time.Second)
		assert.Equal(t, "second", keyWhileCommandPrints("second"))
		assert.Equal(t, "second", keyWhileCommandPrints("third"))
	})
}
