// Package gmail reads a mailbox for a watch, and sends digests, through the Gmail
// API. Start at [Source] and [Destination]. [Authorize] gets the token that both
// need, and [PushHandler] receives Gmail's push notifications.
//
// If GMAIL_BASE_URL is set, it replaces Google's API hosts. The package is tested
// against a fake of the API, and has not been tried against Gmail itself.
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
	"strings"
	"time"

	"golang.org/x/oauth2"
	api "google.golang.org/api/gmail/v1"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/watch"
	"github.com/belay/belay/watch/internal/busy"
	"github.com/belay/belay/watch/internal/mailio"
	"github.com/belay/belay/watch/internal/oauthtoken"
)

// me is the user ID that the Gmail API takes to mean the owner of the token.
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

// connection is an authenticated API client for one mailbox. It lasts for one call
// to an adapter's method.
type connection struct {
	*api.UsersService
	env   watch.Env
	token *oauthtoken.File
	// historyID is the mailbox's latest history ID at the time of connecting.
	historyID uint64
}

func newService(ctx context.Context, token *oauth2.Token) (*api.Service, error) {
	client := &http.Client{Transport: &oauth2.Transport{Source: oauth2.StaticTokenSource(token)}, Timeout: time.Minute}
	return api.NewService(ctx, option.WithHTTPClient(client), option.WithEndpoint(baseURL("https://gmail.googleapis.com")+"/"))
}

// connect reads the token file and returns a connection. It checks on every call
// that the token belongs to the mailbox, because the file can be replaced at any
// time.
func connect(ctx context.Context, env watch.Env, mailbox, tokenFile string) (*connection, error) {
	token, err := oauthtoken.Read(env, tokenFile, fmt.Sprintf(`run "belay watch auth gmail --client CLIENT.json --token-file %s"`, env.Path(tokenFile)))
	if err != nil {
		return nil, err
	}
	access, err := token.Access(ctx)
	if err != nil {
		return nil, err
	}
	service, err := newService(ctx, access)
	if err != nil {
		return nil, err
	}
	s := &connection{UsersService: service.Users, env: env, token: token}
	profile, err := s.GetProfile(me).Context(ctx).Do()
	if err != nil {
		return nil, s.explain("read the profile", err)
	}
	if !strings.EqualFold(profile.EmailAddress, mailbox) {
		return nil, fmt.Errorf("%s is the token of %s, not of %s: correct mailbox, or %s", token.Path, profile.EmailAddress, mailbox, token.Advice)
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

// explain turns a failed API call into an error for the watch's owner. It returns
// a [*watch.BusyError] if trying again later may help.
func (s *connection) explain(doing string, err error) error {
	refusal, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		if failure, ok := errors.AsType[*url.Error](err); ok {
			err = failure.Err
		}
		return &watch.BusyError{Err: fmt.Errorf("%s: no answer from Gmail: %w", doing, err)}
	}
	hasReason := func(reasons ...string) bool {
		return slices.ContainsFunc(refusal.Errors, func(item googleapi.ErrorItem) bool { return slices.Contains(reasons, item.Reason) })
	}
	err = fmt.Errorf("%s: Gmail answered %d: %s", doing, refusal.Code, clip.Line(cmp.Or(refusal.Message, http.StatusText(refusal.Code)), 300))
	switch {
	case refusal.Code == http.StatusTooManyRequests, refusal.Code >= 500, hasReason("rateLimitExceeded", "userRateLimitExceeded", "dailyLimitExceeded"):
		return busy.Error(err, refusal.Header)
	case refusal.Code == http.StatusUnauthorized:
		err = fmt.Errorf("Gmail no longer accepts the token in %s: %s", s.token.Path, s.token.Advice) //nolint:staticcheck // It starts with a name.
		if s.token.DiscardAccess() {
			return &watch.BusyError{Err: err}
		}
	case hasReason("insufficientPermissions"):
		return fmt.Errorf("%w: %s, with --send if the watch sends through Gmail", err, s.token.Advice)
	}
	return err
}
