package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/fakegmail"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/watch"
)

const gmailSource = "source: {type: gmail, mailbox: me@example.com, token_file: token.json}\n"

func (m *machine) fakeGmail() *fakegmail.Server {
	gmail := fakegmail.New(m.t)
	m.setenv("GMAIL_BASE_URL=" + gmail.URL)
	return gmail
}

func (m *machine) watchStatus() (status watch.Status) {
	m.decode(&status, "watch", "show", "inbox", "--json")
	return status
}

func TestFromNothingToAFirstDigest(t *testing.T) {
	m, hook := newMachine(t), mailtest.NewHook(t)
	gmail := m.fakeGmail()
	gmail.Add(fakegmail.Mail{Subject: "an old invoice"})
	assert.Equal(t, "[]", m.ok("watch", "list", "--json"))

	auth := m.start("watch", "auth", "gmail", "--client", gmail.WriteClient(t, m.workspace))
	auth.expect("state=")
	consent, err := http.Get(regexp.MustCompile(`http://\S+`).FindString(auth.stderr.String()))
	require.NoError(t, err)
	require.NoError(t, consent.Body.Close())
	m.write("hook.txt", hook.URL+"\r\n")
	file := "id: inbox\n" + auth.wait().exits(0).stdout + `filter: 'event.subject.contains("invoice")'
notify: {type: webhook, url_file: hook.txt}
time_zone: Asia/Kathmandu
cooldown: 0s
`
	m.ok("watch", "add", m.write("inbox.yaml", file))
	gmail.Add(fakegmail.Mail{Subject: "invoice 1"})
	gmail.Add(fakegmail.Mail{Subject: "lunch"})
	assert.Equal(t, "1 new event, 1 digest sent. Nothing is pending.", m.ok("watch", "poll", "inbox"))

	zone, err := time.LoadLocation("Asia/Kathmandu")
	require.NoError(t, err)
	now := time.Now().In(zone)
	file += fmt.Sprintf("quiet_hours: {start: %s, end: %s}\n", now.Add(-time.Hour).Format("15:04"), now.Add(time.Hour).Format("15:04"))
	assert.Contains(t, m.run("watch", "add", m.write("inbox.yaml", file)).exits(2).stderr, "set version to 2")
	m.ok("watch", "add", m.write("inbox.yaml", file+"version: 2\n"))
	gmail.Add(fakegmail.Mail{Subject: "invoice 2"})
	assert.Contains(t, m.ok("watch", "poll", "inbox"), "after the quiet hours")
	assert.Equal(t, []string{"invoice 1"}, hook.Subjects())

	gmail.Revoke()
	assert.Contains(t, m.run("watch", "poll", "inbox").exits(1).stderr, "belay watch auth gmail")
	assert.Regexp(t, `inbox +active +failing: source +1 `, m.ok("watch", "list"))
	m.ok("watch", "pause", "inbox")
	m.run("watch", "poll", "inbox").exits(2)
	m.run("watch", "show", "inbox", "--user", "bob").exits(2)
	m.ok("watch", "resume", "inbox")
	m.ok("watch", "delete", "inbox")
	assert.Contains(t, m.ok("watch", "show", "inbox"), "deleted 1 event undelivered")

	m.ok("stop")
	require.NoError(t, filepath.WalkDir(m.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			data, _ := os.ReadFile(path)
			assert.False(t, bytes.Contains(data, []byte(mailtest.HookSecret)) || bytes.Contains(data, []byte(fakegmail.SecretPrefix)), "%s holds a secret", path)
		}
		return err
	}))
}

func TestAHostKilledInTheMiddleOfASendDoesNotRepeatIt(t *testing.T) {
	m := newMachine(t)
	gmail := m.fakeGmail()
	gmail.WriteToken(t, m.workspace)
	var posts atomic.Int64
	killed := make(chan struct{})
	hook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if posts.Add(1) == 1 {
			select {
			case <-killed:
			case <-t.Context().Done():
			}
		}
	}))
	t.Cleanup(hook.Close)
	m.ok("watch", "add", m.write("inbox.yaml", "id: inbox\npoll_interval: 1s\ncooldown: 0s\n"+gmailSource+"notify: {type: webhook, url: "+hook.URL+"}"))
	gmail.Add(fakegmail.Mail{Subject: "a"})
	m.await("the first send", func() bool { return posts.Load() == 1 })
	m.killHost()
	close(killed)
	assert.Contains(t, m.run("watch", "list").exits(0).stderr, "nothing is being watched")

	gmail.Add(fakegmail.Mail{Subject: "b"})
	assert.Contains(t, m.run("watch", "poll", "inbox").exits(1).stderr, "may or may not have arrived")
	status := m.watchStatus()
	assert.Equal(t, []any{int64(1), 2, watch.HoldUnknown}, []any{posts.Load(), status.Pending, status.Hold})
	m.ok("watch", "resolve", "inbox", "--as", "happened")
	assert.Equal(t, []any{int64(2), 0}, []any{posts.Load(), m.watchStatus().Pending})

	gmail.Add(fakegmail.Mail{Subject: "c"})
	m.await("the Schedule of the restarted host", func() bool { return posts.Load() == 3 })
}

func TestTheLocalHostTakesPushesAndTriages(t *testing.T) {
	m, hook := newMachine(t), mailtest.NewHook(t)
	gmail := m.fakeGmail()
	gmail.WriteToken(t, m.workspace)
	address := fmt.Sprint("127.0.0.1:", testenv.FreePort(t))
	require.NoError(t, os.MkdirAll(m.home, 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(m.home, "config.yaml"),
		fmt.Appendf(nil, "watches:\n  gmail_push: {listen: %q, audience: %q, service_account: %q}", address, fakegmail.Audience, fakegmail.ServiceAccount), 0o600))
	m.write("watch/agent.yaml", "id: clerk\nextends: base\nmodels: {main: {model: script/replies.yaml}}")
	m.write("watch/replies.yaml", "replies: [{text: Pay Ada.}]")
	m.ok("watch", "add", m.write("watch/inbox.yaml", `id: inbox
source: {type: gmail, mailbox: me@example.com, token_file: ../token.json, topic: projects/test/topics/mail}
notify: {type: webhook, url: `+hook.URL+`}
triage: {harness: agent.yaml}
poll_interval: 24h`))

	gmail.Add(fakegmail.Mail{Subject: "invoice"})
	response, err := http.DefaultClient.Do(fakegmail.Push(t, "http://"+address+"/gmail", fakegmail.Mailbox, nil))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	m.await("the digest", func() bool { return len(hook.Payloads()) == 1 })
	assert.Equal(t, "Pay Ada.", hook.Payloads()[0].Text, m.watchStatus().Problems)
}

func TestAWatchFromIMAPToSMTP(t *testing.T) {
	m, dovecot, smtp := newMachine(t), mailtest.NewDovecot(t), mailtest.NewSMTP(t, "starttls")
	server := func(s watch.MailServer) string {
		return fmt.Sprintf("host: %s, port: %d, username: %s, password_file: %s, ca_file: %s", s.Host, s.Port, s.Username, s.PasswordFile, s.CAFile)
	}
	file := func(folder string) string {
		return m.write("inbox.yaml", fmt.Sprintf("id: inbox\nsource: {type: imap, mailbox: %s, %s}\nnotify: {type: smtp, from: me@example.com, to: me@example.com, %s}",
			folder, server(dovecot.MailServer), server(smtp.MailServer)))
	}
	assert.Contains(t, m.run("watch", "add", file("INBX")).exits(2).stderr, `did you mean "INBOX"?`)
	m.ok("watch", "add", file("INBOX"))
	dovecot.Append(t, "INBOX", "From: ada@example.org\nSubject: Lunch?\n\nAt noon.\n", nil)
	m.ok("watch", "poll", "inbox")
	require.Len(t, smtp.Messages(), 1)
	assert.Contains(t, smtp.Messages()[0], "ada@example.org: Lunch?")

	dovecot.Append(t, "INBOX", smtp.Messages()[0], nil)
	assert.Contains(t, m.ok("watch", "poll", "inbox"), "0 new events", "its own digest does not trigger it")
}
