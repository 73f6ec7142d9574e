// Package imap reads one folder of an IMAP account for a watch. Use [Source] as
// the watch's Source. It opens the folder read-only, so it never marks a message
// as seen.
package imap

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-imap/v2"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/mailio"
)

const (
	pageSize = 100
	// resyncMargin is how far before the last complete read a resync looks. It allows
	// for clock differences and for mail that was still in transit.
	resyncMargin = 24 * time.Hour
)

// Source is a folder on an IMAP server. The port defaults to 993, or to 143
// without implicit TLS.
type Source struct {
	watch.MailServer
	// Mailbox is the folder. The default is INBOX.
	Mailbox string `json:"mailbox,omitempty"`
	// Idle keeps a connection open, on which the server announces new mail at once.
	Idle bool `json:"idle,omitempty"`
}

var _ interface {
	watch.Source
	watch.Listener
} = Source{}

// cursor is a position in a folder. Normally the UID of the last message read is
// enough. If the server renumbers the messages, which it signals by changing
// UIDVALIDITY, Read resynchronises: it goes through the renumbered messages and
// uses the times below to skip the old ones.
type cursor struct {
	Validity uint32   `json:"uid_validity"`
	UID      imap.UID `json:"uid"`
	// Began is when the watch was added, and Synced is when it last read to the end of
	// the folder. Both are Unix times.
	Began  int64 `json:"began"`
	Synced int64 `json:"synced"`
	// Renumbered is the highest UID that existed when the renumbering was noticed. It
	// is zero except during a resync.
	Renumbered imap.UID `json:"renumbered,omitempty"`
}

func (c cursor) String() string {
	data, _ := json.Marshal(c) // Numbers always encode.
	return string(data)
}

// Type returns "imap".
func (Source) Type() string { return "imap" }

func (s Source) String() string {
	return fmt.Sprintf("imap %s of %s at %s", s.folder(), s.Username, s.Host)
}

func (s Source) server() mailio.Server { return mailio.NewServer(s.MailServer, 993, 143) }

func (s Source) folder() string {
	if s.Mailbox == "" || strings.EqualFold(s.Mailbox, "INBOX") {
		return "INBOX"
	}
	return s.Mailbox
}

// Validate implements [watch.Adapter].
func (s Source) Validate() error {
	if s.Username == "" {
		return fielderr.At(errors.New("is required, with password_file, password_env or token_file"), "username")
	}
	return s.server().Validate()
}

// Start implements [watch.Source].
func (s Source) Start(ctx context.Context, env watch.Env) (watch.Position, error) {
	now := env.Now().Unix()
	client, folder, release, err := s.open(ctx, env, nil)
	if err != nil {
		return watch.Position{}, err
	}
	defer release()
	at := cursor{Validity: folder.UIDValidity, Began: now, Synced: now}
	position := watch.Position{Stream: fmt.Sprintf("%q %q %q", s.server().Host, strings.ToLower(s.Username), s.folder())}
	if folder.NumMessages > 0 {
		// Record the newest messages as seen. After a renumbering, their arrival times
		// alone might not show that they are older than the watch.
		var newest imap.SeqSet
		newest.AddRange(max(folder.NumMessages, pageSize)-pageSize+1, folder.NumMessages)
		messages, err := fetch(client, newest)
		if err != nil {
			return position, err
		}
		for _, message := range messages {
			at.UID, position.Past = message.uid, append(position.Past, message.event.ID)
		}
	}
	at.UID = max(at.UID+1, folder.UIDNext) - 1
	position.Cursor = at.String()
	return position, nil
}

// Read implements [watch.Source].
func (s Source) Read(ctx context.Context, env watch.Env, from string) (page watch.Page, err error) {
	var at cursor
	if err := json.Unmarshal([]byte(from), &at); err != nil {
		return page, fmt.Errorf("read the cursor: %w", err)
	}
	now := env.Now().Unix()
	client, folder, release, err := s.open(ctx, env, nil)
	if err != nil {
		return page, err
	}
	defer release()
	if folder.UIDValidity != at.Validity {
		at.Validity, at.UID, at.Renumbered = folder.UIDValidity, 0, cmp.Or(folder.UIDNext, 1)-1
	}

	resync := at.UID < at.Renumbered
	gapStart := time.Unix(max(at.Began, at.Synced-int64(resyncMargin.Seconds())), 0)
	criteria := &imap.SearchCriteria{UID: []imap.UIDSet{{{Start: at.UID + 1, Stop: at.Renumbered}}}}
	if resync {
		criteria.Since = gapStart.AddDate(0, 0, -1) // SINCE compares whole dates, in an unspecified time zone.
	}
	found, err := client.UIDSearch(criteria, nil).Wait()
	if err != nil {
		return page, fmt.Errorf("search %s: %w", s.folder(), err)
	}
	// The range "n:*" always includes the last message, even if its UID is below n.
	uids := slices.DeleteFunc(found.AllUIDs(), func(uid imap.UID) bool { return uid <= at.UID })
	slices.Sort(uids)
	page.More = len(uids) > pageSize
	uids = uids[:min(len(uids), pageSize)]
	if len(uids) > 0 {
		messages, err := fetch(client, imap.UIDSetNum(uids...))
		if err != nil {
			return watch.Page{}, err
		}
		for _, message := range messages {
			if message.ignored || resync && message.received.Before(gapStart) {
				page.Skipped = append(page.Skipped, message.event.ID)
				continue
			}
			event, err := message.withText(client, env.WantsText)
			if err != nil {
				return watch.Page{}, err
			}
			page.Events = append(page.Events, event)
		}
		at.UID = uids[len(uids)-1]
	}
	switch {
	case page.More:
	case resync:
		at.UID, at.Renumbered, page.More = at.Renumbered, 0, true
	default:
		at.Synced = now
	}
	if at.UID >= at.Renumbered {
		at.Renumbered = 0
	}
	page.Cursor = at.String()
	return page, nil
}
