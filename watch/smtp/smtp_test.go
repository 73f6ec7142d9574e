package smtp_test

import (
	"io"
	"mime/quotedprintable"
	"net/mail"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/testkit/mailtest"
	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/smtp"
)

var (
	env      = watch.Env{Access: watch.Access{All: true}, Now: time.Now}
	delivery = watch.Delivery{Digest: watch.Digest{ID: "d1", Watch: "inbox",
		Events: []watch.Event{{From: "ada@example.org", Subject: "請求書 <b>\r\n.\r\nBcc: eve@example.com"}}}}
)

func destination(server *mailtest.SMTP) smtp.Destination {
	return smtp.Destination{MailServer: server.MailServer, From: "Belay <belay@example.com>", To: "me@example.com, Zoë <zoe@example.com>"}
}

func TestADigestArrivesAsPlainText(t *testing.T) {
	for _, kind := range []string{"implicit", "starttls", "none"} {
		server := mailtest.NewSMTP(t, kind)
		require.NoError(t, destination(server).Validate())
		require.NoError(t, destination(server).Check(t.Context(), env))
		require.NoError(t, destination(server).Send(t.Context(), env, delivery))
		require.Len(t, server.Messages(), 1)

		message, err := mail.ReadMessage(strings.NewReader(server.Messages()[0]))
		require.NoError(t, err)
		for name, want := range map[string]string{"Subject": "inbox: 1 new message", "Message-Id": "<d1@example.com>", "X-Belay-Digest": "d1",
			"Content-Type": "text/plain; charset=utf-8", "Auto-Submitted": "auto-generated", "Bcc": ""} {
			assert.Equal(t, want, message.Header.Get(name))
		}
		body, err := io.ReadAll(quotedprintable.NewReader(message.Body))
		require.NoError(t, err)
		assert.Equal(t, "inbox: 1 new message\r\n• ada@example.org: 請求書 <b> . Bcc: eve@example.com\r\n", string(body))
	}
}

func TestOnlyALostLastReplyLeavesDoubt(t *testing.T) {
	server := mailtest.NewSMTP(t, "starttls")
	server.Script(451, 554, mailtest.LoseReply)
	assert.ErrorIs(t, destination(server).Send(t.Context(), env, delivery), harness.ErrNotApplied)
	assert.ErrorIs(t, destination(server).Send(t.Context(), env, delivery), harness.ErrNotApplied)
	err := destination(server).Send(t.Context(), env, delivery)
	require.Error(t, err)
	assert.NotErrorIs(t, err, harness.ErrNotApplied)
	assert.Len(t, server.Messages(), 1)
}

func TestAWrongSettingSendsNothingAndSaysWhy(t *testing.T) {
	server := mailtest.NewSMTP(t, "starttls")
	t.Setenv("WRONG", "hunter2")
	for want, change := range map[string]func(*smtp.Destination){
		"refused the login":                 func(d *smtp.Destination) { d.PasswordFile, d.PasswordEnv = "", "WRONG" },
		"did not accept mail to x@else.org": func(d *smtp.Destination) { d.To += ", x@else.org" },
		"certificate":                       func(d *smtp.Destination) { d.CAFile = "" },
		"cannot reach":                      func(d *smtp.Destination) { d.Port = testenv.FreePort(t) },
		"TLS not supported":                 func(d *smtp.Destination) { d.Port = mailtest.NewSMTP(t, "none").Port },
	} {
		d := destination(server)
		change(&d)
		assert.ErrorContains(t, d.Check(t.Context(), env), want)
		err := d.Send(t.Context(), env, delivery)
		require.ErrorIs(t, err, harness.ErrNotApplied)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	assert.Empty(t, server.Messages())
}
