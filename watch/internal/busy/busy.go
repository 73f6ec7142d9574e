// Package busy reads the answer of an HTTP server that asks to be tried again later.
package busy

import (
	"net/http"
	"strconv"
	"time"

	"github.com/belay/belay/watch"
)

// Error marks an error as temporary, with the seconds in the response's Retry-After, if it has any.
func Error(err error, header http.Header) *watch.BusyError {
	seconds, _ := strconv.ParseUint(header.Get("Retry-After"), 10, 31)
	return &watch.BusyError{Err: err, RetryAfter: time.Duration(seconds) * time.Second}
}
