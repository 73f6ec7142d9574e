package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"regexp"
	"slices"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/belay/belay/harness"
)

const (
	maxResources    = 32
	resourceTimeout = 5 * time.Second
)

// Resources is an ability that puts a server's resources into the context of each
// turn. It needs the requirement "mcp:ID", where ID is its ID.
//
// If the server returns anything that was not granted, or any check fails, none of
// its resources is used in that turn, and the user is warned.
type Resources struct {
	// ID defaults to "mcp_resources".
	ID string `json:"id,omitempty"`
	Server

	// ConnectAs, if set, returns the server through which to read as one tenant and user, such as
	// one with that tenant's own address. Leave Server empty then. It is called when a run is bound.
	ConnectAs func(ctx context.Context, who harness.Identity) (Server, error) `json:"-"`
	// ConnectSeconds limits ConnectAs and connecting together, when a run is bound. The default is 5.
	ConnectSeconds int32 `json:"connect_seconds,omitempty"`

	// URIs lists the 1 to 32 resources that may be read. Each must match exactly.
	URIs []string `json:"uris"`
	// MIMETypes lists the types that are accepted, such as text/plain.
	MIMETypes []string `json:"mime_types"`

	// Select, if set, chooses which of the granted URIs to read for the user's
	// request. By default all of them are read. [harness.LoadingFrom] says who is asking.
	Select func(ctx context.Context, query string, granted []string) ([]string, error) `json:"-"`
	// Authorize, if set, is called before a resource is read and again before it is
	// used. Return an error to refuse the resource.
	Authorize func(ctx context.Context, who harness.Identity, uri string) error `json:"-"`
	// Decode, if set, converts a binary resource to text. Without Decode, binary
	// resources are refused.
	Decode func(ctx context.Context, uri, mimeType string, data []byte) (string, error) `json:"-"`
}

// Describe implements [harness.Ability].
func (r Resources) Describe() (harness.Description, error) {
	if len(r.URIs) == 0 || len(r.URIs) > maxResources {
		return harness.Description{}, fmt.Errorf("uris: list 1 to %d resources, not %d", maxResources, len(r.URIs))
	}
	for _, uri := range r.URIs {
		if parsed, err := url.Parse(uri); err != nil || !parsed.IsAbs() {
			return harness.Description{}, fmt.Errorf("uris: %q is not a whole URI, such as docs://guide", uri)
		}
	}
	if len(r.MIMETypes) == 0 {
		return harness.Description{}, errors.New("mime_types: list the types to accept, such as text/plain")
	}
	for _, granted := range r.MIMETypes {
		if !exactType.MatchString(bareType(granted)) {
			return harness.Description{}, fmt.Errorf("mime_types: %q is not one exact type, such as text/plain", granted)
		}
	}
	switch err := r.validate(); {
	case r.ConnectSeconds < 0:
		return harness.Description{}, errors.New("connect_seconds: it cannot be negative")
	case r.ConnectAs == nil && err != nil:
		return harness.Description{}, err
	case r.ConnectAs != nil && (r.URL != "" || len(r.Command) > 0):
		return harness.Description{}, errors.New("set either ConnectAs or a server")
	}
	return harness.Description{ID: r.id(), Requirements: []string{"mcp:" + r.id()}}, nil
}

// Bind implements [harness.Ability]. It connects now, so that starting the server
// does not use up the time that the run's sources share. If the server is down, Bind
// returns a warning, and each turn tries to connect again.
func (r Resources) Bind(ctx context.Context, env *harness.Env) (harness.Binding, error) {
	timeout := cmp.Or(time.Duration(r.ConnectSeconds)*time.Second, resourceTimeout)
	deadline := time.Now().Add(timeout)
	if r.ConnectAs != nil {
		var err error
		if r.Server, err = r.serverFor(ctx, env.Identity, deadline); err != nil {
			return harness.Binding{}, fmt.Errorf("choose the MCP server: %w", err)
		}
		timeout = max(time.Until(deadline).Round(time.Millisecond), time.Millisecond)
	}
	r.Server = r.inRun(env)
	lease := r.lease(env)
	client, err := lease.client()
	if err != nil {
		return harness.Binding{}, err
	}
	load := func(ctx context.Context, query string) ([]harness.Entry, error) {
		entries, err := r.load(ctx, lease, env.Identity, query)
		if err != nil {
			return nil, fmt.Errorf("MCP server %q: %w", r.id(), r.redactError(err))
		}
		return entries, nil
	}
	binding := harness.Binding{Sources: []harness.Source{{ID: r.id(), Load: load}}, Close: lease.close}
	if _, err := client.current(ctx, timeout); err != nil {
		binding.Warnings = []string{fmt.Sprintf("MCP server %q: %v", r.id(), r.redactError(err))}
	}
	return binding, nil
}

func (r Resources) serverFor(ctx context.Context, who harness.Identity, deadline time.Time) (Server, error) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	server, err := r.ConnectAs(ctx, who)
	if err != nil {
		return server, err
	}
	return server, server.validate()
}

func (r Resources) id() string { return cmp.Or(r.ID, "mcp_resources") }

func (r Resources) load(ctx context.Context, lease lease, who harness.Identity, query string) ([]harness.Entry, error) {
	uris, err := r.selection(ctx, query)
	if err != nil {
		return nil, err
	}
	var entries []harness.Entry
	for _, uri := range uris {
		if err := r.authorize(ctx, who, uri); err != nil {
			return nil, err
		}
		contents, err := read(ctx, lease, uri)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", uri, err)
		}
		for _, content := range contents {
			if content == nil || content.URI != uri {
				return nil, fmt.Errorf("read %s: the answer holds another resource", uri)
			}
			text, err := r.text(ctx, content)
			if err != nil {
				return nil, fmt.Errorf("read %s: %w", uri, err)
			}
			entries = append(entries, harness.Entry{Origin: uri, Text: r.redactor().Replace(text)})
		}
	}
	// Access may have been withdrawn while the server was answering.
	for _, uri := range uris {
		if err := r.authorize(ctx, who, uri); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// selection returns the URIs to read, without repeats and in the order of r.URIs.
func (r Resources) selection(ctx context.Context, query string) (uris []string, err error) {
	chosen := r.URIs
	if r.Select != nil {
		if chosen, err = r.Select(ctx, query, slices.Clone(r.URIs)); err != nil {
			return nil, fmt.Errorf("select resources: %w", err)
		}
	}
	for _, uri := range chosen {
		if !slices.Contains(r.URIs, uri) {
			return nil, fmt.Errorf("the selected resource %s is not granted", uri)
		}
	}
	for _, uri := range r.URIs {
		if slices.Contains(chosen, uri) && !slices.Contains(uris, uri) {
			uris = append(uris, uri)
		}
	}
	return uris, nil
}

func (r Resources) authorize(ctx context.Context, who harness.Identity, uri string) error {
	if r.Authorize == nil {
		return nil
	}
	if err := r.Authorize(ctx, who, uri); err != nil {
		return fmt.Errorf("%s is not authorised: %w", uri, err)
	}
	return nil
}

func read(ctx context.Context, lease lease, uri string) (contents []*sdk.ResourceContents, err error) {
	client, err := lease.client()
	if err != nil {
		return nil, err
	}
	_, err = client.do(ctx, resourceTimeout, func(ctx context.Context, session *sdk.ClientSession) error {
		ctx, cancel := within(ctx, resourceTimeout)
		defer cancel()
		result, err := session.ReadResource(ctx, &sdk.ReadResourceParams{URI: uri})
		if err != nil {
			return err
		}
		if result.NeedsInput() {
			return errors.New("the server asks for input, which it cannot be given")
		}
		contents = result.Contents
		return nil
	})
	return contents, err
}

func (r Resources) text(ctx context.Context, content *sdk.ResourceContents) (string, error) {
	mimeType := bareType(content.MIMEType)
	switch {
	case !slices.ContainsFunc(r.MIMETypes, func(granted string) bool { return bareType(granted) == mimeType }):
		return "", fmt.Errorf("its type %q is not among mime_types", content.MIMEType)
	case content.Blob == nil:
		return content.Text, nil
	case r.Decode == nil:
		return "", errors.New("it is binary, and the host has no decoder")
	}
	return r.Decode(ctx, content.URI, mimeType, content.Blob)
}

var exactType = regexp.MustCompile(`^[^*/]+/[^*/]+$`)

// bareType returns a MIME type in lower case and without parameters. It returns ""
// if the type cannot be parsed.
func bareType(mimeType string) string {
	bare, _, _ := mime.ParseMediaType(mimeType)
	return bare
}
