package httpserver

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// maxAllStreams limits the streams of all callers together, and so the memory that
// their buffers take.
const maxAllStreams = 1024

// Caller is the user who has sent a request.
type Caller struct{ Tenant, User string }

// QuotaError refuses a request that is over a limit.
type QuotaError struct {
	// Code is "rate_limited" or "too_many_streams".
	Code, Message string
	RetryAfter    time.Duration
}

func (e *QuotaError) Error() string { return e.Message }

// Quotas limits each caller's requests and open streams, in this process.
type Quotas struct {
	perMinute, maxStreams int

	mu         sync.Mutex
	buckets    map[Caller]*rate.Limiter
	swept      time.Time
	streams    map[Caller]int
	allStreams int
}

// NewQuotas returns quotas with these limits for each caller.
func NewQuotas(perMinute, maxStreams int) *Quotas {
	return &Quotas{perMinute: perMinute, maxStreams: maxStreams, buckets: map[Caller]*rate.Limiter{}, streams: map[Caller]int{}}
}

// Request counts one request against the caller's rate limit. A caller may use a
// whole minute's allowance at once.
func (q *Quotas) Request(who Caller, now time.Time) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if now.Sub(q.swept) > time.Minute {
		// A full bucket behaves like a new one, so it can be forgotten.
		maps.DeleteFunc(q.buckets, func(_ Caller, b *rate.Limiter) bool { return b.TokensAt(now) >= float64(q.perMinute) })
		q.swept = now
	}
	if q.buckets[who] == nil {
		q.buckets[who] = rate.NewLimiter(rate.Limit(q.perMinute)/60, q.perMinute)
	}
	if q.buckets[who].AllowN(now, 1) {
		return nil
	}
	return &QuotaError{"rate_limited", fmt.Sprintf("the limit is %d requests a minute", q.perMinute), time.Minute / time.Duration(q.perMinute)}
}

// Stream counts a stream as open until release is called.
func (q *Quotas) Stream(who Caller) (release func(), err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.streams[who] >= q.maxStreams || q.allStreams >= maxAllStreams {
		message := fmt.Sprintf("a user may have %d streams open, and a server %d: close one, or try again", q.maxStreams, maxAllStreams)
		return nil, &QuotaError{"too_many_streams", message, time.Second}
	}
	q.streams[who]++
	q.allStreams++
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.allStreams--
		q.streams[who]--
		if q.streams[who] == 0 {
			delete(q.streams, who)
		}
	}, nil
}
