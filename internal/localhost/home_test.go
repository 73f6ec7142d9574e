package localhost

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestHomeThatIsTooLongIsRefusedWithTheCause(t *testing.T) {
	dir := resolveLinks(t.TempDir())
	ofLength := func(length int) string {
		path := filepath.Join(dir, strings.Repeat("é", 75), strings.Repeat("é", 75))
		return path + "/" + strings.Repeat("d", length-len(path)-1)
	}
	longest, err := Prepare(ofLength(maxHomeLength))
	require.NoError(t, err)
	link := filepath.Join(dir, "link")
	require.NoError(t, os.Symlink(longest, link))
	t.Chdir(longest)

	for _, home := range []string{ofLength(maxHomeLength + 1), filepath.Join(link, "new"), "relative"} {
		_, err := Prepare(home)
		assert.ErrorContains(t, err, "too long for SQLite")
		assert.NoDirExists(t, home)
	}
}
