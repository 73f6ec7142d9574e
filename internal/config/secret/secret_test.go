package secret

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSecretsAreFoundByNameAndInURLs(t *testing.T) {
	assert.Equal(t, []string{"made-up"}, In("npm_token", "made-up"))
	assert.Equal(t, []string{"Bearer made-up", "made-up"}, In("Authorization", "Bearer made-up"))
	assert.Equal(t, []string{"made-up"}, In("DATABASE_URL", "postgres://me:made-up@db/shop"))
	assert.Equal(t, []string{"made-up"}, In("DATABASE_URL", "postgres://db/shop?sslmode=require&password=made-up"))
	assert.Equal(t, []string{"made-up"}, In("MYSQL_PWD", "made-up"))
	assert.Empty(t, In("OLDPWD", "/gone"))
	assert.Empty(t, In("GIT_AUTHOR_NAME", "Ada Lovelace"))
	assert.Empty(t, In("KEY_FOLDER", t.TempDir()))
	assert.Empty(t, In("API_KEY", ""))
}

func TestASecretIsRemovedWhereverAStreamIsSplit(t *testing.T) {
	redactor := NewRedactor([]string{"made-up-key", "made-up-key-longer", "a b/c d e f", "short"})
	const text = "made-up-key-longer, made-up-key, ?q=a+b%2Fc+d+e+f, short, made-made-up-key. made-up"
	const want = "[redacted], [redacted], ?q=[redacted], short, made-[redacted]. made-up"
	assert.Equal(t, want, redactor.Replace(text))
	for cut := range len(text) {
		var got strings.Builder
		w := redactor.Writer(&got)
		for _, part := range []string{text[:cut], text[cut:]} {
			_, err := io.WriteString(w, part)
			require.NoError(t, err)
		}
		require.NoError(t, w.Close())
		assert.Equal(t, want, got.String(), "cut at %d", cut)
	}
}
