package sandbox

import (
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const probeName = "belay-sandbox-probe"

// Only trying tells whether namespaces work: some systems let anyone make them
// and then refuse every mount. So the program runs itself as a probe.
func init() {
	if len(os.Args) != 1 || os.Args[0] != probeName {
		return
	}
	trial := Plan{System: Report{Namespaces: true, PIDNamespace: os.Getpid() == 1}}
	if err := trial.furnish(); err != nil {
		fmt.Fprint(os.Stderr, err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func probe() Report {
	report := Report{Landlock: landlockVersion()}
	if report.Landlock == 0 {
		report.Advice = append(report.Advice, `Landlock is missing: use Linux 5.19 or later, with "landlock" in the lsm= boot parameter`)
	}
	// Containers that mask parts of /proc allow every namespace but that of PIDs.
	var err error
	for _, pids := range []bool{true, false} {
		if err = try(&Plan{System: Report{Namespaces: true, PIDNamespace: pids}}); err == nil {
			report.Namespaces, report.PIDNamespace = true, pids
			break
		}
	}
	switch {
	case err != nil:
		report.Advice = append(report.Advice, fmt.Sprintf("user namespaces do not work (%v): allow them for this program; "+
			"see the sysctls kernel.apparmor_restrict_unprivileged_userns and user.max_user_namespaces, "+
			"or the container's seccomp profile", err))
	case !report.PIDNamespace && report.Landlock < abiScopes:
		report.Advice = append(report.Advice, "a private /proc cannot be mounted: unmask /proc in the container, or use Linux 6.12 or later")
	}
	return report
}

func try(plan *Plan) error {
	complaint, stderr, err := os.Pipe()
	if err != nil {
		return err
	}
	defer complaint.Close()
	attr := &os.ProcAttr{Env: []string{}, Files: []*os.File{stderr, stderr, stderr}, Sys: &syscall.SysProcAttr{}}
	plan.Isolate(attr.Sys)
	child, err := os.StartProcess("/proc/self/exe", []string{probeName}, attr)
	_ = stderr.Close()
	if err != nil {
		return err
	}
	text, _ := io.ReadAll(io.LimitReader(complaint, 512))
	state, err := child.Wait()
	if err == nil && !state.Success() {
		return fmt.Errorf("%v: %s", state, strings.Join(strings.Fields(string(text)), " "))
	}
	return err
}

// Isolate makes attr start a process in new namespaces, with the capabilities
// that [Plan.Enter] needs there.
func (p *Plan) Isolate(attr *syscall.SysProcAttr) {
	if p == nil || !p.System.Namespaces {
		return
	}
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWIPC
	if p.System.PIDNamespace {
		attr.Cloneflags |= unix.CLONE_NEWPID
	}
	if !p.Network {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	attr.UidMappings = sameIDs("/proc/self/uid_map", os.Geteuid())
	attr.GidMappings = sameIDs("/proc/self/gid_map", os.Getegid())
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN}
}

// sameIDs maps IDs to themselves. A user may map only their own. Root maps all
// that it has, so that it can still work on files that belong to others.
func sameIDs(table string, own int) []syscall.SysProcIDMap {
	if held, err := capabilities(); err != nil || held[0].Effective&setIDs != setIDs {
		return []syscall.SysProcIDMap{{ContainerID: own, HostID: own, Size: 1}}
	}
	var ranges []syscall.SysProcIDMap
	for _, row := range readTable(table) {
		var first, outside, size int
		if _, err := fmt.Sscan(strings.Join(row, " "), &first, &outside, &size); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ranges
}

// Enter calls start on a confined thread, whose children inherit its
// confinement. The calling process must have been started with [Plan.Isolate],
// and may call Enter once. If the plan cannot be enforced, start is not called.
func (p *Plan) Enter(start func() error) error {
	if p == nil {
		return start()
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		if err := p.confine(); err != nil {
			done <- fmt.Errorf("set up the sandbox: %w", err)
			return
		}
		done <- start()
	}()
	return <-done
}

func (p *Plan) confine() error {
	if p.System.Namespaces {
		if err := p.furnish(); err != nil {
			return err
		}
		p.holdRepositories()
	}
	// The other threads stay unconfined, so the command must not trace them.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return os.NewSyscallError("forbid tracing", err)
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("forbid new privileges", err)
	}
	if p.System.Landlock > 0 {
		if err := p.landlock(); err != nil {
			return fmt.Errorf("apply Landlock: %w", err)
		}
	}
	return os.NewSyscallError("drop capabilities", dropCapabilities())
}

const (
	setIDs        = 1<<unix.CAP_SETUID | 1<<unix.CAP_SETGID
	fileOwnership = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
)

func capabilities() (held [2]unix.CapUserData, err error) {
	err = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &held[0])
	return held, err
}

// dropCapabilities leaves root its power over the files that it can reach, and
// other users nothing.
func dropCapabilities() error {
	held, err := capabilities()
	if err != nil {
		return err
	}
	keep := held[0].Permitted & fileOwnership
	kept := [2]unix.CapUserData{{Effective: keep, Permitted: keep}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &kept[0])
}

// hostSockets lists the Unix sockets through which a command could have others
// act for it: those that are bound now, and the folders where such are usual.
func hostSockets() []string {
	paths := []string{"/run/user", "/run/dbus", "/run/docker.sock", "/run/podman", "/run/containerd", "/run/systemd/private"}
	const pathColumn = 7
	for _, row := range readTable("/proc/net/unix") {
		if len(row) <= pathColumn {
			continue
		}
		path := strings.Join(row[pathColumn:], " ")
		if info, err := os.Stat(path); err == nil && info.Mode()&os.ModeSocket != 0 {
			paths = append(paths, path)
		}
	}
	return paths
}

// readTable splits a file of /proc into rows of fields. A kernel without the
// feature has no such file, and so no rows.
func readTable(path string) (rows [][]string) {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}
