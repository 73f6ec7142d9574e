package mcp_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/abilities/internal/abilitytest"
	"github.com/belay/belay/abilities/mcp"
	"github.com/belay/belay/harness"
)

// library serves resources, counting reads as runs, and grants some of them.
func library(server *remote, granted ...string) mcp.Resources {
	for uri, content := range map[string]sdk.ResourceContents{
		"docs://a":      {URI: "docs://a", MIMEType: "Text/Plain; charset=utf-8", Text: "A"},
		"docs://b":      {URI: "docs://b", MIMEType: "text/plain", Text: "B"},
		"docs://switch": {URI: "docs://payroll", MIMEType: "text/plain", Text: "private"},
		"docs://html":   {URI: "docs://html", MIMEType: "text/html", Text: "<p>"},
		"docs://bare":   {URI: "docs://bare", Text: "no type"},
		"docs://pdf":    {URI: "docs://pdf", MIMEType: "application/pdf", Blob: []byte("%PDF")},
	} {
		server.AddResource(&sdk.Resource{URI: uri, Name: uri}, func(context.Context, *sdk.ReadResourceRequest) (*sdk.ReadResourceResult, error) {
			server.runs.Add(1)
			return &sdk.ReadResourceResult{Contents: []*sdk.ResourceContents{&content}}, nil
		})
	}
	return mcp.Resources{Server: mcp.Server{URL: server.http.URL}, URIs: granted, MIMETypes: []string{"text/plain", "application/pdf"}}
}

func TestGrantedResourcesAreReadAlsoAfterARestart(t *testing.T) {
	bothProtocols(t, func(t *testing.T, server *remote) {
		resources := library(server, "docs://b", "docs://a", "docs://pdf")
		resources.Decode = func(_ context.Context, _, mimeType string, data []byte) (string, error) {
			return mimeType + " " + string(data), nil
		}
		bound := abilitytest.Bind(t, resources, abilitytest.Env())
		server.restart()
		require.Equal(t, []harness.Entry{
			{Origin: "docs://b", Text: "B"}, {Origin: "docs://a", Text: "A"}, {Origin: "docs://pdf", Text: "application/pdf %PDF"},
		}, bound.Entries())
	})
}

func TestWhatWasNotGrantedIsRefused(t *testing.T) {
	for uri, message := range map[string]string{
		"docs://switch": "the answer holds another resource",
		"docs://html":   `"text/html" is not among mime_types`,
		"docs://bare":   `"" is not among mime_types`,
		"docs://pdf":    "the host has no decoder",
		"docs://absent": "read docs://absent",
	} {
		_, err := abilitytest.Bind(t, library(serve(t, false), "docs://a", uri), abilitytest.Env()).Load("")
		require.ErrorContains(t, err, message)
	}
}

func TestSelectionCanOnlyNarrowTheGrant(t *testing.T) {
	server := serve(t, false)
	resources := library(server, "docs://a", "docs://html")
	resources.Select = func(_ context.Context, query string, granted []string) ([]string, error) {
		granted[0] = query
		return granted[:1], nil
	}
	bound := abilitytest.Bind(t, resources, abilitytest.Env())
	_, err := bound.Load("docs://b")
	require.ErrorContains(t, err, "docs://b is not granted")
	require.Zero(t, server.runs.Load())
	entries, err := bound.Load("docs://a")
	require.NoError(t, err)
	require.Equal(t, []harness.Entry{{Origin: "docs://a", Text: "A"}}, entries)
}

func TestAResourceIsAuthorisedBeforeItsReadAndBeforeItsUse(t *testing.T) {
	for _, withdrawnAfterReads := range []int32{0, 1} {
		server := serve(t, false)
		resources := library(server, "docs://a")
		resources.Authorize = func(_ context.Context, who harness.Identity, _ string) error {
			if server.runs.Load() >= withdrawnAfterReads {
				return errors.New(who.User + " has left")
			}
			return nil
		}
		_, err := abilitytest.Bind(t, resources, abilitytest.Env()).Load("")
		require.ErrorContains(t, err, "docs://a is not authorised: ada has left")
		require.Equal(t, withdrawnAfterReads, server.runs.Load())
	}
}

func TestASilentResourceServerGivesAWarningAndIsTriedAgain(t *testing.T) {
	t.Parallel()
	server := serve(t, false)
	release := make(chan struct{})
	defer close(release)
	server.intercept(func(w http.ResponseWriter, req *http.Request, _ http.HandlerFunc) {
		if req.Header.Get("Mcp-Method") == "server/discover" {
			<-release
		}
		w.WriteHeader(http.StatusAccepted)
	})
	bound := abilitytest.Bind(t, library(server, "docs://a"), abilitytest.Env())
	require.Equal(t, []string{`MCP server "mcp_resources": connect: no answer within 5s`}, bound.Warnings)
	server.restart()
	require.Len(t, bound.Entries(), 1)
}

func TestResourceGrantsMustBeExact(t *testing.T) {
	for message, resources := range map[string]mcp.Resources{
		"uris: list 1 to 32":   {},
		`uris: "guide"`:        {URIs: []string{"guide"}},
		"mime_types: list":     {URIs: []string{"docs://a"}},
		`mime_types: "text/*"`: {URIs: []string{"docs://a"}, MIMETypes: []string{"text/*"}},
	} {
		_, err := resources.Describe()
		require.ErrorContains(t, err, message)
	}
}

func TestTheHostChoosesTheServerForTheRunsUserWithinItsDeadline(t *testing.T) {
	env, resources := abilitytest.Env(), library(serve(t, false), "docs://a")
	tenantsServer := resources.Server
	resources.Server, resources.ConnectSeconds = mcp.Server{}, 90
	resources.ConnectAs = func(ctx context.Context, who harness.Identity) (mcp.Server, error) {
		deadline, _ := ctx.Deadline()
		require.WithinDuration(t, time.Now().Add(90*time.Second), deadline, 30*time.Second)
		require.Equal(t, env.Identity, who)
		return tenantsServer, nil
	}
	require.Equal(t, []harness.Entry{{Origin: "docs://a", Text: "A"}}, abilitytest.Bind(t, resources, env).Entries())

	resources.ConnectAs = func(context.Context, harness.Identity) (mcp.Server, error) {
		return mcp.Server{}, errors.New("no such tenant")
	}
	_, err := resources.Bind(t.Context(), env)
	require.ErrorContains(t, err, "no such tenant")
}
