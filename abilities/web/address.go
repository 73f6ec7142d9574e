package web

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"

	"github.com/belay/belay/harness"
	"github.com/belay/belay/internal/config/environ"
)

// notPublic lists the ranges that are not on the internet, besides those that package netip knows.
// The IPv6 ranges embed an IPv4 address, which could be a private one.
var notPublic = []netip.Prefix{
	netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.0.0/24"),
	netip.MustParsePrefix("198.18.0.0/15"), netip.MustParsePrefix("240.0.0.0/4"), netip.MustParsePrefix("168.63.129.16/32"),
	netip.MustParsePrefix("::/96"), netip.MustParsePrefix("64:ff9b:1::/48"), netip.MustParsePrefix("2002::/16"), netip.MustParsePrefix("fec0::/10"),
}

// translated is the range in which a NAT64 gateway offers every IPv4 address.
var translated = netip.MustParsePrefix("64:ff9b::/96")

func isPublic(address netip.Addr) bool {
	address = address.WithZone("").Unmap()
	if translated.Contains(address) {
		address, _ = netip.AddrFromSlice(address.AsSlice()[12:])
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() &&
		!slices.ContainsFunc(notPublic, func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

func refusePrivate(addresses ...netip.Addr) error {
	for _, address := range addresses {
		if !isPublic(address) {
			return &harness.Failure{
				Kind: "private_address", Message: address.String() + " is not a public address, and no rule of the policy names this host",
				Recovery: "To reach a server that your own command runs, use curl in the shell. Otherwise tell the user.",
			}
		}
	}
	return nil
}

// newTransport returns a transport for one call. Unless the host is named in a rule, it checks
// each address just before connecting to it, so a name cannot resolve differently in between.
func newTransport(vars environ.Vars, named bool) http.RoundTripper {
	if named {
		return &http.Transport{Proxy: vars.Proxy, DisableKeepAlives: true}
	}
	return publicOnly{vars}
}

type publicOnly struct{ vars environ.Vars }

func (p publicOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	proxy, err := p.vars.Proxy(request)
	if err != nil {
		return nil, err
	}
	if proxy != nil {
		if err := checkBeforeProxy(request.Context(), request.URL); err != nil {
			return nil, err
		}
		return (&http.Transport{Proxy: http.ProxyURL(proxy), DisableKeepAlives: true}).RoundTrip(request)
	}
	dialer := net.Dialer{Control: func(_, address string, _ syscall.RawConn) error {
		parsed, _ := netip.ParseAddrPort(address) // An address that does not parse is not public.
		return refusePrivate(parsed.Addr())
	}}
	return (&http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}).RoundTrip(request)
}

// checkBeforeProxy judges a host to which a proxy will connect. Behind a proxy, public names often
// do not resolve. Such a name is left to the proxy, unless it could be a local name or a number.
func checkBeforeProxy(ctx context.Context, target *url.URL) error {
	host := strings.TrimSuffix(target.Hostname(), ".")
	addresses, err := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
	if err == nil {
		return refusePrivate(addresses...)
	}
	if dot := strings.LastIndexByte(host, '.'); dot < 0 || strings.IndexAny(host[dot+1:], "0123456789") == 0 {
		return err
	}
	return nil
}
