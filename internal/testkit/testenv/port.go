package testenv

import (
	"runtime"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// FreePort returns a loopback port on which nothing listens. On Linux the port stays bound until the
// test ends, so that the kernel gives it to no other test. A server can still listen on it, because
// servers set SO_REUSEADDR.
func FreePort(t testing.TB) int {
	t.Helper()
	syscall.ForkLock.RLock() // No child process may inherit the socket.
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(socket)
	syscall.ForkLock.RUnlock()
	require.NoError(t, err)
	release := func() { _ = syscall.Close(socket) }
	if runtime.GOOS == "linux" {
		t.Cleanup(release)
	} else {
		defer release() // Other systems would refuse the port to the server too.
	}
	require.NoError(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	require.NoError(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	address, err := syscall.Getsockname(socket)
	require.NoError(t, err)
	return address.(*syscall.SockaddrInet4).Port
}
