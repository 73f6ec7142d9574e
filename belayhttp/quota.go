package belayhttp

import (
	"maps"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

// maxAllStreams limits the streams of all callers together, because each stream polls
// the store.
const maxAllStreams = 1024

// quotas limits each caller's requests and open streams, in this process.
type quotas struct {
	perMinute, maxStreams int

	mu         sync.Mutex
	buckets    map[caller]*rate.Limiter
	swept      time.Time
	streams    map[caller]int
	allStreams int
}

func newQuotas(perMinute, maxStreams int) *quotas {
	return &quotas{perMinute: perMinute, maxStreams: maxStreams, buckets: map[caller]*rate.Limiter{}, streams: map[caller]int{}}
}

// request counts one request against the caller's rate limit. A caller may use a
// whole minute's allowance at once.
func (q *quotas) request(who caller, now time.Time) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if now.Sub(q.swept) > time.Minute {
		// A full bucket behaves like a new one, so it can be forgotten.
		maps.DeleteFunc(q.buckets, func(_ caller, b *rate.Limiter) bool { return b.TokensAt(now) >= float64(q.perMinute) })
		q.swept = now
	}
	if q.buckets[who] == nil {
		q.buckets[who] = rate.NewLimiter(rate.Limit(q.perMinute)/60, q.perMinute)
	}
	if q.buckets[who].AllowN(now, 1) {
		return nil
	}
	p := refuse(http.StatusTooManyRequests, "rate_limited", "the limit is %d requests a minute", q.perMinute)
	p.retryAfter = time.Minute / time.Duration(q.perMinute)
	return p
}

// stream counts a stream as open until release is called.
func (q *quotas) stream(who caller) (release func(), err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.streams[who] >= q.maxStreams || q.allStreams >= maxAllStreams {
		p := refuse(http.StatusTooManyRequests, "too_many_streams",
			"a user may have %d streams open, and a server %d: close one, or try again", q.maxStreams, maxAllStreams)
		p.retryAfter = time.Second
		return nil, p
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
