// Package web lets an agent read web pages. Start with [Fetch].
package web

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	htmltomarkdown "github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/table"
	"golang.org/x/net/html/charset"

	"github.com/belay/belay/approvals"
	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/text/clip"
	"github.com/belay/belay/internal/toolname"
)

const (
	maxURLBytes  = 4096
	maxPageBytes = 4 << 20
	maxRedirects = 10
	fetchTimeout = 30 * time.Second
)

//go:embed fetch_url.md
var fetchDescription string

// Fetch provides the fetch_url tool, which returns a page as Markdown. Policies see the host of
// each call, and by default a person is asked.
//
// The tool refuses loopback, private and link-local addresses, unless a rule of the run's
// policies names the host. It follows a redirect only on the same host. For any other, it tells
// the model the new URL, so that the policies judge that host too.
type Fetch struct {
	// ID defaults to "web".
	ID string `json:"id,omitempty"`
}

// Describe implements [harness.Ability].
func (f Fetch) Describe() (harness.Description, error) {
	return harness.Description{ID: cmp.Or(f.ID, "web"), Tools: []string{toolname.FetchURL}}, nil
}

// Bind implements [harness.Ability].
func (Fetch) Bind(_ context.Context, env *harness.Env) (harness.Binding, error) {
	f := fetcher{env}
	return harness.Binding{Tools: []harness.Tool{
		harness.NewTool(toolname.FetchURL, strings.TrimSpace(fetchDescription), harness.Network, f.fetch, harness.Inspect(f.inspect), harness.Repeatable()),
	}}, nil
}

type fetchArgs struct {
	URL string `json:"url"`
}

func (in fetchArgs) parse() (*url.URL, error) {
	target, err := url.Parse(strings.TrimSpace(in.URL))
	if err != nil || len(in.URL) > maxURLBytes || !isWeb(target) || target.User != nil {
		return nil, &harness.Failure{
			Kind: harness.FailInvalidArguments, Message: "that is not a web address, or it holds a login", Recovery: "Give a URL that starts with https://.",
		}
	}
	return target, nil
}

func isWeb(u *url.URL) bool { return (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" }

type fetcher struct{ env *harness.Env }

func (f fetcher) inspect(_ context.Context, in fetchArgs) (harness.Intent, error) {
	target, err := in.parse()
	if err != nil {
		return harness.Intent{}, err
	}
	// If commands have the network, this call can do nothing that one of them could not.
	reach := approvals.Reach{Hosts: []string{strings.ToLower(target.Host)}, Contained: f.env.AllowNetwork}
	return harness.Intent{Summary: clip.Line(target.String(), 200), Detail: target.String(), Reach: reach}, nil
}

func (f fetcher) fetch(ctx context.Context, in fetchArgs) (string, error) {
	target, err := in.parse()
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, target.String(), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Accept", "text/markdown, text/html;q=0.9, text/*;q=0.8, */*;q=0.5")
	request.Header.Set("User-Agent", "Belay")

	named := f.env.NamesHost != nil && f.env.NamesHost(target.Host)
	client := http.Client{Transport: newTransport(environ.Of(f.env.Environ), named), CheckRedirect: stayOnHost}
	response, err := client.Do(request)
	if failure, ok := errors.AsType[*harness.Failure](err); ok {
		return "", failure
	} else if err != nil {
		return "", &harness.Failure{Kind: "unreachable", Message: err.Error(), Recovery: "Check the URL, or go on without the page."}
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return "", &harness.Failure{Kind: "http_status", Message: "the server answered " + clip.Line(response.Status, 100)}
	}
	return readPage(ctx, response)
}

func stayOnHost(next *http.Request, earlier []*http.Request) error {
	switch {
	case len(earlier) >= maxRedirects:
		return &harness.Failure{Kind: "redirect", Message: fmt.Sprintf("the page redirects more than %d times", maxRedirects)}
	case !isWeb(next.URL) || !strings.EqualFold(next.URL.Host, earlier[0].URL.Host):
		return &harness.Failure{
			Kind: "redirect", Message: "the page redirects to another host: " + clip.Line(next.URL.Redacted(), maxURLBytes),
			Recovery: "If you want that page, fetch its URL.",
		}
	}
	return nil
}

// readPage returns the text of a response, as Markdown if it is HTML.
func readPage(ctx context.Context, response *http.Response) (string, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, maxPageBytes+1))
	if err != nil || len(body) == 0 {
		return "[the page is empty]", err
	}
	var note string
	if len(body) > maxPageBytes {
		body, note = body[:maxPageBytes], fmt.Sprintf("\n[only the first %d MiB were read]", maxPageBytes>>20)
	}
	contentType := cmp.Or(response.Header.Get("Content-Type"), http.DetectContentType(body))
	mediaType, parameters, _ := mime.ParseMediaType(contentType)
	isHTML := strings.Contains(mediaType, "html")
	if !isHTML && !strings.HasPrefix(http.DetectContentType(body), "text/") {
		return "", &harness.Failure{Kind: "not_text", Message: fmt.Sprintf("the URL holds %s, which is not text", clip.Line(mediaType, 100))}
	}
	if !isHTML && parameters["charset"] == "" {
		contentType = "text/plain; charset=utf-8"
	}
	encoding, _, _ := charset.DetermineEncoding(body, contentType)
	decoded, err := encoding.NewDecoder().Bytes(body)
	text := string(decoded)
	if err == nil && isHTML {
		converter := htmltomarkdown.NewConverter(htmltomarkdown.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin(), table.NewTablePlugin()))
		text, err = converter.ConvertString(text, htmltomarkdown.WithDomain(response.Request.URL.String()), htmltomarkdown.WithContext(ctx))
	}
	return strings.ReplaceAll(text, "\x00", "") + note, err
}
