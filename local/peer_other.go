//go:build !linux

package local

import "net/netip"

// isOwnConnection cannot tell who made a connection on this system, so the token has to do.
func isOwnConnection(_, _ netip.AddrPort) bool { return true }
