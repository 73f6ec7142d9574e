package process

import (
	"encoding/json"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belay/belay/internal/exec/sandbox"
)

// A large program needs longer to start than most commands need to run. So each launch also asks the
// spawner for a spare supervisor, for the next command that needs the same kinds of namespace. The spare's
// standard input is a socket, on which it waits for the files that a supervisor otherwise inherits. Until
// they come, it has no lock and has done nothing. It exits if the socket is closed. It neither closes
// its own end nor passes it on, so the caller can tell from the socket when it has exited.

// spareLife is how long a spare waits. It is short, because a spare takes memory, and may not see the
// file systems that are mounted after its start.
const spareLife = 30 * time.Second

// spares maps the JSON of a [sandbox.Plan.Isolation] to the socket of the spare that was started with it.
var spares sync.Map

// useSpare gives the files to a spare supervisor, and calls ended when that has exited. It reports
// false if there is no spare.
func useSpare(plan *sandbox.Plan, files []*os.File, ended func()) bool {
	isolation, _ := json.Marshal(plan.Isolation()) // A plan always encodes.
	found, ok := spares.LoadAndDelete(string(isolation))
	defer func() { go startSpare(isolation) }()
	if !ok {
		return false
	}
	socket := found.(*os.File)
	if sendFiles(int(socket.Fd()), []byte{0}, files) != nil {
		_ = socket.Close()
		return false
	}
	go func() {
		_, _ = io.Copy(io.Discard, socket)
		_ = socket.Close()
		ended()
	}()
	return true
}

// startSpare reports no error, because the next launch then starts its own supervisor, which does.
func startSpare(isolation []byte) {
	socket, stdin, err := socketPair()
	if err != nil {
		return
	}
	err = askSpawner(isolation, stdin)
	_ = stdin.Close()
	if err != nil || !wasSpawned(socket) {
		_ = socket.Close()
		return
	}
	if _, hasOne := spares.LoadOrStore(string(isolation), socket); hasOne {
		_ = socket.Close()
		return
	}
	time.AfterFunc(spareLife, func() {
		if spares.CompareAndDelete(string(isolation), socket) {
			_ = socket.Close()
		}
	})
}

func socketPair() (ours, theirs *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return os.NewFile(uintptr(ends[0]), "socket"), os.NewFile(uintptr(ends[1]), "socket"), nil
}

// awaitFiles returns the files that a spare has been sent. It reports false if this supervisor is no spare.
func awaitFiles() (files []*os.File, isSpare bool) {
	if info, err := os.Stdin.Stat(); err != nil || info.Mode()&os.ModeSocket == 0 {
		return nil, false
	}
	_, files, _ = receiveFiles(int(os.Stdin.Fd()))
	return files, true
}
