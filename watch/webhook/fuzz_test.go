package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/watch"
)

func FuzzOnlyTheBodyThatWasSignedIsReceived(f *testing.F) {
	f.Add(`{"type": "push", "action": "opened", "repository": {"full_name": "a/b"}}`, `{}`)
	f.Add("payload=%7B%22action%22%3A1%7D", `{"action":1}`)
	f.Add("\"\xff\\u0000\"", "")
	const variable, secret = "FUZZ_WEBHOOK_SECRET", "whsec_c2VjcmV0"
	f.Setenv(variable, secret)
	env := watch.Env{Access: watch.Access{All: true}, Now: time.Now}
	f.Fuzz(func(t *testing.T, body, other string) {
		header := http.Header{}
		require.NoError(t, Destination{SecretEnv: variable}.sign(header, env, "id", []byte(body)))
		mac := hmac.New(sha256.New, []byte(secret))
		mac.Write([]byte(body))
		header.Set("X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))

		for _, scheme := range []string{"standard", "github"} {
			source := Source{Scheme: scheme, SecretEnv: variable}
			event, err := source.Receive(env, header, []byte(body))
			require.NoError(t, err)
			stored, err := json.Marshal(event.Clean(1024))
			require.NoError(t, err)
			assert.True(t, utf8.Valid(stored), "a program that reads the event refuses JSON that is not UTF-8")
			if other != body {
				_, err = source.Receive(env, header, []byte(other))
				assert.ErrorIs(t, err, watch.ErrNotAuthentic)
			}
		}
	})
}
