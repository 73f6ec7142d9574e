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

// The only reliable way to find out whether namespaces work is to try them, because
// some systems let anyone create a namespace and then refuse every mount in it.
// [tryNamespaces] therefore starts this same program under the name probeName, and this
// init function makes that process attempt the set-up and exit.
func init() {
	if len(os.Args) != 1 || os.Args[0] != probeName {
		return
	}
	trial := Plan{System: Report{Namespaces: true, PIDNamespace: os.Getpid() == 1}}
	if err := trial.setUpNamespaces(); err != nil {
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
	// Try again without a PID namespace if necessary. A container that masks parts of
	// /proc forbids mounting the new /proc that a PID namespace needs, but allows the
	// others.
	var err error
	for _, pids := range []bool{true, false} {
		if err = tryNamespaces(&Plan{System: Report{Namespaces: true, PIDNamespace: pids}}); err == nil {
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

// tryNamespaces starts a probe process in the plan's namespaces, and returns an error
// if the probe could not set them up.
func tryNamespaces(plan *Plan) error {
	output, stderr, err := os.Pipe()
	if err != nil {
		return err
	}
	defer output.Close()
	attr := &os.ProcAttr{Env: []string{}, Files: []*os.File{stderr, stderr, stderr}, Sys: &syscall.SysProcAttr{}}
	plan.Isolate(attr.Sys)
	child, err := os.StartProcess("/proc/self/exe", []string{probeName}, attr)
	_ = stderr.Close()
	if err != nil {
		return err
	}
	text, _ := io.ReadAll(io.LimitReader(output, 512))
	state, err := child.Wait()
	if err == nil && !state.Success() {
		return fmt.Errorf("%v: %s", state, strings.Join(strings.Fields(string(text)), " "))
	}
	return err
}

// Isolate makes attr start a process in new namespaces, with the capabilities
// that [Plan.Enter] needs there.
func (p *Plan) Isolate(attr *syscall.SysProcAttr) {
	isolation := p.Isolation()
	if !isolation.System.Namespaces {
		return
	}
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWIPC
	if isolation.System.PIDNamespace {
		attr.Cloneflags |= unix.CLONE_NEWPID
	}
	if !isolation.Network && !isolation.SharesLoopback {
		attr.Cloneflags |= unix.CLONE_NEWNET
	}
	mapIDs(attr)
}

// Isolation returns the part of the plan that [Plan.Isolate] depends on.
func (p *Plan) Isolation() Plan {
	if p == nil || !p.System.Namespaces {
		return Plan{}
	}
	return Plan{System: Report{Namespaces: true, PIDNamespace: p.System.PIDNamespace}, Network: p.Network, SharesLoopback: p.SharesLoopback}
}

// IsolateNetwork makes attr start a process in a network of its own, in which it can call
// [RaiseLoopback] and start supervisors.
func IsolateNetwork(attr *syscall.SysProcAttr) {
	attr.Cloneflags = unix.CLONE_NEWUSER | unix.CLONE_NEWNET
	mapIDs(attr)
}

func mapIDs(attr *syscall.SysProcAttr) {
	attr.UidMappings = sameIDs("/proc/self/uid_map", os.Geteuid())
	attr.GidMappings = sameIDs("/proc/self/gid_map", os.Getegid())
	attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN}
}

// sameIDs returns a mapping that keeps user or group IDs the same inside a new user
// namespace. An ordinary user may map only their own ID. Root maps every ID in table,
// so that it can still work on files that belong to other users.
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
		// The thread is never unlocked, so Go discards it when this goroutine ends, and
		// no other goroutine inherits its confinement.
		runtime.LockOSThread()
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
		if err := p.setUpNamespaces(); err != nil {
			return err
		}
		p.openRepositories()
	}
	// The supervisor's other threads stay unconfined, so the command must not be able
	// to take them over with ptrace.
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
	if !p.Network {
		if err := p.filterSockets(); err != nil {
			return fmt.Errorf("filter system calls: %w", err)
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

// dropCapabilities drops every capability, except that root keeps the ones that
// override file ownership and modes. Those apply only to files that the sandbox lets it
// reach.
func dropCapabilities() error {
	held, err := capabilities()
	if err != nil {
		return err
	}
	keep := held[0].Permitted & fileOwnership
	kept := [2]unix.CapUserData{{Effective: keep, Permitted: keep}}
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &kept[0])
}

// hostSockets lists the Unix sockets through which a command could ask a process
// outside the sandbox to act for it. It returns the sockets that are bound now, and the
// usual locations of services such as Docker and D-Bus.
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

// readTable splits a file in /proc into rows of fields. It returns no rows if the file
// is missing, as it is when the kernel lacks the feature.
func readTable(path string) (rows [][]string) {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		rows = append(rows, strings.Fields(line))
	}
	return rows
}
