package localhost

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEndpointsArePartOfTheFingerprint(t *testing.T) {
	home := t.TempDir()
	take := func(settings string) fingerprint {
		require.NoError(t, os.WriteFile(filepath.Join(home, SettingsFile), []byte(settings), 0o600))
		read, _ := readSettings(home)
		f, err := takeFingerprint("token", read, "")
		require.NoError(t, err)
		return f
	}
	const work = `providers: {work: {api: openai, base_url: "http://a", key_from: WORK}}`
	running := take(work)

	assert.Empty(t, take("# A comment.\r\nmodel: work/m\r\n"+work).differences(running))
	for _, changed := range []string{`providers: {work: {api: openai, base_url: "http://b", key_from: WORK}}`, ""} {
		assert.Equal(t, []string{"providers.work of config.yaml"}, take(changed).differences(running))
	}
}
