package local

import (
	"net/netip"
	"os"

	"github.com/prometheus/procfs"
)

// established is the kernel's number for the state of an open TCP connection.
const established = 1

// isOwnConnection reports whether a connection from client to server was made by this user or by root.
//
// While the host is down, another user's program can listen on its port, and collect the tokens that
// open pages keep sending. This check makes those tokens useless.
func isOwnConnection(client, server netip.AddrPort) bool {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return true
	}
	// Some systems have neither table, and there the token has to do.
	v4, _ := proc.NetTCP()  //nolint:staticcheck // Netlink is faster, but this runs only once for each connection.
	v6, _ := proc.NetTCP6() //nolint:staticcheck // As above.
	sockets := append(v4, v6...)
	accepted := len(sockets) == 0
	for _, socket := range sockets {
		localIP, _ := netip.AddrFromSlice(socket.LocalAddr)
		remoteIP, _ := netip.AddrFromSlice(socket.RemAddr)
		ends := [2]netip.AddrPort{netip.AddrPortFrom(localIP.Unmap(), uint16(socket.LocalPort)), netip.AddrPortFrom(remoteIP.Unmap(), uint16(socket.RemPort))}
		switch ends {
		case [2]netip.AddrPort{client, server}:
			// A socket that its program has closed is listed as root's.
			return socket.St == established && (socket.UID == 0 || socket.UID == uint64(os.Geteuid()))
		case [2]netip.AddrPort{server, client}:
			// If only this end is listed, the other is outside this kernel, as a Windows browser is under WSL.
			accepted = socket.St == established
		}
	}
	return accepted
}
