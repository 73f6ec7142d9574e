package process

import (
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/exec/sandbox"
)

// A large program needs longer to start than most commands need to run. So each launch also starts a
// spare supervisor, for the next command that needs the same kinds of namespace. The spare's standard
// input is a socket, on which it waits for the files that a supervisor otherwise inherits. Until
// they come, it has no lock and has done nothing. It exits if the socket is closed.

// spareLife is how long a spare waits. It is short, because a spare takes memory, and may not see the
// file systems that are mounted after its start.
const spareLife = 30 * time.Second

type spare struct {
	process *os.Process
	socket  *os.File
}

// spares maps a set of clone flags to the *spare that was started with them.
var spares sync.Map

// useSpare gives the files to a spare supervisor, and returns it. It returns nil if there is none.
func useSpare(plan *sandbox.Plan, files []*os.File) *os.Process {
	attr := &syscall.SysProcAttr{}
	plan.Isolate(attr)
	found, ok := spares.LoadAndDelete(attr.Cloneflags)
	defer func() { go startSpare(attr) }()
	if !ok {
		return nil
	}
	s := found.(*spare)
	if sendFiles(int(s.socket.Fd()), []byte{0}, files) != nil {
		go s.dismiss()
		return nil
	}
	_ = s.socket.Close()
	return s.process
}

// startSpare reports no error, because the next launch then starts its own supervisor, which does.
func startSpare(attr *syscall.SysProcAttr) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	s, stdin := &spare{socket: os.NewFile(uintptr(ends[0]), "spare")}, os.NewFile(uintptr(ends[1]), "spare")
	s.process, err = startDetached(ownProgram, supervisorName, attr, []*os.File{stdin})
	_ = stdin.Close() // While this is open, sending to a spare that has died would succeed.
	if err != nil {
		_ = s.socket.Close()
		return
	}
	if _, hasOne := spares.LoadOrStore(attr.Cloneflags, s); hasOne {
		s.dismiss()
		return
	}
	time.AfterFunc(spareLife, func() {
		if spares.CompareAndDelete(attr.Cloneflags, s) {
			s.dismiss()
		}
	})
}

func (s *spare) dismiss() {
	_ = s.socket.Close()
	_ = s.process.Kill()
	_, _ = s.process.Wait()
}

// awaitFiles returns the files that a spare has been sent. It reports false if this supervisor is no spare.
func awaitFiles() (files []*os.File, isSpare bool) {
	if info, err := os.Stdin.Stat(); err != nil || info.Mode()&os.ModeSocket == 0 {
		return nil, false
	}
	_, files, _ = receiveFiles(int(os.Stdin.Fd()))
	return files, true
}
