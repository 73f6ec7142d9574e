package process

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/exec/sandbox"
)

// Sharing a private network
//
// A command must be able to reach the server that an earlier one has left running, although
// neither has the machine's network. So both must be in one network namespace. An ordinary user
// can enter such a namespace only from a process with one thread, which a Go program never is.
//
// A process called the holder therefore stays in the namespace, and starts supervisors there on
// request. It listens on a Unix socket in the spool, where commands cannot reach it. A request is
// one message, with the files that the supervisor is to get. The first background command starts
// the holder, and the holder exits by itself once its last supervisor has.

const (
	holderName = "belay-network"
	// holderIdle is how long a holder with no supervisor waits for a request.
	holderIdle     = time.Second
	holderTimeout  = 10 * time.Second
	holderAttempts = 3
	// requestFiles counts the program, the supervisor's standard input and the record's files.
	requestFiles = 6
)

var errNoHolder = errors.New("the process that holds the private network does not answer")

func init() {
	if len(os.Args) != 1 || os.Args[0] != holderName {
		return
	}
	if hold(int(os.Stdin.Fd())) != nil {
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

// launchInSharedNetwork has the holder of the command's network start its supervisor. It reports
// false if there is no holder and the command needs none, because it is not a background command.
func (s Spool) launchInSharedNetwork(cmd Command, files []*os.File) (joined bool, err error) {
	if _, err := os.Stat(s.Dir + "/" + cmd.Loopback); err != nil && !cmd.Background {
		return false, nil
	}
	network, err := s.open(cmd.Loopback)
	if err != nil {
		return false, err
	}
	defer network.close()
	// The path of a socket is limited to about 100 bytes, so it goes through the folder's descriptor.
	dir, err := os.Open(network.dir)
	if err != nil {
		return false, err
	}
	defer dir.Close()
	address := &unix.SockaddrUnix{Name: fmt.Sprintf("/proc/self/fd/%d/socket", dir.Fd())}
	// The lock keeps two background commands from each starting a holder.
	for deadline := time.Now().Add(holderTimeout); ; time.Sleep(firstPoll) {
		if locked, err := network.tryLock(); locked {
			break
		} else if err != nil || time.Now().After(deadline) {
			return false, errors.Join(err, errNoHolder)
		}
	}

	cmd.Sandbox = new(*cmd.Sandbox)
	cmd.Sandbox.SharesLoopback = true
	for range holderAttempts {
		err = handOver(cmd, func(stdin *os.File) error {
			return askHolder(address, cmd.Sandbox.System, append([]*os.File{stdin}, files...))
		})
		if !errors.Is(err, errNoHolder) {
			return true, err
		}
		if !cmd.Background {
			return false, nil
		}
		if err := startHolder(address); err != nil {
			return false, fmt.Errorf("make a private network: %w", err)
		}
	}
	return false, err
}

func newSocket() (int, error) {
	return unix.Socket(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
}

func startHolder(address *unix.SockaddrUnix) error {
	fd, err := newSocket()
	if err != nil {
		return err
	}
	listener := os.NewFile(uintptr(fd), "socket")
	defer listener.Close()
	_ = os.Remove(address.Name) // An earlier holder leaves its socket behind.
	if err := errors.Join(unix.Bind(fd, address), unix.Listen(fd, unix.SOMAXCONN)); err != nil {
		return err
	}
	attr := &syscall.SysProcAttr{}
	sandbox.IsolateNetwork(attr)
	holder, err := startDetached(ownProgram, holderName, attr, []*os.File{listener})
	if err == nil {
		go reap(holder, func() {})
	}
	return err
}

// askHolder asks the holder to start a supervisor. It sends the caller's own program along,
// because the holder may be older, and not know all that the command asks of its sandbox.
func askHolder(address *unix.SockaddrUnix, system sandbox.Report, files []*os.File) error {
	program, err := os.Open(ownProgram)
	if err != nil {
		return err
	}
	defer program.Close()
	request, err := json.Marshal(sandbox.Report{Namespaces: system.Namespaces, PIDNamespace: system.PIDNamespace})
	if err != nil {
		return err
	}
	conn, err := newSocket()
	if err != nil {
		return err
	}
	defer unix.Close(conn)
	if unix.Connect(conn, address) != nil || sendFiles(conn, request, append([]*os.File{program}, files...)) != nil {
		return errNoHolder
	}
	answer := make([]byte, 1024)
	if !readable(conn, holderTimeout) {
		return errors.New("the process that holds the private network is stuck")
	}
	switch n, _ := unix.Read(conn, answer); {
	case n <= 0:
		return errNoHolder // It was just exiting.
	case string(answer[:n]) != started:
		return errors.New(string(answer[:n]))
	}
	return nil
}

// started is the holder's answer if all went well. Any other answer is an error message.
const started = "started"

// hold is the holder's program.
func hold(listener int) error {
	if err := sandbox.RaiseLoopback(); err != nil {
		return err
	}
	var running atomic.Int32
	for {
		if !readable(listener, holderIdle) {
			if running.Load() == 0 {
				return nil
			}
			continue
		}
		conn, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err != nil {
			continue
		}
		answer := started
		if err := serve(conn, func() { running.Add(-1) }); err != nil {
			answer = err.Error()
		} else {
			running.Add(1)
		}
		_ = unix.Sendmsg(conn, []byte(answer), nil, nil, unix.MSG_NOSIGNAL)
		_ = unix.Close(conn)
	}
}

// serve reads one request, and starts its supervisor.
func serve(conn int, ended func()) error {
	if !readable(conn, holderTimeout) {
		return os.ErrDeadlineExceeded
	}
	request, files, err := receiveFiles(conn)
	if err != nil {
		return err
	}
	for _, file := range files {
		defer file.Close()
	}
	plan := sandbox.Plan{SharesLoopback: true}
	if json.Unmarshal(request, &plan.System) != nil || len(files) != requestFiles {
		return errors.New("the request is incomplete")
	}
	// The child's low descriptors are replaced by its files before the program is opened.
	program, err := unix.FcntlInt(files[0].Fd(), unix.F_DUPFD_CLOEXEC, 64)
	if err != nil {
		return err
	}
	defer unix.Close(program)
	return startSupervisor(fmt.Sprint("/proc/self/fd/", program), &plan, files[1:], ended)
}

func readable(fd int, timeout time.Duration) bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(timeout.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
