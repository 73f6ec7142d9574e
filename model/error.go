package model

import "time"

// ErrorKind says what Belay should do about a failed call.
type ErrorKind string

// The kinds of failure.
const (
	// Transient failures, such as overload or a cut stream, are retried with
	// backoff. If they persist, Belay moves to the next fallback model, and after the
	// last one it pauses the run.
	Transient ErrorKind = "transient"
	// Unreachable means that no connection could be made. It is retried like a
	// transient failure. Until the model has answered once, a wrong address is
	// more likely than an outage, so Belay gives up sooner.
	Unreachable ErrorKind = "unreachable"
	// Overflow means that the request exceeds the context window. Belay
	// compacts the conversation and tries once more.
	Overflow ErrorKind = "overflow"
	// Mistake means that the provider rejected the model's own output, such as an
	// unreadable tool call. Belay tells the model and lets it try a few more times.
	Mistake ErrorKind = "mistake"
	// Permanent failures end the run, unless they have a [Cause] that a person can mend.
	Permanent ErrorKind = "permanent"
)

// Cause names what is wrong, if time or a person can mend it. It becomes the reason for
// which a run pauses.
type Cause string

// The causes. All but RateLimited belong to [Permanent] failures.
const (
	RateLimited Cause = "rate_limited"
	// BadKey also stands for a key that is missing.
	BadKey   Cause = "bad_key"
	NoCredit Cause = "no_credit"
	// BadAddress means that the address is missing, or that what answers there is not
	// the provider, such as the sign-in page of a network.
	BadAddress Cause = "bad_address"
	// BadModel means that the provider does not have the model, or cannot run it.
	BadModel Cause = "bad_model"
)

// Error is a classified failure of a [Provider]. Any other error that a provider
// returns, except the context's own error, counts as [Permanent].
type Error struct {
	Kind ErrorKind
	// Message says, in one line, what failed and how to fix it. It is stored
	// and shown, so it must hold no credential.
	Message string
	// RetryAfter is the delay that the provider asked for, if any.
	RetryAfter time.Duration
	// Rejected marks a [Permanent] failure in which the provider refused the
	// request's content, and not the key, the account or the model's name. Belay
	// then tries again without the content that may have caused it, such as a new
	// image.
	Rejected bool
	// Cause is optional. A [Permanent] failure that has one pauses a run that has
	// already done work, instead of ending it.
	Cause Cause
}

func (e *Error) Error() string { return e.Message }
