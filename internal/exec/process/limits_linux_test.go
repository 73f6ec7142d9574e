package process

import (
	"io"
	"os/exec"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// Every program here uses a fixed amount, and ends by itself, even if no limit stops it.
func runPython(t *testing.T, limits Limits, program string) Result {
	t.Parallel()
	cmd := script("")
	cmd.Args = []string{python(t), "-c", "import ctypes, mmap, os, signal, threading, time\nMiB = 1 << 20\n" + program}
	cmd.Dir, cmd.Limits = t.TempDir(), limits
	result, err := Spool{Dir: t.TempDir()}.Run(t.Context(), "k", cmd, io.Discard)
	require.NoError(t, err)
	return result
}

func TestACommandOverALimitIsKilled(t *testing.T) {
	memory, processes := Limits{Memory: 64 << 20}, Limits{Processes: 8}
	for name, c := range map[string]struct {
		exceeded Limits
		program  string
	}{
		"one large process": {memory, `data = b"x" * 80 * MiB`},
		"several small ones": {memory, `
os.fork(); os.fork()
data = b"x" * 20 * MiB`},
		"shared memory": {memory, `
data = mmap.mmap(-1, 80 * MiB)
for _ in range(80): data.write(b"x" * MiB)`},
		"copies of pages that were shared": {memory, `
data = bytearray(b"x") * 40 * MiB
if os.fork() == 0:
    time.sleep(0.3)
    for i in range(0, len(data), 4096): data[i] = 0`},
		"a process that forbids tracing": {memory, `
ctypes.CDLL(None).prctl(4, 0)
data = b"x" * 80 * MiB`},
		"a process whose main thread has exited": {memory, `
def grow():
    time.sleep(0.3)
    data = b"x" * 80 * MiB
    time.sleep(30)
    os._exit(0)
threading.Thread(target=grow).start()
ctypes.CDLL(None).pthread_exit(0)`},
		"threads": {processes, `
for _ in range(8): threading.Thread(target=time.sleep, args=[30]).start()`},
		"the children of a thread": {processes, `
threading.Thread(target=os.system, args=["for i in 1 2 3 4 5 6; do sleep 30 & done; wait"]).start()`},
		"orphans in their own sessions": {processes, `
for _ in range(8): os.system("setsid sleep 30 &")`},
	} {
		t.Run(name, func(t *testing.T) {
			result := runPython(t, Limits{Memory: memory.Memory, Processes: processes.Processes},
				`signal.signal(signal.SIGTERM, lambda *_: print("got SIGTERM", flush=True))`+"\n"+c.program+"\ntime.sleep(30)")
			require.Equal(t, Result{Ending: Stopped, Exceeded: c.exceeded, ExitCode: 137}, result)
		})
	}
}

func TestACommandWithinItsLimitsIsLeftAlone(t *testing.T) {
	for name, program := range map[string]string{
		"as many processes as the limit": `
if all(os.fork() for _ in range(3)):
    for _ in range(3): os.wait()`,
		"many processes in turn": `for _ in range(20): os.system("true")`,
		"address space":          `data = mmap.mmap(-1, 512 * MiB, mmap.MAP_PRIVATE)`,
		"pages that forks share": `
data = b"x" * 40 * MiB
if all(os.fork() for _ in range(3)):
    for _ in range(3): os.wait()`,
		"the pages of a file": `
file = open("file", "w+b"); file.truncate(80 * MiB)
data = mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)
if os.popen("stat -fc %T .").read() != "tmpfs\n": data.find(b"x")`,
		// Opening the pipe holds the child between vfork and exec.
		"a child that has not yet called exec": `
data = b"x" * 40 * MiB
os.mkfifo("pipe"); os.system("(sleep 0.5; : > pipe) &")
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "pipe", os.O_RDONLY, 0)])`,
	} {
		t.Run(name, func(t *testing.T) {
			result := runPython(t, Limits{Memory: 64 << 20, Processes: 4}, program+"\ntime.sleep(0.5)")
			require.Equal(t, Result{Ending: Exited}, result)
		})
	}
}

func TestAScanFindsTheChildrenThatTheKernelLists(t *testing.T) {
	child := exec.Command("sleep", "30")
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, child.Start())
	defer func() { _, _ = child.Process.Kill(), child.Wait() }()
	defer func(original func() bool) { listsChildren = original }(listsChildren)

	for _, listed := range []bool{listsChildren(), false} {
		listsChildren = func() bool { return listed }
		require.True(t, slices.ContainsFunc(slices.Collect(descendants()), func(p member) bool {
			return p.pid == child.Process.Pid && p.group == p.pid && p.threads == 1
		}), "listed: %v", listed)
	}
}
