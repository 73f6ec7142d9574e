package mailio

import (
	"testing"
	"time"

	"github.com/emersion/go-message/mail"
	"github.com/stretchr/testify/assert"
)

func TestADateIsRightOrElseTheTimeOfReceipt(t *testing.T) {
	sent, received := time.Date(2027, 1, 5, 14, 0, 0, 0, time.UTC), time.Date(2027, 1, 5, 14, 0, 7, 0, time.UTC)
	for date, want := range map[string]time.Time{
		"Tue, 5 Jan 2027 15:00:00 +0100 (CET)": sent, "5 Jan 27 09:00 EST": sent, "Tue, 5 Jan 2027 14:00:00 GMT": sent, "2027-01-05T15:00:00+01:00": sent,
		"Tue, 5 Jan 2027 14:00:00 -0000": sent, "Tue, 5 Jan 2027 23:00:00 JST": received, "Tue Jan  5 15:00:00 2027": received, "": received,
	} {
		var header mail.Header
		header.Set("Date", date)
		assert.Equal(t, want, Event(header, received).Date.UTC(), date)
	}
}

func TestARawHeaderIsReadInTheBodysCharacterSet(t *testing.T) {
	for want, fields := range map[string][2]string{"café": {"caf\xe9", ""}, "Иван": {"\xe9\xd7\xc1\xce", "text/plain; charset=koi8-r"}} {
		var header mail.Header
		header.Set("Subject", fields[0])
		header.Set("Content-Type", fields[1])
		assert.Equal(t, want, Event(header, time.Time{}).Subject)
	}
}

func TestTheTextOfAForwardedMessageIsRead(t *testing.T) {
	const inner = "Content-Type: message/rfc822\r\n\r\nSubject: Inner\r\n\r\nIt is down.\r\n"
	for _, message := range []string{inner, "Content-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n" + inner + "--b--\r\n"} {
		assert.Equal(t, "It is down.", Text([]byte(message)))
	}
}
