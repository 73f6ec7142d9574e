// Package smtp sends a watch's digests as plain-text mail. Use [Destination] as a
// watch's Notify.
//
// SMTP has no way to ask whether a message arrived. If the server's final reply is
// lost, a person must decide whether to send the digest again.
package smtp

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/emersion/go-sasl"
	"github.com/emersion/go-smtp"

	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/mailio"
)

// Destination is an SMTP server, together with the sender and the recipients of
// each digest. The port defaults to 465, or to 587 without implicit TLS.
type Destination struct {
	watch.MailServer
	From string `json:"from"`
	// To is one address, or several with commas between them.
	To string `json:"to"`
}

var _ watch.Destination = Destination{}

// Type returns "smtp".
func (Destination) Type() string { return "smtp" }

func (d Destination) String() string { return "smtp to " + d.To }

func (d Destination) server() mailio.Server { return mailio.NewServer(d.MailServer, 465, 587) }

// Validate implements [watch.Adapter].
func (d Destination) Validate() error {
	if err := d.server().Validate(); err != nil {
		return err
	}
	_, err := mailio.ParseEnvelope(d.From, d.To)
	return err
}

// Check logs in and confirms that the server accepts the sender and the
// recipients.
func (d Destination) Check(ctx context.Context, env watch.Env) error {
	return d.session(ctx, env, func(*smtp.Client, mailio.Envelope) error { return nil })
}

// Send implements [watch.Destination].
func (d Destination) Send(ctx context.Context, env watch.Env, delivery watch.Delivery) error {
	inDoubt := false
	err := d.session(ctx, env, func(client *smtp.Client, envelope mailio.Envelope) error {
		message, err := envelope.Compose(delivery.Digest, env.Now())
		if err != nil {
			return err
		}
		data, err := client.Data()
		if err == nil {
			_, err = data.Write(message)
		}
		if err == nil {
			// Close sends the final dot, which is when the server accepts the message. If it
			// fails without a refusal, the message may have arrived.
			err = data.Close()
			_, refused := errors.AsType[*smtp.SMTPError](err)
			inDoubt = !refused
		}
		if err != nil {
			return fmt.Errorf("send through %s: %w", d.server().Address(), err)
		}
		return nil
	})
	if err != nil && !inDoubt {
		return watch.NotSent(err)
	}
	return err
}

// session connects and logs in, and calls f once the server has accepted the
// sender and all the recipients.
func (d Destination) session(ctx context.Context, env watch.Env, f func(*smtp.Client, mailio.Envelope) error) error {
	envelope, err := mailio.ParseEnvelope(d.From, d.To)
	if err != nil {
		return err
	}
	server := d.server()
	conn, err := server.Dial(ctx, env)
	if err != nil {
		return err
	}
	defer conn.Release()
	client, err := greet(conn)
	if err != nil {
		return server.Unreachable(err)
	}
	defer func() {
		client.CommandTimeout = 2 * time.Second
		_ = client.Quit() // A failure here does not affect delivery.
	}()

	if d.Username != "" {
		auth := sasl.NewPlainClient("", d.Username, conn.Password)
		if conn.OAuth != nil {
			auth = mailio.XOAuth2{Username: d.Username, Token: conn.Password}
		} else if !client.SupportsAuth(sasl.Plain) && client.SupportsAuth(sasl.Login) {
			auth = sasl.NewLoginClient(d.Username, conn.Password)
		}
		if err := client.Auth(auth); err != nil {
			return server.LoginRefused(conn, err)
		}
	}
	if err := client.Mail(envelope.From.Address, nil); err != nil {
		return fmt.Errorf("%s did not accept mail from %s: %w", server.Address(), envelope.From.Address, err)
	}
	for _, to := range envelope.To {
		if err := client.Rcpt(to.Address, nil); err != nil {
			return fmt.Errorf("%s did not accept mail to %s: %w", server.Address(), to.Address, err)
		}
	}
	return f(client, envelope)
}
