package web

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/belay/belay/abilities/internal/abilitytest"
)

// bind returns the ability for a run whose rules name the hosts of the given servers.
func bind(t *testing.T, named ...*httptest.Server) abilitytest.Bound {
	env := abilitytest.Env()
	env.Environ = []string{"LANG=C"}
	env.NamesHost = func(host string) bool {
		return len(named) > 0 && named[0].URL == "http://"+host
	}
	return abilitytest.Bind(t, Fetch{}, env)
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func at(url string) string { return fmt.Sprintf(`{"url": %q}`, url) }

func TestAPageComesAsMarkdownAndOtherTextAsItIs(t *testing.T) {
	pages := map[string][2]string{
		"/docs/page": {"text/html; charset=iso-8859-1", `<script>x()</script><h1>Gr` + "\xf6\xdf" + `e</h1><p>See <a href="next">this</a>.</p>`},
		"/data":      {"application/json", strings.Repeat(" ", 2000) + `{"a": "<é>"}`},
		"/image":     {"image/png", "\x89PNG\r\n\x1a\n\x00"},
		"/long":      {"text/plain", strings.Repeat("x", maxPageBytes+1)},
	}
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch page, found := pages[r.URL.Path]; {
		case found:
			w.Header().Set("Content-Type", page[0])
			_, _ = w.Write([]byte(page[1]))
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/docs/page", http.StatusFound)
		case r.URL.Path == "/loop":
			http.Redirect(w, r, "/loop", http.StatusFound)
		default:
			http.NotFound(w, r)
		}
	})
	tool := bind(t, server)
	assert.Equal(t, "# Größe\n\nSee [this]("+server.URL+"/docs/next).", tool.Text("fetch_url", at(server.URL+"/moved")))
	assert.Equal(t, pages["/data"][1], tool.Text("fetch_url", at(server.URL+"/data")))
	assert.True(t, strings.HasSuffix(tool.Text("fetch_url", at(server.URL+"/long")), "x\n[only the first 4 MiB were read]"))
	for url, kind := range map[string]string{
		server.URL + "/image": "not_text", server.URL + "/loop": "redirect", server.URL + "/absent": "http_status",
		"file:///etc/hostname": "invalid_arguments", strings.Replace(server.URL, "//", "//user:pass@", 1): "invalid_arguments",
	} {
		assert.Equal(t, kind, tool.Failure("fetch_url", at(url)).Kind, url)
	}
}

func TestAPrivateHostIsReachedOnlyIfARuleNamesIt(t *testing.T) {
	var reached atomic.Bool
	private := serve(t, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	named := serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, private.URL, http.StatusFound) })
	tool := bind(t, named)
	for _, host := range []string{"127.0.0.1", "localhost", "[::ffff:127.0.0.1]"} {
		assert.Equal(t, "private_address", tool.Failure("fetch_url", at(strings.Replace(private.URL, "127.0.0.1", host, 1))).Kind, host)
	}
	assert.Contains(t, tool.Failure("fetch_url", at(named.URL)).Message, "redirects to another host: "+private.URL)
	assert.False(t, reached.Load())
}

func TestWhichAddressesArePublic(t *testing.T) {
	for _, address := range strings.Fields("0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.2 169.254.1.1 172.16.0.1 192.168.1.1 224.0.0.1 255.255.255.255 " +
		":: ::1 ::10.0.0.1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fd00::1 fe80::1%eth0") {
		assert.False(t, isPublic(netip.MustParseAddr(address)), address)
	}
	for _, address := range strings.Fields("203.0.113.1 2001:db8::1 64:ff9b::cb00:7101") {
		assert.True(t, isPublic(netip.MustParseAddr(address)), address)
	}
}
