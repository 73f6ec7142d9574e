package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	maxTools = 1000
	maxPages = 1000
)

// listing is what a server said about its tools at one moment.
type listing struct {
	// tools are sorted by name, so that a provider's cache survives a new listing.
	tools        []*sdk.Tool
	instructions string
	// endless says that the server's cursors never reached a last page.
	endless bool
	version listVersion
}

// listVersion changes whenever a server's tools may have changed.
type listVersion struct {
	client  *client
	changes int64
}

func (c *client) listVersion() listVersion { return listVersion{c, c.toolChanges.Load()} }

// list reads the server's tools. It sets the listing's version even if it fails.
func (t Tools) list(ctx context.Context, client *client) (listed listing, err error) {
	ctx, cancel := within(ctx, t.connectTimeout())
	defer cancel()
	_, err = client.do(ctx, t.connectTimeout(), func(ctx context.Context, session *sdk.ClientSession) error {
		// The version is read first, so that a change during the listing is not missed.
		listed = listing{version: client.listVersion(), instructions: session.InitializeResult().Instructions}
		return listed.readPages(ctx, session)
	})
	if err != nil {
		return listing{version: client.listVersion()}, err
	}
	slices.SortStableFunc(listed.tools, func(a, b *sdk.Tool) int { return cmp.Compare(a.Name, b.Name) })
	return listed, nil
}

// readPages follows the server's cursors until one is empty or repeats. A tool
// that an earlier page listed is not added again.
func (l *listing) readPages(ctx context.Context, session *sdk.ClientSession) error {
	asked := map[string]bool{}
	for cursor := ""; !asked[cursor] && len(asked) < maxPages; {
		asked[cursor] = true
		page, err := session.ListTools(ctx, &sdk.ListToolsParams{Cursor: cursor})
		if err != nil {
			return err
		}
		earlier := l.tools
		for _, tool := range page.Tools {
			if !lists(earlier, tool.Name) {
				l.tools = append(l.tools, tool)
			}
		}
		if len(l.tools) > maxTools {
			return fmt.Errorf("it lists more than %d tools", maxTools)
		}
		if page.NextCursor == "" {
			return nil
		}
		cursor = page.NextCursor
	}
	l.endless = true
	return nil
}

func lists(tools []*sdk.Tool, name string) bool {
	return slices.ContainsFunc(tools, func(tool *sdk.Tool) bool { return tool.Name == name })
}
