// Package endpoint finds the URL that a source or a destination names. The path of such a URL is
// often a secret, so errors and descriptions show only its host.
package endpoint

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/belay/belay/internal/config/fielderr"
	"github.com/belay/belay/watch"
)

// Endpoint is a URL, or the file or the environment variable that holds one.
type Endpoint struct{ URL, URLFile, URLEnv string }

// String completes a description such as "webhook …".
func (e Endpoint) String() string {
	if target, err := parse(e.URL); err == nil {
		return "at " + target.Host
	}
	return "named by " + cmp.Or(e.URLFile, "$"+e.URLEnv)
}

// Validate checks the options, without I/O.
func (e Endpoint) Validate() error {
	if first := cmp.Or(e.URL, e.URLFile, e.URLEnv); first == "" || first != e.URL+e.URLFile+e.URLEnv {
		return errors.New("give exactly one of url, url_file and url_env")
	}
	if strings.Contains(e.URLFile+e.URLEnv, "://") {
		return errors.New("url_file and url_env name where the URL is kept; the URL itself goes in url")
	}
	if _, err := parse(e.URL); e.URL != "" {
		return fielderr.At(err, "url")
	}
	return nil
}

// Resolve returns the URL.
func (e Endpoint) Resolve(env watch.Env) (*url.URL, error) {
	if e.URL != "" {
		return parse(e.URL)
	}
	text, err := env.Secret(e.URLFile, e.URLEnv)
	if err != nil {
		return nil, err
	}
	target, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("what %s holds %w", cmp.Or(e.URLFile, e.URLEnv), err)
	}
	return target, nil
}

func parse(text string) (*url.URL, error) {
	target, err := url.Parse(strings.TrimSpace(text))
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return nil, errors.New("is not a URL: write it like https://hooks.example.com/path")
	}
	return target, nil
}

// WithoutURL removes the URL that net/http adds to its errors.
func WithoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
