package store

import (
	"cmp"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// limitRetransmission makes a connection fail if what it has sent is not acknowledged in time.
// Keep-alive probes do not cover that case, and Linux would go on trying for a quarter of an hour.
func limitRetransmission(network, _ string, conn syscall.RawConn) error {
	if !strings.HasPrefix(network, "tcp") {
		return nil
	}
	var optionErr error
	err := conn.Control(func(fd uintptr) {
		optionErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silenceTimeout.Milliseconds()))
	})
	return cmp.Or(err, optionErr)
}
