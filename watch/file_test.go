package watch_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/gmail"
	"github.com/belay/belay/watch/imap"
	"github.com/belay/belay/watch/smtp"
	"github.com/belay/belay/watch/webhook"
)

const sample = `id: inbox
version: 1
source: {type: gmail, mailbox: me@example.com, labels: [INBOX], token_file: token.json}
filter: 'event.subject.contains("invoice")'
notify: {type: webhook, url: "https://hooks.example.com/T0KEN"}
time_zone: Europe/Berlin
quiet_hours: {start: "22:00", end: 7:00}
poll_interval: 5m
cooldown: 60s
max_per_day: 20
triage: {timeout: 2m, budgets: {max_model_calls: 3}}
`

func load(t *testing.T, text string) (watch.Definition, error) {
	path := filepath.Join(t.TempDir(), "inbox.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return watch.Load(path, watch.Adapters{
		Sources:      []watch.Source{gmail.Source{}, &imap.Source{}},
		Destinations: []watch.Destination{webhook.Destination{}, smtp.Destination{}},
	})
}

func TestLoadReadsAFileHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{sample, "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n\r\n"), strings.Replace(sample, "gmail", "Gmail", 1)} {
		d, err := load(t, text)
		require.NoError(t, err)
		assert.FileExists(t, filepath.Join(d.Root, "inbox.yaml"))
		assert.Equal(t, gmail.Source{Mailbox: "me@example.com", Labels: []string{"INBOX"}, TokenFile: "token.json"}, d.Source)
		assert.Equal(t, watch.Rules{TimeZone: "Europe/Berlin", QuietHours: watch.QuietHours{Start: "22:00", End: "7:00"},
			PollInterval: 5 * time.Minute, Cooldown: time.Minute, MaxPerDay: 20}, d.Rules)
		assert.Equal(t, 2*time.Minute, d.Triage.Timeout)
		assert.Equal(t, 3, *d.Triage.Budgets.ModelCalls)
	}
}

func TestLoadFillsInDefaultsAndKeepsAZeroCooldown(t *testing.T) {
	d, err := load(t, `{"id": "a", "cooldown": 0, "notify": {"type": "webhook", "url_env": "URL"},
		"source": {"type": "imap", "host": "mail.example.com", "username": "me", "password_env": "PW"}}`)
	require.NoError(t, err)
	assert.Equal(t, watch.Rules{TimeZone: "UTC", PollInterval: 5 * time.Minute, Cooldown: -1, MaxPerDay: 20, MaxPerDigest: 100, MaxPages: 5, MaxEventBytes: 8192}, d.WithDefaults())
}

func TestLoadNamesTheMistakeAndItsLine(t *testing.T) {
	const hook = `{type: webhook, url: "https://hooks.example.com/T0KEN"}`
	for _, c := range [][3]string{
		{"Europe/Berlin", "Europe/Berlim", `:6: time_zone: "Europe/Berlim" is not a time zone`},
		{"Europe/Berlin", "Local", `"Local" is not a time zone`},
		{"time_zone: Europe/Berlin", "", "time_zone: is required with quiet hours"},
		{"22:00", "25:00", `:7: quiet_hours.start: "25:00" is not a time of day`},
		{`"22:00"`, "10pm", `"10pm" is not a time of day`},
		{"22:00", "07:00", "start and end are the same"},
		{", end: 7:00", "", `quiet_hours.end: "" is not a time of day`},
		{"id: inbox", "id: in/box", `:1: id: "in/box" must be`},
		{"max_per_day: 20", "max_per_day: 0", ":10: max_per_day: must be more than zero"},
		{"max_per_day: 20", "max_per_day: -1", "-1 is not between 1"},
		{"5m", "5", `poll_interval: "5" is not a length of time`},
		{"5m", "5ms", "5ms is not between 1s and 24h"},
		{"event.subject", "event.subjet", `no field "subjet": did you mean "subject"?`},
		{`event.subject.contains("invoice")`, `event.id == "event.x" && event.form == "a"`, `no field "form"`},
		{`.contains("invoice")`, "", "not true or false"},
		{"type: gmail", "type: gmial", `did you mean "gmail"?`},
		{"token_file", "token-file", `did you mean "token_file"?`},
		{"me@example.com", "me", `source.mailbox: "me" is not one email address`},
		{"[INBOX]", "[sent]", "source.labels[0]: drafts and sent mail"},
		{"https://", "htps://", "notify.url: is not a URL"},
		{"url:", "url_env:", "the URL itself goes in url"},
		{hook, `"https://hooks.example.com/T0KEN"`, "notify: expected a map"},
		{hook, "{type: smtp, host: a.example, tls: none, username: a, password_env: P, from: a@b.c, to: a@b.c}", "would show the password"},
		{hook, "{type: smtp, host: a.example, password: T0KEN}", "notify.password: unknown key"},
		{hook, `{type: smtp, host: a.example, from: a@b.c, to: "a@b.c\r\nBcc: x@y.z"}`, "notify.to:"},
	} {
		_, err := load(t, strings.Replace(sample, c[0], c[1], 1))
		if assert.ErrorContains(t, err, c[2]) {
			assert.NotContains(t, err.Error(), "T0KEN")
		}
	}
}
