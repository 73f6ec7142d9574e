package imap

import (
	"context"
	"errors"
	"fmt"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"

	"github.com/belay/belay/internal/text/suggest"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/mailio"
)

// open connects, logs in and selects the folder. Unless it fails, the caller must
// call release. updates may be nil.
func (s Source) open(ctx context.Context, env watch.Env, updates *imapclient.UnilateralDataHandler) (client *imapclient.Client, folder *imap.SelectData, release func(), err error) {
	server := s.server()
	conn, err := server.Dial(ctx, env)
	if err != nil {
		return nil, nil, nil, err
	}
	defer func() {
		if err != nil {
			conn.Release()
		}
	}()
	options := &imapclient.Options{TLSConfig: conn.StartTLS, UnilateralDataHandler: updates}
	if conn.StartTLS != nil {
		client, err = imapclient.NewStartTLS(conn, options)
	} else {
		client = imapclient.New(conn, options)
		err = client.WaitGreeting()
	}
	if err != nil {
		return nil, nil, nil, server.Unreachable(err)
	}
	if err := s.login(client, conn); refused(err) {
		return nil, nil, nil, server.LoginRefused(conn, err)
	} else if err != nil {
		return nil, nil, nil, server.Unreachable(err)
	}
	// NetEase opens no folder for a client that has not named itself. If this fails, so does the next command.
	if client.Caps().Has(imap.CapID) {
		_, _ = client.ID(&imap.IDData{Name: "Belay"}).Wait()
	}
	folder, err = client.Select(s.folder(), &imap.SelectOptions{ReadOnly: true}).Wait()
	if refused(err) {
		listed, _ := client.List("", "*", nil).Collect() // The list only improves the error message.
		var names []string
		for _, entry := range listed {
			names = append(names, entry.Mailbox)
		}
		return nil, nil, nil, fmt.Errorf("cannot open the folder %q: %s (%w)", s.folder(), suggest.For(s.folder(), names), err)
	} else if err != nil {
		return nil, nil, nil, server.Unreachable(err)
	}
	return client, folder, func() { client.Logout(); conn.Release() }, nil
}

// refused reports whether err is the server's answer, rather than a connection
// failure.
func refused(err error) bool {
	_, ok := errors.AsType[*imap.Error](err)
	return ok
}

func (s Source) login(client *imapclient.Client, conn mailio.Conn) error {
	if conn.OAuth != nil {
		return client.Authenticate(mailio.XOAuth2{Username: s.Username, Token: conn.Password})
	}
	return client.Login(s.Username, conn.Password).Wait()
}

// Listens implements [watch.Listener].
func (s Source) Listens() bool { return s.Idle }

// Listen implements [watch.Listener] with IMAP's IDLE, which the library renews as it must.
func (s Source) Listen(ctx context.Context, env watch.Env, changed func()) error {
	arrived := make(chan struct{}, 1)
	arrived <- struct{}{} // Mail may have come while nobody was listening.
	client, _, release, err := s.open(ctx, env, &imapclient.UnilateralDataHandler{Mailbox: func(update *imapclient.UnilateralDataMailbox) {
		if update.NumMessages != nil && len(arrived) == 0 {
			arrived <- struct{}{} // The library calls this from one goroutine, so there is room.
		}
	}})
	if err != nil {
		return err
	}
	defer release()
	if _, err := client.Idle(); err != nil {
		return fmt.Errorf("%s does not take IDLE: %w", s.Host, err)
	}
	for {
		select {
		case <-arrived:
			changed()
		case <-client.Closed():
			return fmt.Errorf("the connection to %s has closed", s.Host)
		}
	}
}
