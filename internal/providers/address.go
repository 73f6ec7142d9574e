package providers

import (
	"cmp"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/belay/belay/internal/config/environ"
	"github.com/belay/belay/internal/providers/keyring"
	"github.com/belay/belay/internal/providers/registry"
)

// address returns a row's base URL from the settings, the environment or the table.
func address(row registry.Row, vars environ.Vars) string {
	base := keyring.Address(row, vars)
	if row.API == registry.Ollama && row.URLVariable != "" {
		return ollamaAddress(base)
	}
	// Local servers print their address without the path of the API.
	if parsed, err := url.Parse(base); err == nil && parsed.Path == "" && row.Local && row.API == registry.Chat {
		return parsed.JoinPath("v1").String()
	}
	return base
}

// ollamaAddress expands the short forms of OLLAMA_HOST, such as "gpu", ":8000" and
// "0.0.0.0". Ollama's own function for this reads only the environment of the process.
func ollamaAddress(value string) string {
	value = strings.TrimSpace(strings.Trim(value, `"'`))
	if value == "ollama.com" {
		value = "https://ollama.com"
	}
	scheme, rest, hasScheme := strings.Cut(value, "://")
	usualPort := cmp.Or(map[string]string{"http": "80", "https": "443"}[scheme], "11434")
	if !hasScheme {
		scheme, rest, usualPort = "http", value, "11434"
	}
	server, path, _ := strings.Cut(rest, "/")
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		host = strings.Trim(server, "[]")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		port = usualPort
	}
	// A server that listens on every address is reached on loopback.
	switch host {
	case "", "0.0.0.0":
		host = "127.0.0.1"
	case "::":
		host = "::1"
	}
	return (&url.URL{Scheme: scheme, Host: net.JoinHostPort(host, port), Path: path}).String()
}
