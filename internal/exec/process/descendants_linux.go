package process

import (
	"bytes"
	"iter"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// This file reads the supervisor's descendants from /proc. Any process may exit meanwhile, so a
// file that cannot be read counts as empty.

// thread identifies one thread of a process.
type thread struct{ pid, tid int }

func (t thread) read(name string) procFile {
	return readProc("/proc/" + strconv.Itoa(t.pid) + "/task/" + strconv.Itoa(t.tid) + "/" + name)
}

// member is a process of the command.
type member struct {
	// thread is the main thread or, if that has exited, another. One that has exited shows no memory.
	thread
	parent         thread
	group, threads int
	// memory is the bytes that the process has in memory or in swap, apart from the pages of files.
	memory int64
}

// listsChildren reports whether the kernel lists the children of each thread, as most do. If
// not, finding the descendants takes a look at every process on the machine.
var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// descendants yields the descendants of this process, each before its children. It can miss one
// whose parent or sibling exits meanwhile.
func descendants() iter.Seq[member] {
	return func(yield func(member) bool) {
		childrenOf := listedChildren
		if !listsChildren() {
			childrenOf = scanChildren()
		}
		self, seen := os.Getpid(), map[int]bool{}
		for queue := childrenOf(member{thread: thread{self, self}}); len(queue) > 0; queue = queue[1:] {
			p := queue[0]
			if seen[p.pid] || !p.load(self) {
				continue
			}
			seen[p.pid] = true
			queue = append(queue, childrenOf(p)...)
			if !yield(p) {
				return
			}
		}
	}
}

// load fills in the rest of a member that has only its ID and its parent. It returns false if the
// process has gone, even if another has got its ID.
func (p *member) load(supervisor int) bool {
	status := p.read("status")
	if parent := int(status.number("PPid")); parent != p.parent.pid && parent != supervisor {
		return false
	}
	p.group, p.threads = int(status.number("NSpgid")), max(int(status.number("Threads")), 1)
	if status.field("VmRSS") == "" && p.threads > 1 {
		for _, p.tid = range p.threadIDs() {
			if status = p.read("status"); status.field("VmRSS") != "" {
				break
			}
		}
	}
	p.memory = status.size("VmRSS") - status.size("RssFile") + status.size("VmSwap")
	return true
}

func (p member) threadIDs() []int {
	if p.threads == 1 {
		return []int{p.pid}
	}
	return numberedEntries("/proc/" + strconv.Itoa(p.pid) + "/task")
}

func listedChildren(p member) (children []member) {
	for _, tid := range p.threadIDs() {
		parent := thread{p.pid, tid}
		for _, pid := range numbers(strings.Fields(string(parent.read("children")))) {
			children = append(children, member{thread: thread{pid, pid}, parent: parent})
		}
	}
	return children
}

// scanChildren reads the parent of every process, and returns a substitute for [listedChildren].
func scanChildren() func(member) []member {
	children := map[int][]member{}
	for _, pid := range numberedEntries("/proc") {
		child := thread{pid, pid}
		parent := int(child.read("status").number("PPid"))
		children[parent] = append(children[parent], member{thread: child, parent: thread{parent, parent}})
	}
	return func(p member) []member { return children[p.pid] }
}

// proportionalMemory is like the field memory, but divides each page among the processes that
// share it, and leaves out the pages that the process has offered back to the system.
func (p member) proportionalMemory() int64 {
	if p.usesParentsMemory() {
		return 0
	}
	rollup := p.read("smaps_rollup")
	if rollup.field("Pss_Anon") == "" { // The process forbids tracing, or has gone.
		if !p.load(os.Getpid()) {
			return 0
		}
		return p.memory
	}
	return max(rollup.size("Pss_Anon")-rollup.size("LazyFree"), 0) + rollup.size("Pss_Shmem") + rollup.size("SwapPss")
}

// usesParentsMemory reports whether a process is between vfork and exec, as when Go, Java or
// Python starts a program. The kernel then shows all the parent's memory under both of them.
// Containers forbid kcmp, which would tell for certain. But the two have the same mappings and
// the same pages of files, which a plain fork does not copy, and the parent is not in an
// ordinary sleep.
func (p member) usesParentsMemory() bool {
	own, parent := p.read("status"), p.parent.read("status")
	return own.field("VmSize") == parent.field("VmSize") && own.field("RssFile") == parent.field("RssFile") &&
		(parent.field("State") != "S" || !listsChildren()) // A scan does not show which thread is the parent.
}

// procFile is the content of a file in /proc.
type procFile []byte

// readProc makes half as many system calls as [os.ReadFile], which matters at 20 polls a second.
func readProc(path string) (content procFile) {
	fd, err := syscall.Open(path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer syscall.Close(fd)
	var buffer [4096]byte
	for {
		n, _ := syscall.Read(fd, buffer[:])
		if n <= 0 {
			return content
		}
		content = append(content, buffer[:n]...)
	}
}

// field returns the first word after "name:", on any line but the first.
func (f procFile) field(name string) string {
	_, rest, _ := bytes.Cut(f, []byte("\n"+name+":"))
	for word := range bytes.FieldsSeq(rest) {
		return string(word)
	}
	return ""
}

func (f procFile) number(name string) int64 {
	n, _ := strconv.ParseInt(f.field(name), 10, 64)
	return n
}

// size returns, in bytes, a field that is given in kilobytes.
func (f procFile) size(name string) int64 { return f.number(name) << 10 }

func numberedEntries(path string) []int {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(-1)
	return numbers(names)
}

func numbers(words []string) (found []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			found = append(found, n)
		}
	}
	return found
}
