package mailtest

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
	"github.com/stretchr/testify/require"

	"github.com/belay/belay/internal/testkit/testenv"
	"github.com/belay/belay/watch"
)

// Dovecot is a running Dovecot 2.3.
type Dovecot struct {
	// MailServer holds the options for connecting with STARTTLS.
	watch.MailServer
	// TLSPort is its port for implicit TLS.
	TLSPort int
	// Client is logged in to the account.
	Client *imapclient.Client
}

const dovecotConfig = `
base_dir = {dir}/run
state_dir = {dir}/state
log_path = {dir}/log
protocols = imap
listen = 127.0.0.1
ssl_cert = <{dir}/cert.pem
ssl_key = <{dir}/key.pem
auth_failure_delay = 0
auth_mechanisms = plain xoauth2
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
first_valid_gid = 1
mail_location = maildir:{dir}/mail/box
mail_fsync = never
passdb {
  driver = passwd-file
  args = {dir}/users
}
userdb {
  driver = static
  args = uid={user} gid={group} home={dir}/mail
}
service anvil {
  chroot =
  unix_listener anvil-auth-penalty {
    mode = 0
  }
}
service imap-login {
  chroot =
  inet_listener imap {
    port = {port}
  }
  inet_listener imaps {
    port = {tlsport}
  }
}
`

// NewDovecot starts a server with one empty account.
func NewDovecot(t testing.TB) *Dovecot {
	program := testenv.Program(t, "dovecot")
	// Dovecot's sockets need a short path that Dovecot's own user can access.
	dir, err := os.MkdirTemp("", "dovecot")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	mail := filepath.Join(dir, "mail")
	require.NoError(t, os.Mkdir(mail, 0o777))
	require.NoError(t, os.Chmod(mail, 0o777))
	require.NoError(t, os.Chmod(dir, 0o755))

	owner, err := user.Current()
	if os.Getuid() == 0 { // It refuses to serve mail as root.
		owner, err = user.Lookup("nobody")
	}
	require.NoError(t, err)
	group, err := user.LookupGroupId(owner.Gid)
	require.NoError(t, err)

	options, _, _ := account(t, dir)
	options.Port = testenv.FreePort(t)
	d := &Dovecot{MailServer: options, TLSPort: testenv.FreePort(t)}
	write(t, dir, "users", Username+":{PLAIN}"+Password+"\n")
	config := write(t, dir, "dovecot.conf", strings.NewReplacer("{dir}", dir, "{user}", owner.Username, "{group}", group.Name,
		"{port}", fmt.Sprint(d.Port), "{tlsport}", fmt.Sprint(d.TLSPort)).Replace(dovecotConfig))

	server := exec.Command(program, "-F", "-c", config)
	server.Stderr = os.Stderr
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		if log, _ := os.ReadFile(filepath.Join(dir, "log")); t.Failed() {
			t.Logf("Dovecot's log:\n%s", log)
		}
		_ = server.Process.Signal(syscall.SIGTERM)
		_ = server.Wait()
	})
	require.Eventually(t, func() bool {
		d.Client, err = imapclient.DialInsecure(fmt.Sprintf("127.0.0.1:%d", d.Port), nil)
		return err == nil
	}, time.Minute, 20*time.Millisecond)
	t.Cleanup(func() { _ = d.Client.Close() })
	require.NoError(t, d.Client.Login(Username, Password).Wait())
	return d
}

// Append adds a message, whose lines may end in LF alone, to a folder.
func (d *Dovecot) Append(t testing.TB, folder, message string, options *imap.AppendOptions) {
	message = strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n").Replace(message)
	command := d.Client.Append(folder, int64(len(message)), options)
	_, err := command.Write([]byte(message))
	require.NoError(t, err)
	require.NoError(t, command.Close())
	_, err = command.Wait()
	require.NoError(t, err)
}
