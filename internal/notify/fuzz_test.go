package notify

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/config/yamlfile"
)

func FuzzEverySecretFileOfARouteIsHiddenFromCommands(f *testing.F) {
	f.Add("- {type: webhook, url_file: url.txt, secret_file: key, events: [' Failed'], remind_after: 2d}")
	f.Add("- {type: webhook, URL_FILE: url.txt, quiet_hours: {start: '22:00', end: '07:00'}, time_zone: Europe/Berlin}\n- {type: desktop}")
	f.Add("- {type: smtp, host: example.com, username: me, password_file: 1, from: a@example.com, to: b@example.com, tenants: [a]}")
	f.Add("- {type: webhook, urlFile: url.txt}")
	f.Fuzz(func(t *testing.T, text string) {
		list, err := yamlfile.Parse("config.yaml", []byte(text))
		if err != nil {
			t.Skip()
		}
		routes, err := ReadRoutes(list, "/home")
		if err != nil {
			require.ErrorContains(t, err, "config.yaml")
		}
		for _, route := range routes {
			require.NoError(t, route.Validate())
			encoded, err := json.Marshal(route.To)
			require.NoError(t, err)
			var options map[string]any
			require.NoError(t, json.Unmarshal(encoded, &options))
			for key, path := range options {
				if strings.HasSuffix(key, "_file") && path != "" {
					assert.Contains(t, SecretFiles(list), path)
				}
			}
		}
	})
}
