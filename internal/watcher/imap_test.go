package watcher_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	goimap "github.com/emersion/go-imap/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/imap"
)

func letter(subject string) string {
	return fmt.Sprintf("From: ada@example.org\nMessage-ID: <%x@example.org>\nSubject: %[1]s\n\nHello.\n", subject)
}

func watchFolder(t *testing.T, server *mailtest.Dovecot, folder string) *rig {
	r, d := newRig(t), define()
	r.Now, d.Source = time.Now, imap.Source{MailServer: server.MailServer, Mailbox: folder}
	r.add(d)
	return r
}

func TestIMAPAnnouncesNewMailAndLeavesItUnread(t *testing.T) {
	t.Parallel()
	server := mailtest.NewDovecot(t)
	server.Append(t, "INBOX", letter("old"), nil)
	r := watchFolder(t, server, "inbox")
	r.after(0)
	server.Append(t, "INBOX", letter("draft"), &goimap.AppendOptions{Flags: []goimap.Flag{goimap.FlagDraft}})
	for _, message := range []string{
		"X-Belay-Digest: d1\n" + letter("own digest"),
		"From: =?koi8-r?B?6dfBzg==?= <ivan@example.org>\nMessage-ID: <1@example.org>\nSubject: =?gb2312?B?t6LGsQ==?=\n and more\n" +
			"Content-Type: multipart/alternative; boundary=b\n\n--b\nContent-Type: text/plain; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable\n\nGr=FC=DFe\n--b--\n",
		"References: <1@example.org>\nSubject: Re: فاتورة\nContent-Type: text/html\n\n<style>p{}</style><p>Pay &amp; smile</p>\n",
		"Subject: =?nonsense?q?x?=\nDate: yesterday\nContent-Type: multipart/mixed\nContent-Transfer-Encoding: rot13\n\n--\n",
		"no header at all",
	} {
		server.Append(t, "INBOX", message, nil)
	}
	r.after(0)
	r.after(0)
	require.Equal(t, []string{"发票 and more", "Re: فاتورة", "=?nonsense?q?x?=", ""}, r.subjects(), r.problems())
	events := r.sink.digests[0].Events
	assert.Equal(t, []string{"Иван <ivan@example.org>", "Grüße", "Pay & smile", events[0].Thread}, []string{events[0].From, events[0].Snippet, events[1].Snippet, events[1].Thread})
	assert.WithinDuration(t, time.Now(), events[2].Date, time.Hour)

	status, err := server.Client.Status("INBOX", &goimap.StatusOptions{NumUnseen: true}).Wait()
	require.NoError(t, err)
	assert.EqualValues(t, 7, *status.NumUnseen)
}

func TestIMAPRenumberingLosesNothingAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	server := mailtest.NewDovecot(t)
	fill := func(subjects ...string) {
		for _, subject := range subjects {
			server.Append(t, "Work", letter(subject), nil)
		}
	}
	require.NoError(t, server.Client.Create("Work", nil).Wait())
	fill("old")
	r := watchFolder(t, server, "Work")
	want := []string{"a", "b"}
	fill(want...)
	r.after(0)

	require.NoError(t, server.Client.Delete("Work").Wait())
	require.NoError(t, server.Client.Create("Work", nil).Wait())
	server.Append(t, "Work", letter("restored from long ago"), &goimap.AppendOptions{Time: time.Now().Add(-time.Hour)})
	for i := range 120 {
		want = append(want, fmt.Sprint("gap ", i))
	}
	fill("old")
	fill(want...)
	r.after(0)
	fill("later")
	r.after(0)
	assert.Equal(t, append(want, "later"), r.subjects(), r.problems())
}

func TestIMAPRefusesAWrongAccountWithTheCause(t *testing.T) {
	server, r, d := mailtest.NewDovecot(t), newRig(t), define()
	t.Setenv("WRONG", "hunter2")
	for want, change := range map[string]func(*imap.Source){
		`cannot open the folder "Inbx": did you mean "INBOX"?`: func(s *imap.Source) { s.Mailbox = "Inbx" },
		"refused the login of me@example.com":                  func(s *imap.Source) { s.PasswordFile, s.PasswordEnv = "", "WRONG" },
		"UNSET is not set":                                     func(s *imap.Source) { s.PasswordFile, s.PasswordEnv = "", "UNSET" },
		"certificate":                                          func(s *imap.Source) { s.CAFile = "" },
		"check host, port, tls":                                func(s *imap.Source) { s.TLS = "implicit" },
	} {
		source := imap.Source{MailServer: server.MailServer}
		change(&source)
		d.Source = source
		assert.ErrorContains(t, r.activate(owner, d), want)
	}
	implicit := imap.Source{MailServer: server.MailServer}
	implicit.Port, implicit.TLS = server.TLSPort, "implicit"
	d.Source, r.Access = implicit, watch.Access{}
	assert.ErrorContains(t, r.activate(owner, d), "does not let the watch read")
	r.Access.All = true
	r.add(d)
}

func TestIMAPMailReadsAsInAMailProgram(t *testing.T) {
	t.Parallel()
	server := mailtest.NewDovecot(t)
	r := watchFolder(t, server, "INBOX")
	const html = "Content-Type: text/html\n"
	snippets := map[string]string{
		"Content-Type: text/plain; charset=iso-8859-1\nContent-Transfer-Encoding: quoted-printable\n\nIt=92s =805":                             "It’s €5",
		"Content-Type: text/plain; charset=cp932\nContent-Transfer-Encoding: base64\n\nkL+LgY+R":                                               "請求書",
		"Content-Type: multipart/alternative; boundary=b\n\n--b\n\n \n--b\n" + html + "\n<p>Sh<b>ip</b>ped</p>today\n--b--":                    "Shipped today",
		html + "Content-Transfer-Encoding: 7-bit\n\n<style>" + strings.Repeat("p{}\n", 9000) + "</style><p style='display: none'>Hi</p>Styled": "Styled",
		html + "\nHi" + strings.Repeat("&zwnj;&nbsp;\n", 150) + "there":                                                                        "Hi there",
		"Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: application/pdf\nContent-Disposition: attachment\n\n" +
			strings.Repeat("JVBERi0xLjQK\n", 30_000) + "--b\nContent-Type: text/plain\n\nAttached\n--b--": "Attached",
	}
	for message, snippet := range snippets {
		server.Append(t, "INBOX", fmt.Sprintf("Subject: %s\nDate: 5 Jan 27 09:00 EST\n%s\n", snippet, message), nil)
	}
	r.after(0)
	require.Len(t, r.subjects(), len(snippets))
	for _, event := range r.sink.digests[0].Events {
		assert.Equal(t, event.Subject, event.Snippet)
		assert.Equal(t, time.Date(2027, 1, 5, 14, 0, 0, 0, time.UTC), event.Date.UTC())
	}
}

func TestIMAPLogsInWithATokenAndHearsOfNewMail(t *testing.T) {
	t.Parallel()
	server, env := mailtest.NewDovecot(t), watch.Env{Access: watch.Access{All: true}}
	source := imap.Source{MailServer: server.MailServer, Idle: true}
	// Dovecot checks a token as it would a password.
	source.PasswordFile, source.TokenFile = "", filepath.Join(t.TempDir(), "token.json")
	require.NoError(t, os.WriteFile(source.TokenFile, fmt.Appendf(nil, `{"access_token": %q}`, mailtest.Password), 0o600))

	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	changes := 0
	err := source.Listen(ctx, env, func() {
		if changes++; changes == 1 {
			server.Append(t, "INBOX", letter("new"), nil)
		} else {
			stop()
		}
	})
	assert.Equal(t, 2, changes, err)
}
