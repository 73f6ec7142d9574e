// Package gmail watches a Gmail mailbox, and sends digests from one, through the
// Gmail API.
//
// GMAIL_BASE_URL, if set, takes the place of Google's API hosts. The package is
// tested against a fake of the API, and has not been tried against Gmail itself.
package gmail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/oauth2"
	api "google.golang.org/api/gmail/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/belay/belay/internal/clip"
	"github.com/belay/belay/internal/fielderr"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/mailio"
)

const me = "me"

func baseURL(google string) string {
	return strings.TrimSuffix(cmp.Or(os.Getenv("GMAIL_BASE_URL"), google), "/")
}

func validateAccount(mailbox, tokenFile string) error {
	if address, err := mailio.ParseAddress(mailbox); err != nil {
		return fielderr.At(err, "mailbox")
	} else if address.Address != mailbox {
		return fielderr.At(fmt.Errorf("write the address alone: %s", address.Address), "mailbox")
	}
	if tokenFile == "" {
		return fielderr.At(errors.New(`is required: "belay watch auth gmail" makes one`), "token_file")
	}
	return nil
}

// session is the API for one mailbox, for the length of one call.
type session struct {
	*api.UsersService
	env   watch.Env
	token *token
	// historyID is the mailbox's when the session began.
	historyID uint64
}

func newService(ctx context.Context, token *oauth2.Token) (*api.Service, error) {
	client := &http.Client{Transport: &oauth2.Transport{Source: oauth2.StaticTokenSource(token)}, Timeout: time.Minute}
	return api.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(baseURL("https://gmail.googleapis.com")+"/"))
}

// connect checks each time that the token is the mailbox's, since its file can
// be replaced.
func connect(ctx context.Context, env watch.Env, mailbox, tokenFile string) (*session, error) {
	token, err := readToken(env, tokenFile)
	if err != nil {
		return nil, err
	}
	access, err := token.access(ctx)
	if err != nil {
		return nil, err
	}
	service, err := newService(ctx, access)
	if err != nil {
		return nil, err
	}
	s := &session{UsersService: service.Users, env: env, token: token}
	profile, err := s.GetProfile(me).Context(ctx).Do()
	if err != nil {
		return nil, s.explain("read the profile", err)
	}
	if !strings.EqualFold(profile.EmailAddress, mailbox) {
		return nil, fmt.Errorf("%s is the token of %s, not of %s: correct mailbox, or %s", token.path, profile.EmailAddress, mailbox, token.fix())
	}
	s.historyID = profile.HistoryId
	return s, nil
}

// status returns the HTTP status with which Gmail refused a call, or zero.
func status(err error) int {
	if refusal, ok := errors.AsType[*googleapi.Error](err); ok {
		return refusal.Code
	}
	return 0
}

// explain says what a call's failure means, and marks it if waiting will help.
func (s *session) explain(doing string, err error) error {
	refusal, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		return &watch.BusyError{Err: fmt.Errorf("%s: no answer from Gmail: %w", doing, err)}
	}
	because := func(reasons ...string) bool {
		return slices.ContainsFunc(refusal.Errors, func(item googleapi.ErrorItem) bool { return slices.Contains(reasons, item.Reason) })
	}
	err = fmt.Errorf("%s: Gmail answered %d: %s", doing, refusal.Code, clip.Line(cmp.Or(refusal.Message, http.StatusText(refusal.Code)), 300))
	switch {
	case refusal.Code == http.StatusTooManyRequests, refusal.Code >= 500, because("rateLimitExceeded", "userRateLimitExceeded", "dailyLimitExceeded"):
		seconds, _ := strconv.ParseUint(refusal.Header.Get("Retry-After"), 10, 31)
		return &watch.BusyError{Err: err, RetryAfter: time.Duration(seconds) * time.Second}
	case refusal.Code == http.StatusUnauthorized:
		err = fmt.Errorf("Gmail no longer accepts the token in %s: %s", s.token.path, s.token.fix()) //nolint:staticcheck // It starts with a name.
		if s.token.discardAccess() {
			return &watch.BusyError{Err: err}
		}
	case because("insufficientPermissions"):
		return fmt.Errorf("%w: %s, with --send if the watch sends through Gmail", err, s.token.fix())
	}
	return err
}
