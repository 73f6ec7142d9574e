package apiserver

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

const ada, bob = "ada", "bob"

func hashOf(token string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(token))) }

func entry(hash, user string) string {
	return "  - {sha256: " + hash + ", tenant: acme, user: " + user + "}\n"
}

func TestTokensFollowTheirFile(t *testing.T) {
	file := &tokenFile{path: filepath.Join(t.TempDir(), "tokens.yaml"), logger: zap.NewNop()}
	write := func(text string) {
		require.NoError(t, os.WriteFile(file.path, []byte(text), 0o600))
		file.readAt = time.Time{}
	}
	users := func(tokens ...string) (users []string) {
		for _, token := range tokens {
			_, user, err := file.authenticate(t.Context(), token)
			assert.Equal(t, user == "", err != nil)
			users = append(users, user)
		}
		return users
	}

	both := "tokens:\n" + entry(hashOf("one"), ada) + "\n" + entry(strings.ToUpper(hashOf("two")), bob)
	write("\uFEFF" + strings.ReplaceAll(both, "\n", "\r\n"))
	assert.Equal(t, []string{ada, bob, "", ""}, users("one", "two", "three", hashOf("one")))
	write("tokens:\n" + entry(hashOf("two"), bob))
	assert.Equal(t, []string{"", bob}, users("one", "two"))
	write("tokens: [")
	assert.Equal(t, []string{"", bob}, users("one", "two"))
	write("tokens: []")
	assert.Equal(t, []string{"", ""}, users("one", "two"))
}

func TestAMistakeInTheFileOfTokensIsNamed(t *testing.T) {
	for want, entries := range map[string]string{
		"tokens[0].sha256 must be": entry("pasted-secret", ada),
		"needs a tenant and a":     entry(hashOf("one"), `""`),
		"tokens[1] has the hash":   entry(hashOf("one"), ada) + entry(hashOf("one"), bob),
	} {
		path := filepath.Join(t.TempDir(), "tokens.yaml")
		require.NoError(t, os.WriteFile(path, []byte("tokens:\n"+entries), 0o600))
		_, err := New(Config{TokensFile: path, Harnesses: []string{"base"}}, "")
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "pasted-secret")
	}
}
