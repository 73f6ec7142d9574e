package local

import (
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyOpenConnectionsOfTheHostsUserAreItsOwn(t *testing.T) {
	listener, err := net.Listen("tcp", loopback+":0")
	require.NoError(t, err)
	defer listener.Close()
	accept := func() (isOwn func() bool) {
		conn, err := listener.Accept()
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return func() bool {
			return isOwnConnection(netip.MustParseAddrPort(conn.RemoteAddr().String()), netip.MustParseAddrPort(conn.LocalAddr().String()))
		}
	}

	own, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	isOwn := accept()
	assert.True(t, isOwn())
	require.NoError(t, own.Close())
	assert.False(t, isOwn())

	if os.Geteuid() != 0 {
		t.Skip("only root can connect as another user")
	}
	other := exec.Command("bash", "-c", "exec 3<>/dev/tcp/"+strings.Replace(listener.Addr().String(), ":", "/", 1)+"; read <&3")
	other.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	require.NoError(t, other.Start())
	assert.False(t, accept()())
	require.NoError(t, other.Process.Kill())
	_ = other.Wait()
}
