package process

import (
	"encoding/json"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/belay/belay/internal/exec/sandbox"
)

// To start a process in a new user namespace, Go must fork its caller. Forking a worker copies its page
// tables, and stalls its threads meanwhile. So a small process, the spawner, starts the spare supervisors.
// It needs no namespace itself, and is therefore cheap to start. The worker is still forked when no
// spare is ready. The spawner keeps the user and the resource limits that the worker had at its start.
//
// A request is one message on the spawner's standard input. It has the JSON of a plan, and the socket that
// is to be the spare's standard input. Once the spare has started, the spawner writes a byte to that socket.

const (
	spawnerName  = "belay-spawner"
	spawnTimeout = 10 * time.Second
)

// spawner holds this process's end of the socket for requests, which is nil before the first.
var spawner struct {
	sync.Mutex
	socket *os.File
}

func init() {
	if len(os.Args) == 1 && os.Args[0] == spawnerName {
		spawnOnRequest(os.Stdin)
		syscall.Exit(0)
	}
}

// askSpawner asks for a spare. It starts a spawner first if the last one takes no more requests.
func askSpawner(isolation []byte, stdin *os.File) error {
	spawner.Lock()
	defer spawner.Unlock()
	send := func() error { return sendFiles(int(spawner.socket.Fd()), isolation, []*os.File{stdin}) }
	if spawner.socket != nil && send() == nil {
		return nil
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	defer theirs.Close()
	if spawner.socket != nil {
		_ = spawner.socket.Close()
	}
	spawner.socket = ours
	process, err := startDetached(ownProgram, spawnerName, &syscall.SysProcAttr{}, []*os.File{theirs})
	if err != nil {
		return err
	}
	go reapSpawner(process)
	return send()
}

// reapSpawner outlasts the last command, as the spawner does. Leak checks recognise it by its name.
func reapSpawner(process *os.Process) { _, _ = process.Wait() }

// wasSpawned waits for the spawner's answer on a spare's socket, and reports whether the spare has started.
func wasSpawned(socket *os.File) bool {
	if !readable(int(socket.Fd()), spawnTimeout) {
		return false
	}
	n, _ := socket.Read(make([]byte, 1))
	return n == 1
}

// spawnOnRequest is the spawner's program. It takes requests until they stop coming, and then stays
// to collect its children, because a container may have no init process to do that.
func spawnOnRequest(requests *os.File) {
	var children sync.WaitGroup
	defer children.Wait()
	defer requests.Close()
	for readable(int(requests.Fd()), spareLife) {
		request, files, err := receiveFiles(int(requests.Fd()))
		var plan sandbox.Plan
		if err != nil || len(files) != 1 || json.Unmarshal(request, &plan) != nil {
			return
		}
		children.Add(1)
		if startSupervisor(ownProgram, &plan, files, children.Done) == nil {
			_, _ = files[0].Write([]byte{0}) // If this fails, the spare finds its socket closed, and exits.
		} else {
			children.Done()
		}
		_ = files[0].Close()
	}
}
