package watch

import (
	"context"
	"time"

	"github.com/belay/belay/harness"
)

// Adapter is what sources and destinations share. An adapter is a struct whose
// exported fields are its options. They are stored as JSON, so they name
// secrets and never hold them. Its errors are shown to the watch's owner, and
// must hold no secret either.
type Adapter interface {
	// Type is the adapter's name in a watch file.
	Type() string
	// String describes it to people, in a few words.
	String() string
	// Validate checks the options, without I/O.
	Validate() error
}

// Adapters are the types that a watch may name. Each is an example, over a
// shallow copy of which a watch's options are decoded; so its unexported fields
// can carry a program's own clients.
type Adapters struct {
	Sources      []Source
	Destinations []Destination
}

// Source is something to watch. Its methods may be called concurrently, on any
// worker, and again for the same cursor.
type Source interface {
	Adapter
	// Start checks that the source can be read, and returns its present end.
	Start(ctx context.Context, env Env) (Position, error)
	// Read returns the next page after a cursor. With an error it may still
	// return as much of a page as it has read, if the page has a cursor.
	Read(ctx context.Context, env Env, cursor string) (Page, error)
}

// Position is a place in a source.
type Position struct {
	// Stream names what is being read, such as one mailbox. An update to a watch
	// keeps its cursor if the stream stays the same.
	Stream string
	// Cursor means something only to the source.
	Cursor string
	// Past may hold the IDs of the last events before the cursor, if a later
	// page could otherwise pass them off as new.
	Past []string
}

// Page is a part of a source, oldest first. It is stored whole or not at all.
type Page struct {
	// Events may repeat earlier ones: an ID is remembered for 30 days, and
	// beyond that until the watch has read to the end.
	Events []Event
	// Skipped holds the IDs of what was passed over, such as deleted messages.
	Skipped []string
	// Cursor is the place after this page, and never before the one asked for.
	Cursor string
	// More says that another page is ready.
	More bool
}

// Subscriber is a [Source] that can ask to be told of news between polls.
type Subscriber interface {
	// Subscribe starts or renews the subscription and returns its expiry, or
	// the zero time if the options ask for none.
	Subscribe(ctx context.Context, env Env) (time.Time, error)
	Unsubscribe(ctx context.Context, env Env) error
}

// Destination is where digests go.
type Destination interface {
	Adapter
	// Check finds out what it can about whether sending would work, and sends
	// nothing.
	Check(ctx context.Context, env Env) error
	// Send delivers a digest. If it certainly did not, the error must come from
	// [NotSent], and the digest is tried again later. After any other error or
	// a crash it may have arrived, so a person is asked, unless the destination
	// is a [Repeater] or a [Reconciler].
	Send(ctx context.Context, env Env, delivery Delivery) error
}

// Repeater is a [Destination] that may be able to drop duplicates.
type Repeater interface {
	// Repeatable reports whether sending a digest twice is as good as once.
	Repeatable() bool
}

// Reconciler is a [Destination] that can find out what became of a send.
type Reconciler interface {
	// Reconcile returns nil if the digest arrived, and an error from [NotSent]
	// if it certainly did not. After any other error it is asked again later.
	Reconcile(ctx context.Context, env Env, delivery Delivery) error
}

// Delivery is a digest on its way.
type Delivery struct {
	Digest
	// Dispatched is when the latest attempt to send it began.
	Dispatched time.Time
	// Note is what an earlier attempt saved, or empty.
	Note string
	// SaveNote stores what Reconcile will need, such as a draft's ID. It works
	// once for a digest; if it fails, Send must not go on.
	SaveNote func(ctx context.Context, note string) error
}

// NotSent marks an error as proof that a digest did not arrive. The result
// matches [harness.ErrNotApplied].
func NotSent(err error) error { return notSent{err} }

type notSent struct{ error }

func (e notSent) Unwrap() []error { return []error{e.error, harness.ErrNotApplied} }

// BusyError is a failure that waiting will mend, such as a rate limit.
type BusyError struct {
	Err error
	// RetryAfter is the wait that the service asked for, if it did.
	RetryAfter time.Duration
}

func (e *BusyError) Error() string { return e.Err.Error() }
func (e *BusyError) Unwrap() error { return e.Err }

// MailServer is how to reach an IMAP or SMTP server.
type MailServer struct {
	Host string `json:"host"`
	// Port defaults to the protocol's usual one for the kind of TLS.
	Port int `json:"port,omitempty"`
	// TLS is "implicit", "starttls" or "none". The default is implicit on ports
	// 993 and 465 or with no port, and otherwise starttls. A password is sent
	// without TLS only to this machine.
	TLS string `json:"tls,omitempty"`
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string `json:"ca_file,omitempty"`

	Username string `json:"username,omitempty"`
	// PasswordFile or PasswordEnv says where the worker finds the password.
	PasswordFile string `json:"password_file,omitempty"`
	PasswordEnv  string `json:"password_env,omitempty"`
}
