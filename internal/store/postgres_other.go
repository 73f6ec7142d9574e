//go:build !linux

package store

import "syscall"

// limitRetransmission leaves the system's own limit in place.
func limitRetransmission(string, string, syscall.RawConn) error { return nil }
