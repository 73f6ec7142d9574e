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

// listen listens on the first preferred loopback port that is free, or on any free port
// if none of them is. Zeros in preferred are skipped.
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
