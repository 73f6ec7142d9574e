// Package httperror gives each of Belay's errors its HTTP status, for both the API and the console.
package httperror

import (
	"errors"
	"net/http"
	"time"

	"github.com/belay/belay"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/httpserver"
	"github.com/belay/belay/internal/offer"
	"github.com/belay/belay/internal/wire"
)

// Answer is what a caller is told of an error.
type Answer struct {
	Status int
	// Code is the error's name in the API.
	Code, Message string
	// RetryAfter is zero unless waiting helps.
	RetryAfter time.Duration
}

// For returns the answer to an error. It reports false for an unexpected error, which may name hosts
// and accounts, and so must not be shown.
func For(err error) (_ Answer, expected bool) {
	if over, ok := errors.AsType[*httpserver.QuotaError](err); ok {
		return Answer{Status: http.StatusTooManyRequests, Code: over.Code, Message: over.Message, RetryAfter: over.RetryAfter}, true
	}
	if rejection, ok := errors.AsType[*harness.Rejection](err); ok {
		return Answer{Status: statusOfRejection(rejection.Reason), Code: rejection.Reason, Message: rejection.Message}, true
	}
	status, code := classify(err)
	return Answer{Status: status, Code: code, Message: err.Error()}, status != 0
}

func statusOfRejection(reason string) int {
	switch reason {
	case harness.RejectInvalid:
		return http.StatusBadRequest
	case harness.RejectWrongReviewer:
		return http.StatusForbidden
	}
	return http.StatusConflict
}

func classify(err error) (status int, code string) {
	refusal, refused := errors.AsType[*offer.Refusal](err)
	switch {
	case refused && refusal.Forbidden:
		return http.StatusForbidden, "forbidden"
	case errors.Is(err, belay.ErrNotFound), errors.As(err, new(*belay.GapError)):
		return http.StatusNotFound, "not_found"
	case refused, errors.Is(err, belay.ErrInvalid):
		return http.StatusBadRequest, "invalid_request"
	case errors.As(err, new(*belay.ConflictError)):
		return http.StatusConflict, "files_conflict"
	case errors.As(err, new(wire.BranchError)):
		return http.StatusConflict, "push_failed"
	case errors.Is(err, belay.ErrSessionConflict):
		return http.StatusConflict, "session_conflict"
	}
	return 0, ""
}
