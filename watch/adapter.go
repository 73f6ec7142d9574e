package watch

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/belay/belay/harness"
)

// Adapter holds the methods that sources and destinations have in common.
//
// An adapter is a struct whose exported fields are its options. The options are
// stored as JSON, so they must name the place where a secret is kept, and never
// contain the secret. An adapter's errors are shown to the watch's owner, so they
// must not contain secrets either.
type Adapter interface {
	// Type is the adapter's name in a watch file.
	Type() string
	// String describes the adapter to a person, in a few words.
	String() string
	// Validate checks the options, without I/O.
	Validate() error
}

// Adapters lists the sources and destinations that a watch may use. Each value is
// a prototype: Belay makes a shallow copy of it, and decodes the watch's options
// into the copy. A prototype's unexported fields can therefore carry your
// program's own clients.
type Adapters struct {
	Sources      []Source
	Destinations []Destination
}

// Source is something that a watch reads, such as a mailbox. Its methods may be
// called concurrently, on any worker, and more than once with the same cursor.
type Source interface {
	Adapter
	// Start checks that the source can be read, and returns the position after its
	// newest event.
	Start(ctx context.Context, env Env) (Position, error)
	// Read returns the page that follows the cursor. It may return a partial page
	// together with an error. The watch keeps that page if its Cursor is set.
	Read(ctx context.Context, env Env, cursor string) (Page, error)
}

// Position is a place in a source.
type Position struct {
	// Stream identifies what is being read, such as one mailbox. When a watch is
	// updated, it keeps its cursor only if the stream is unchanged.
	Stream string
	// Cursor marks the position. Only the source interprets it.
	Cursor string
	// Past optionally lists the IDs of the last events before the cursor. The watch
	// records them as seen, so it does not report them if a later page includes them.
	Past []string
}

// Page is a batch of events from a source, oldest first. The watch stores a page
// and its cursor in one transaction.
type Page struct {
	// Events may include events that were returned before, and the watch drops those.
	// It remembers an ID for at least 30 days, and forgets old IDs only when it has
	// read to the end of the source.
	Events []Event
	// Skipped holds the IDs of items that the source read but does not report, such as
	// deleted messages.
	Skipped []string
	// Cursor is the position after this page. It must never be earlier than the cursor
	// that was passed to Read.
	Cursor string
	// More says that another page is ready.
	More bool
	// KeepIDs has the watch forget no ID, because the source may repeat any of them at any time.
	KeepIDs bool
}

// Receiver is a [Source] whose events arrive as HTTP requests.
type Receiver interface {
	// Receive returns the event in a request. If the request is not authentic, its error must
	// match [ErrNotAuthentic]. A request that is repeated must give the same event ID.
	Receive(env Env, header http.Header, body []byte) (Event, error)
}

// ErrNotAuthentic marks a request whose signature is missing, wrong or too old.
var ErrNotAuthentic = errors.New("the request is not authentic")

// Listener is a [Source] that can keep a connection open to hear of new events, so that the watch
// need not wait for its next poll.
type Listener interface {
	// Listens reports whether the source's options ask for that.
	Listens() bool
	// Listen calls changed whenever the source may have new events, until ctx ends or the
	// connection is lost.
	Listen(ctx context.Context, env Env, changed func()) error
}

// Subscriber is a [Source] that can ask its service to push a notification when
// there are new events, so that the watch need not wait for its next poll.
type Subscriber interface {
	// Subscribe starts or renews the subscription and returns its expiry. It returns
	// the zero time if the source's options do not ask for a subscription.
	Subscribe(ctx context.Context, env Env) (time.Time, error)
	Unsubscribe(ctx context.Context, env Env) error
}

// Destination is where digests go.
type Destination interface {
	Adapter
	// Check tests, as far as it can without sending anything, whether Send would work.
	Check(ctx context.Context, env Env) error
	// Send delivers a digest. If the digest certainly did not arrive, Send must wrap
	// its error with [NotSent], and the watch tries again later. After any other
	// error, or a crash, the digest may have arrived. The watch then asks a person
	// what to do, unless the destination is a [Repeater] or a [Reconciler].
	Send(ctx context.Context, env Env, delivery Delivery) error
}

// Repeater is a [Destination] whose receiver may be able to drop duplicates.
type Repeater interface {
	// Repeatable reports whether sending a digest twice has the same effect as sending
	// it once.
	Repeatable() bool
}

// Reconciler is a [Destination] that can find out afterwards whether a digest
// arrived.
type Reconciler interface {
	// Reconcile returns nil if the digest arrived, and an error from [NotSent] if it
	// certainly did not. After any other error, it is called again later.
	Reconcile(ctx context.Context, env Env, delivery Delivery) error
}

// Delivery is a digest together with the record of the attempts to send it.
type Delivery struct {
	Digest
	// Dispatched is when the latest attempt to send it began.
	Dispatched time.Time
	// Note is the text that an earlier attempt passed to SaveNote, if any.
	Note string
	// SaveNote durably stores what Reconcile will need, such as the ID of a draft. It
	// can be called only once for each digest. If it fails, Send must return without
	// sending.
	SaveNote func(ctx context.Context, note string) error
}

// NotSent marks an error as proof that a digest did not arrive. The result
// matches [harness.ErrNotApplied].
func NotSent(err error) error { return notSent{err} }

type notSent struct{ error }

func (e notSent) Unwrap() []error { return []error{e.error, harness.ErrNotApplied} }

// BusyError is a temporary failure, such as a rate limit. The watch waits and
// tries again.
type BusyError struct {
	Err error
	// RetryAfter is how long the service asked its client to wait, or zero if it did
	// not say.
	RetryAfter time.Duration
}

func (e *BusyError) Error() string { return e.Err.Error() }
func (e *BusyError) Unwrap() error { return e.Err }

// MailServer holds the connection settings of an IMAP or SMTP server.
type MailServer struct {
	Host string `json:"host"`
	// Port defaults to the protocol's standard port for the chosen kind of TLS.
	Port int `json:"port,omitempty"`
	// TLS is "implicit", "starttls" or "none". The default is "implicit" if Port is
	// unset or is the protocol's implicit TLS port (993 or 465), and otherwise
	// "starttls". With "none", a password can be sent only to the local machine.
	TLS string `json:"tls,omitempty"`
	// CAFile names a file of PEM certificates to trust instead of the system's.
	CAFile string `json:"ca_file,omitempty"`

	Username string `json:"username,omitempty"`
	// PasswordFile or PasswordEnv says where the worker finds the password.
	PasswordFile string `json:"password_file,omitempty"`
	PasswordEnv  string `json:"password_env,omitempty"`
	// TokenFile names a file with an OAuth token in JSON, with which to log in instead. To be
	// refreshed, it also needs client_id, token_uri and any client_secret.
	TokenFile string `json:"token_file,omitempty"`
}
