package acp

import (
	"encoding/json"

	protocol "github.com/coder/acp-go-sdk"
)

// mcpEntry is one server in a .mcp.json file.
type mcpEntry struct {
	Type    string            `json:"type"`
	Command []string          `json:"command,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	URL     string            `json:"url,omitempty"`
	Headers map[string]string `json:"headers,omitempty"`
}

// mcpConfig returns the editor's servers as the content of a .mcp.json file.
func mcpConfig(servers []protocol.McpServer) []byte {
	remote := func(transport, url string, headers []protocol.HttpHeader) mcpEntry {
		entry := mcpEntry{Type: transport, URL: url, Headers: map[string]string{}}
		for _, header := range headers {
			entry.Headers[header.Name] = header.Value
		}
		return entry
	}
	entries := map[string]mcpEntry{}
	for _, server := range servers {
		switch {
		case server.Http != nil:
			entries[server.Http.Name] = remote("http", server.Http.Url, server.Http.Headers)
		case server.Sse != nil:
			entries[server.Sse.Name] = remote("sse", server.Sse.Url, server.Sse.Headers)
		case server.Stdio != nil:
			entry := mcpEntry{Type: "stdio", Command: append([]string{server.Stdio.Command}, server.Stdio.Args...), Env: map[string]string{}}
			for _, variable := range server.Stdio.Env {
				entry.Env[variable.Name] = variable.Value
			}
			entries[server.Stdio.Name] = entry
		}
	}
	config, _ := json.Marshal(map[string]map[string]mcpEntry{"mcpServers": entries}) // It holds only strings.
	return config
}
