package local

import (
	"net"
	"net/netip"
	"strconv"
)

const (
	loopback            = "127.0.0.1"
	defaultTemporalPort = 7233
	defaultUIPort       = 8233
)

// listen opens the first of the preferred loopback ports that is free, or else
// any. It skips zeros.
func listen(preferred ...int) (net.Listener, error) {
	for _, port := range preferred {
		if port == 0 {
			continue
		}
		if listener, err := net.Listen("tcp", address(port)); err == nil {
			return listener, nil
		}
	}
	return net.Listen("tcp", address(0))
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }

// portOf returns the port of an address, or 0 if it has none.
func portOf(address string) int {
	parsed, _ := netip.ParseAddrPort(address)
	return int(parsed.Port())
}
