package belayhttp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/belay/belay/internal/httperror"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/wire"
)

// maxBodyBytes is enough for the longest valid input, even if every character is
// escaped.
const maxBodyBytes = wire.MaxSignalBytes

// decode reads the request's JSON body, and refuses unknown fields. An empty body is
// valid and sets no field.
func (c *call) decode(body any) error {
	decoder := json.NewDecoder(http.MaxBytesReader(c.w, c.r.Body, maxBodyBytes))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(body)
	if err == nil {
		if _, err = decoder.Token(); err == nil {
			return badRequest("the body must be one JSON object, with nothing after it")
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return refuse(http.StatusRequestEntityTooLarge, "too_large", "the body is over %d bytes", maxBodyBytes)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return badRequest("the body has a JSON %s that does not fit at %q: see /v1/openapi.json", wrong.Value, "."+wrong.Field)
	}
	return badRequest("the body is not valid: %v", err)
}

func (c *call) respond(status int, body any) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	_, _ = c.w.Write(append(encoded, '\n')) // A write fails only if the caller has disconnected.
	return nil
}

// problem is an error in the form that is sent to the caller.
type problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`

	status     int
	retryAfter time.Duration
}

type errorBody struct {
	Error *problem `json:"error"`
}

func (p *problem) Error() string { return p.Message }

func refuse(status int, code, format string, args ...any) *problem {
	return &problem{Code: code, Message: clip.Line(fmt.Sprintf(format, args...), 1024), status: status}
}

func badRequest(format string, args ...any) *problem {
	return refuse(http.StatusBadRequest, "invalid_request", format, args...)
}

func (c *call) fail(err error) {
	p := c.explain(err)
	if p.status == http.StatusUnauthorized {
		c.w.Header().Set("WWW-Authenticate", "Bearer")
	}
	if p.retryAfter > 0 {
		c.w.Header().Set("Retry-After", strconv.Itoa(int(math.Ceil(p.retryAfter.Seconds()))))
	}
	_ = c.respond(p.status, errorBody{p}) // Encoding two strings cannot fail.
}

// explain converts an error to the problem that the caller sees. An unexpected error
// may name hosts and accounts, so it is logged and the caller gets a general message.
func (c *call) explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if answer, expected := httperror.For(err); expected {
		p := refuse(answer.Status, answer.Code, "%s", answer.Message)
		p.retryAfter = answer.RetryAfter
		return p
	}
	switch {
	case errors.Is(err, context.DeadlineExceeded), errors.Is(c.ctx.Err(), context.DeadlineExceeded):
		return refuse(http.StatusGatewayTimeout, "timeout", "no answer came in time, and the request may still take effect: send it again with the same id")
	case c.r.Context().Err() == nil:
		c.options.Logger.Error("an API request failed", zap.String("route", c.r.Pattern), zap.String("tenant", c.caller.Tenant), zap.Error(err))
	}
	return refuse(http.StatusServiceUnavailable, "unavailable", "the request failed on the server: send it again with the same id")
}
